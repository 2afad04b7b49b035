import pytest

from birdid.taxonomy.model_labels import species_of_labels

ONTOLOGY = {
    "Crow": "noise",
    "Boom": "noise",
    "Acoustic guitar": "noise",
    "Sliding door": "noise",
    "Toilet flush": "noise",
    "Heart murmur": "noise",
    "Singing bowl": "noise",
    "Male speech, man speaking": "human",
    "Whispering": "human",
    "Turdus merula": "wildlife",
    "Laughing Gull": "wildlife",
    "Hyla arborea": "wildlife",
    "Wood Frog": "wildlife",
}


@pytest.mark.parametrize("line", ["{name}", '{n},/m/0{n}x,"{name}"', '{n},"{name}",/m/07q', "{n}\t{name}"])
def test_an_ontology_of_everyday_sounds(line):
    classes = species_of_labels([line.format(n=n, name=name) for n, name in enumerate(ONTOLOGY)])
    assert [one.kind for one in classes] == list(ONTOLOGY.values())
    assert classes[0].scientific_name == "Crow"


def test_underscores_part_the_words_of_sounds_where_spaces_part_binomials():
    birds = ["Turdus merula", "Pica pica", "Hyla arborea", "Pelophylax 'grafi'", "Bufo bufo", "Homo sapiens"]
    sounds = ["Bass_guitar", "Door", "Piano", "Wild_animals", "Human_voice"]
    classes = species_of_labels(birds + sounds)
    assert [one.kind for one in classes] == [*["wildlife"] * 5, "human", *["noise"] * 4, "human"]
    assert len({one.scientific_name for one in classes}) == len(classes)


def test_a_field_list_keeps_its_own_classes():
    labels = ["my_call", "Fire salamander", "Crow", "AMRO", "car_horn", "Chainsaw", "children_playing"]
    classes = species_of_labels(labels)
    assert [one.kind for one in classes] == [*["wildlife"] * 4, "noise", "noise", "human"]
    assert [one.name for one in classes[2:4]] == ["Crow", "American Robin"]
