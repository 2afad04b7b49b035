from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from birdid.datasets.species_list import read_species_list
from birdid.taxonomy import ebird
from birdid.taxonomy.ebird import taxonomy
from birdid.taxonomy.names import NameIndex, call_type_of, could_be, identify, one_record_each, with_call_type
from birdid.taxonomy.species import Species

OLD = NameIndex(
    [
        Species("Turdus merula", "Eurasian Blackbird", "eurbla"),
        Species("Charadrius dubius", "Little Ringed Plover", "lirplo"),
        Species("Accipiter gentilis", "Northern Goshawk", "norgos"),
        Species("Cardinalis cardinalis", "Northern Cardinal"),
    ]
)
NEW = NameIndex(map(identify, ["Thinornis dubius", "Astur gentilis", "Astur atricapillus"]))


@pytest.mark.parametrize(
    "name",
    [
        *("Turdus merula_Eurasian Blackbird", "eurbla", "Eurasian Blackbird", " turdus  MERULA"),
        *("Turdus_merula", "Turdus merula, Amsel", "Eurasian Blackbird (Turdus merula)"),
    ],
)
def test_any_name_finds_the_species(name):
    assert OLD.find(name) == 0


def test_banding_codes():
    assert OLD.find("NOCA") == 3
    assert identify("HYLMUS") == identify("WOTH") == identify("Wood Thrush")


def test_a_change_of_genus_is_one_species():
    assert (OLD.find("Thinornis dubius"), NEW.find("Charadrius dubius")) == (1, 0)
    assert (
        len(set(one_record_each([identify("Thinornis dubius"), identify("Charadrius dubius")]).values())) == 1
    )


def test_a_split_is_reported_and_never_guessed():
    assert NEW.find(OLD.species[2], wider=True) is None
    assert all(
        word in NEW.explain("Accipiter gentilis") for word in ("split", "Astur gentilis", "atricapillus")
    )


def test_an_old_genus_finds_its_relative_and_not_its_lookalike():
    index = NameIndex(map(identify, ["Ardea melanocephala", "Curruca melanocephala"]))
    assert index.find("Sylvia melanocephala") == 1


def test_a_part_counts_as_its_whole_only_on_request():
    assert (OLD.find("Astur gentilis"), OLD.find("Astur gentilis", wider=True)) == (None, 2)
    assert OLD.find("Turdus merula merula", wider=True) == 0


def test_sounds_that_are_no_wildlife():
    assert [identify(name).kind for name in ("Engine_Engine", "nocall", "speech")] == [
        "noise",
        "noise",
        "human",
    ]


def test_species_of_the_taxonomy_find_themselves():
    species = taxonomy().species()[::23]
    index = NameIndex(species)
    assert [index.find(one.scientific_name) for one in species] == list(range(len(species)))
    assert [index.find(one) for one in species] == list(range(len(species)))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff Turdus merula_Eurasian Blackbird \r\n\r\nNORTHERN CARDINAL\r\nCharadrius dubis\r\n",
        "Scientific name;Count\nTurdus merula;1\nCardinalis cardinalis;2\nCharadrius dubis;3\n",
    ],
)
def test_a_list_matches_all_but_its_typo(tmp_path, text):
    (tmp_path / "list.txt").write_text(text, encoding="utf-8", newline="")
    indices, (problem,) = read_species_list(tmp_path / "list.txt", OLD)
    assert indices == [0, 3]
    assert "row 4" in problem
    assert "did you mean Charadrius dubius" in problem


BIRDNET = NameIndex(
    identify(label)
    for label in (
        *("Acanthis flammea_Common Redpoll", "Acanthis cabaret_Lesser Redpoll", "Hoary Redpoll"),
        *("Northern Goshawk", "Anas crecca", "Sturnus vulgaris", "Mergus merganser", "Spinus tristis"),
        *("Wrentit", "Crested Owl", "Dovekie", "Eurasian Wren", "Winter Wren", "Eastern Meadowlark"),
    )
)


def matched(names, index=BIRDNET):
    indices, problems = read_species_list(names, index)
    return {index.species[at].scientific_name for at in indices}, problems


@pytest.mark.parametrize("name", ["Redpoll", "Acanthis flammea", "redpol1", "REDP"])
def test_a_lump_covers_all_its_parts(name):
    assert sorted(BIRDNET.find_all(name)) == [0, 1, 2]
    assert BIRDNET.find_all("Common Redpoll") == [0]


@pytest.mark.parametrize(
    ("name", "scientific_name"),
    [
        ("Accipiter atricapillus", "Accipiter gentilis"),
        ("Eurasian Teal", "Anas crecca"),
        ("Anas carolinensis", "Anas crecca"),
        ("Green-winged Teal (American)", "Anas crecca"),
        ("Eurasian Starling", "Sturnus vulgaris"),
        ("Goosander", "Mergus merganser"),
        ("Carduelis tristis", "Spinus tristis"),
    ],
)
def test_other_names(name, scientific_name):
    assert BIRDNET.species[BIRDNET.find(name, wider=True)].scientific_name == scientific_name


def test_every_synonym_names_a_species():
    lines = (Path(ebird.__file__).with_name("synonyms.tsv")).read_text(encoding="utf-8").splitlines()
    for _, name, scientific_name in (line.split("\t") for line in lines if line.startswith("name")):
        assert identify(name).scientific_name == scientific_name


@pytest.mark.parametrize("word", ["wren", "Wren", "crow", "Crow", "dove"])
def test_a_word_is_no_banding_code(word):
    assert BIRDNET.find_all(word) == []
    assert "several species" in BIRDNET.explain(word)


def test_a_word_in_capitals_is_a_code_but_never_silently():
    names, (note,) = matched([{"species": "WREN"}])
    assert names == {"Chamaea fasciata"}
    assert "banding code" in note


@pytest.mark.parametrize(
    "name", ["Western Meadowlark", "Northern Meadowlark", "Eurasian Tern", "Anas crocea"]
)
def test_another_bird_is_never_suggested(name):
    assert "did you mean" not in BIRDNET.explain(name)


@pytest.mark.parametrize("header", ["Name,Code,AltName,AltCode\n", "Art;Nr;Wiss;X\n", ""])
def test_a_table_is_matched_by_whichever_column_has_names(tmp_path, header):
    rows = "Stieglitz,XXXX,Spinus tristis,amegfi\nAmerican Goshawk,AGOS,Astur atricapillus,norgos\n"
    (tmp_path / "t.csv").write_text(header + (rows.replace(",", ";") if ";" in header else rows))
    assert matched(tmp_path / "t.csv")[0] == {"Spinus tristis", "Accipiter gentilis"}


@given(st.text("ab_ #,;()é-1", max_size=7).map("a{}z".format))
@settings(derandomize=True, deadline=None)
def test_a_list_of_own_classes_reads_back_whole(tmp_path_factory, name):
    call = with_call_type(identify("Parus major"), "song")
    index = NameIndex([Species(name, name), call, *BIRDNET.species])
    path = tmp_path_factory.getbasetemp() / "list.txt"
    for classes in ([0], [0, 1, 2]):
        lines = (f"{index.species[at].scientific_name}_{index.species[at].common_name}\n" for at in classes)
        path.write_text("".join(lines), encoding="utf-8")
        assert read_species_list(path, index) == (classes, [])


def test_a_species_covers_its_call_types():
    song = with_call_type(identify("Parus major"), "song")
    index = NameIndex([identify("Parus major"), song, identify("Pica pica")])
    assert (index.find_all("Great Tit"), index.find_all(song)) == ([0, 1], [1])
    assert call_type_of(song) == (identify("Parus major"), "song")


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *((name, "GBW") for name in ("Aves sp.", "bird sp.", "UNBI")),
        *((name, "B") for name in ("Turdus sp", "Turdidae", "Turdus cf. merula", "Turdus merula?")),
        *((name, "W") for name in ("Sylvia melanocephala/undata", "Sardinian/Dartford Warbler")),
        ("gull sp.", "G"),
        ("frog sp.", "F"),
        ("unknown", "GBWF"),
        ("Acanthis flammea flammea/rostrata", ""),
    ],
)
def test_what_an_unidentified_sound_could_be(label, expected):
    names = {"G": "Larus canus", "B": "Turdus merula", "W": "Curruca undata", "F": "Hyla arborea"}
    assert (
        "".join(key for key, name in names.items() if could_be(identify(label), identify(name))) == expected
    )
