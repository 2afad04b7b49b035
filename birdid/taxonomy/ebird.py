"""The shipped table of bird names: eBird 2021 and 2025, and how their species overlap."""

import re
import unicodedata
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from birdid.taxonomy.species import Species

_NEAR = 60
_PUNCTUATION = re.compile(r"[\W_]")
_ACCENTS = re.compile("[\u0300-\u036f]")


def name_key(name: str) -> str:
    """What is left of a name without its case, accents, spaces, punctuation and spelling of grey."""
    if not name.isascii():
        name = _ACCENTS.sub("", unicodedata.normalize("NFKD", name))
    return _PUNCTUATION.sub("", name).casefold().replace("grey", "gray") or name.strip()


def name_words(name: str) -> list[str]:
    """The keys of its words. An apostrophe parts none."""
    return [name_key(word) for word in re.split(r"[-\s_/,()]+", name) if word]


class Taxon(NamedTuple):
    species: Species
    birds: frozenset[int]
    """Its lines of the table. Equal sets are one species; a subset is a part of a split or of a lump."""
    current: bool


class Taxonomy:
    """Each line is a group of birds that neither edition divides, with its name in both."""

    def __init__(self, text: str) -> None:
        self._lines = [line for line in text.splitlines() if not line.startswith("#")]
        # The same keys as `name_key` gives, made in one pass to load quickly.
        plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", "\n".join(self._lines))).encode()
        keys = plain.translate(None, b" -'.,()").decode().casefold().replace("grey", "gray").split("\n")
        self._by_name: dict[str, list[int]] = {}
        for number, line in enumerate(keys):
            for key in line.replace("|", "\t").split("\t"):
                if len(key) > 1:
                    self._by_name.setdefault(key, []).append(number)

    def _editions(self, number: int) -> list[tuple[Species, list[str]]]:
        cells = [*self._lines[number].split("\t"), "", "", "", "", ""]
        old = [new if name == "=" else name for new, name in zip(cells[:3], cells[3:6], strict=True)]
        return [
            (Species(cells[0], cells[1], cells[2]), cells[6].split("|")),
            (Species(old[0], old[1], old[2]), cells[7].split("|")),
        ]

    def _taxon(self, species: Species, edition: int) -> Taxon:
        lines = self._by_name[name_key(species.scientific_name)]
        birds = frozenset(line for line in lines if self._editions(line)[edition][0] == species)
        return Taxon(species, birds, current=edition == 0)

    @cached_property
    def _words(self) -> set[str]:
        names = " ".join(line.split("\t", 2)[1] for line in self._lines)
        return set(names.casefold().replace("-", " ").split())

    def is_word(self, name: str) -> bool:
        """Whether it is one word of English bird names, as `wren` is."""
        return name.strip().casefold() in self._words

    def names(self, taxon: Taxon) -> list[str]:
        """All that it is called in either edition, with the names of what it was split from or lumped of."""
        editions = (edition for line in sorted(taxon.birds) for edition in self._editions(line))
        names = (
            name
            for species, others in editions
            for name in (species.common_name, species.scientific_name, species.code, *others)
        )
        return list(dict.fromkeys(filter(None, names)))

    def named(self, name: str) -> list[Taxon]:
        """What a name or code can mean, the widest meaning first and then the newest."""
        key = name_key(name)
        # `wren` is a word, though WREN in capitals is the Wrentit's banding code.
        is_word = key in self._by_name and self.is_word(key)
        by_own_name, by_other_name, by_exact_other_name = [], [], []
        for line in dict.fromkeys(self._by_name.get(key, [])):
            for edition, (species, others) in enumerate(self._editions(line)):
                code = species.code if not is_word or key in name_words(species.common_name) else ""
                own = (species.scientific_name, species.common_name, code)
                if key in map(name_key, own):
                    by_own_name.append(self._taxon(species, edition))
                if not is_word and key in map(name_key, others):
                    by_other_name.append(self._taxon(species, edition))
                if name.isupper() and name in others:
                    by_exact_other_name.append(self._taxon(species, edition))
        # Some six-letter banding codes, which are in capitals, are another bird's eBird code.
        taxa = dict.fromkeys(by_exact_other_name or by_own_name or by_other_name)
        return sorted(taxa, key=lambda taxon: (-len(taxon.birds), not taxon.current))

    def species(self) -> list[Species]:
        """Those of the newest edition."""
        listed = dict.fromkeys(self._editions(line)[0][0] for line in range(len(self._lines)))
        return [species for species in listed if species.scientific_name]

    def relatives(self, genus: str) -> list[str]:
        """The scientific names, of both editions, that stand near a genus in taxonomic order."""
        lines = [number for number, line in enumerate(self._lines) if line.startswith(f"{genus} ")]
        near = range(max(0, lines[0] - _NEAR), min(lines[-1] + _NEAR, len(self._lines))) if lines else ()
        return [species.scientific_name for line in near for species, _ in self._editions(line)]

    def counterparts(self, taxon: Taxon) -> list[Species]:
        """The species of the other edition that share birds with this one."""
        found = (self._editions(line)[int(taxon.current)][0] for line in sorted(taxon.birds))
        return [species for species in found if species.scientific_name]


@cache
def taxonomy() -> Taxonomy:
    return Taxonomy(Path(__file__).with_name("taxonomy.tsv").read_text(encoding="utf-8"))
