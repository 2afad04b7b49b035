"""The label list of somebody else's model: which of its classes are species, voices and other sounds."""

import csv
import re
from collections.abc import Sequence

from birdid.taxonomy import sounds
from birdid.taxonomy.ebird import name_key, name_words, taxonomy
from birdid.taxonomy.names import identify, meanings
from birdid.taxonomy.species import Species

_NUMBER_OR_ID = re.compile(r"\d+|/[a-z]/\w+")
_BINOMIAL = re.compile(r"[A-Z][a-z]+[ _][a-z'-]{2,}([ _][a-z'-]+)*")
_LATIN = re.compile(r"[A-Z][a-z]+(a|us|is|um|o|es|as|x|ys|ops|on)[ _][a-z]+(a|us|is|um|i|ae|ans|ens|or)")
_TITLE_CASE = re.compile(r"[A-Z][\w'-]+( [A-Z][\w'-]+)+")
_NO_VOICE = {"bowl", "bird", "birds", "dog", "animal", "animals", "whale", "locomotion"}
_LEAST_INDOOR_CLASSES = 3


def _label(line: str) -> str:
    """Without the number and the id that AudioSet's and FSD50K's tables put beside each name."""
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t" if "\t" in line else ","), [])]
    names = [cell for cell in cells if cell and not _NUMBER_OR_ID.fullmatch(cell)]
    return ", ".join(names or cells) if "\t" in line or len(names) < len(cells) else line.strip().strip('"')


def _known(label: str) -> Species | None:
    species = identify(label)
    if species.kind == "human" and name_key(label.partition("_")[0]) != name_key(species.name):
        return Species(
            label, label, kind="human"
        )  # Several classes may be voices, and each needs a name of its own.
    # Lists write codes in one letter case, so `Boom` and `Gong` are words.
    is_own_name = name_key(label) in (name_key(species.common_name), name_key(species.scientific_name))
    if re.fullmatch("[A-Z][a-z]+", label) and not is_own_name:
        return None
    return species if species.kind != "wildlife" or meanings(species) else None


def is_voice(sound: str) -> bool:
    """For the label of a sound that is no species."""
    words = set(name_words(sound))
    return bool(words & sounds.VOICE_WORDS) and not words & _NO_VOICE


def _sound(label: str) -> Species:
    name = label.replace("_", " ")
    return Species(name, name, kind="human" if is_voice(label) else "noise")


def _is_plainly_a_sound(label: str) -> bool:
    """Each word must fit: a Wood Frog and a Fire Salamander are wildlife."""
    words = set(name_words(label)) - sounds.JOINING_WORDS
    return bool(words) and words <= sounds.VOICE_WORDS | sounds.INDOOR_WORDS | sounds.OUTDOOR_WORDS


def _binomial_separator(labels: Sequence[str]) -> str | None:
    """What parts genus and epithet, if most of the list is scientific names."""
    for separator in " _":
        latin = sum(separator in label and bool(_LATIN.fullmatch(label)) for label in labels)
        if 3 * latin > len(labels):
            return separator
    return None


def species_of_labels(lines: Sequence[str]) -> list[Species]:
    """A class for each line, in their order.

    A list with guitars and doors among its classes follows an ontology of everyday sounds, such as
    AudioSet's. There, whatever is not a species' name is a sound, `Crow` and `Frog` too. In other lists, an
    unknown label is taken for wildlife, such as the user's own class.
    """
    labels = [_label(line) for line in lines]
    known = [_known(label) for label in labels]
    others = [label for label, species in zip(labels, known, strict=True) if species is None]
    indoors = sum(bool(sounds.INDOOR_WORDS.intersection(name_words(label))) for label in others)
    separator = _binomial_separator(labels)

    def is_species_name(label: str) -> bool:
        if _BINOMIAL.fullmatch(label):
            return separator in label if separator else bool(_LATIN.fullmatch(label))
        if _TITLE_CASE.fullmatch(label):
            return not sounds.INDOOR_WORDS.union(sounds.VOICE_WORDS).intersection(name_words(label)[-1:])
        return "_" in label and bool(_BINOMIAL.fullmatch(label.partition("_")[0]))

    def unknown(label: str) -> Species:
        if _is_plainly_a_sound(label) or (indoors >= _LEAST_INDOOR_CLASSES and not is_species_name(label)):
            return _sound(label)
        return Species(label, label) if taxonomy().named(label) else identify(label)

    return [species or unknown(label) for label, species in zip(labels, known, strict=True)]
