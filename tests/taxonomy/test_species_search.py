import pytest

from birdid.taxonomy.names import identify
from birdid.taxonomy.species import Species
from birdid.taxonomy.species_search import SpeciesSearch, search_keys

MODEL = [
    *map(identify, ["Wrentit", "Winter Wren", "Eurasian Wren", "Gray Heron"]),
    Species("my_call", "my_call"),
]
SEARCH = SpeciesSearch(MODEL)


def names(text, **options):
    return [one.name for one in SEARCH.choices(text, **options)]


@pytest.mark.parametrize("word", ["wren", "WREN", "crow", "dove"])
def test_a_word_gets_choices_and_no_answer(word):
    assert SEARCH.exact(word) is None
    assert all(name.lower().endswith(word.lower()) for name in names(word, limit=5))


def test_the_surveys_birds_come_first_and_then_the_models():
    assert names("wren", preferred=[MODEL[2]], limit=2) == ["Eurasian Wren", "Winter Wren"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("grey her", "Gray Heron"),
        ("ardea cin", "Gray Heron"),
        ("goosand", "Common Merganser"),
        ("noca", "Northern Cardinal"),
        ("ruppells warb", "Rüppell's Warbler"),
        ("my_c", "my_call"),
    ],
)
def test_part_of_any_name(text, name):
    assert name in names(text, limit=3)


def test_nothing_matches():
    assert names("zzzq") == names(" ") == []


def test_keys_hold_older_names_and_codes():
    assert {"charadriusdubius", "lirplo"} <= set(search_keys(identify("Thinornis dubius")))
