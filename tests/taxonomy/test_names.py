import pytest

from birdid.datasets.species_list import read_species_list
from birdid.taxonomy.ebird import taxonomy
from birdid.taxonomy.names import NameIndex, identify, one_record_each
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
