"""The one search for a species by part of any of its names."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from birdid.taxonomy.ebird import name_key, name_words, taxonomy
from birdid.taxonomy.names import NameIndex, identify, is_word_as_code, meanings
from birdid.taxonomy.species import Species


def _names(species: Species) -> list[str]:
    others = [name for taxon in meanings(species)[:1] for name in taxonomy().names(taxon)]
    own = [species.common_name, species.scientific_name, species.code]
    return list(dict.fromkeys(filter(None, own + others)))


def search_keys(species: Species) -> list[str]:
    """Each of its names and codes in lower case, without accents, spaces or punctuation, and `grey` as
    `gray`. A text matches if each of its words, treated alike, is part of one and the same key."""
    return list(dict.fromkeys(map(name_key, _names(species))))


class _Entry(NamedTuple):
    species: Species
    keys: str
    """Its search keys, a line each."""


def _closeness(species: Species, words: list[str]) -> int:
    """0 is best: `wren` fits Eurasian Wren, then Wren-like Rushbird, then Wrentit, then Fernwren."""
    if name_words(species.common_name)[-len(words) :] == words:
        return 0
    own = name_words(f"{species.common_name} {species.scientific_name}")
    if all(word in own for word in words):
        return 1
    if all(any(whole.startswith(word) for whole in own) for word in words):
        return 2
    return 3 if all(word in "".join(own) for word in words) else 4


class SpeciesSearch:
    """Among `species`, such as a model's, and with `all_birds` also among the birds that those lack."""

    def __init__(self, species: Iterable[Species], all_birds: bool = True) -> None:
        self._index = NameIndex(species)
        self._all_birds = all_birds

    @cached_property
    def _entries(self) -> list[_Entry]:
        birds = taxonomy().species() if self._all_birds else []
        lacking = [bird for bird in birds if self._index.find(bird) is None]
        return [_Entry(one, "\n".join(search_keys(one))) for one in (*self._index.species, *lacking)]

    def exact(self, text: str) -> Species | None:
        """The species that a whole name or code stands for beyond doubt. Otherwise offer `choices`."""
        species = identify(text)
        if is_word_as_code(text):
            return None
        if (found := self._index.find(text)) is not None:
            return self._index.species[found]
        is_known = species.kind != "wildlife" or bool(meanings(species))
        return species if is_known and self._all_birds else None

    def choices(self, text: str, preferred: Iterable[Species] = (), limit: int = 20) -> list[Species]:
        """Best first: the exact name, then the `preferred` species, such as a survey's, then the rest."""
        words = name_words(text[:200])
        if not words:
            return []
        first = {one.scientific_name for one in preferred}
        found = [
            entry.species
            for entry in self._entries
            if words[0] in entry.keys
            and any(all(word in key for word in words) for key in entry.keys.split("\n"))
        ]
        found.sort(key=lambda one: (one.scientific_name not in first, _closeness(one, words)))
        exact = self.exact(text)
        return list(dict.fromkeys([exact, *found] if exact else found))[:limit]
