"""The shipped tables of bird names: eBird 2021 and 2025, and how their species overlap."""

import difflib
import re
import unicodedata
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from birdid.taxonomy import sounds
from birdid.taxonomy.species import Species

_PUNCTUATION = re.compile(r"[^\w?]|_")
_WIDESPREAD = ("Common", "Eurasian", "European")
_ACCENTS = re.compile("[\u0300-\u036f]")


def name_key(name: str) -> str:
    """What is left of a name without its case, accents, spaces, punctuation and spelling of grey and colour.

    A question mark stays, since `Turdus merula?` is no sure record.
    """
    if not name.isascii():
        name = _ACCENTS.sub("", unicodedata.normalize("NFKD", name))
    return (
        _PUNCTUATION.sub("", name).casefold().replace("grey", "gray").replace("colour", "color")
        or name.strip()
    )


def name_words(name: str) -> list[str]:
    """The keys of its words. An apostrophe parts none."""
    return [name_key(word) for word in re.split(r"[-\s_/,()]+", name) if word]


def epithet_stem(scientific_name: str) -> str:
    """Without the ending, which follows the gender of the genus."""
    return re.sub(r"(us|um|is|a|e|ii?)$", "", scientific_name.partition(" ")[2].casefold())


def _read(name: str) -> list[str]:
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]


@cache
def _look_up(file: str) -> dict[tuple[str, str], str]:
    """A table of kind, name and value. Most runs never need it."""
    rows = (line.split("\t") for line in _read(file))
    return {(kind, name_key(name)): value for kind, name, value in rows}


def group_name(name: str) -> str | None:
    """The scientific name of what eBird calls `peep sp.` or `y00324`."""
    return None if taxonomy().is_word(name) else _look_up("groups.tsv").get(("group", name_key(name)))


def species_of_subspecies(binomial: str) -> str | None:
    """For what other lists rank as a species, such as Anas carolinensis."""
    return _look_up("groups.tsv").get(("subspecies", name_key(binomial)))


class Taxon(NamedTuple):
    species: Species
    birds: frozenset[int]
    """Its lines of the table. Equal sets are one species; a subset is a part of a split or of a lump."""
    current: bool


class Taxonomy:
    """Each line is a group of birds that neither edition divides, with its name in both."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self.all_birds = frozenset(range(len(lines)))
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
        return {*names.casefold().replace("-", " ").split(), *sounds.WORDS}

    def is_word(self, name: str) -> bool:
        """Whether it is an ordinary word in labels, as `wren` and `bark` are."""
        return name.strip().casefold() in self._words

    def names(self, taxon: Taxon) -> list[str]:
        """All that it is called in either edition, with the names of what it was split from or lumped of."""
        editions = (edition for line in sorted(taxon.birds) for edition in self._editions(line))
        names = (
            name
            for species, others in editions
            for name in (species.common_name, species.scientific_name, species.code, *others)
        )
        synonyms = self._synonyms.get(taxon.species.scientific_name, [])
        return list(dict.fromkeys(filter(None, (*names, *synonyms))))

    @cached_property
    def _synonyms(self) -> dict[str, list[str]]:
        synonyms = defaultdict(list)
        for kind, name, scientific_name in (line.split("\t") for line in _read("synonyms.tsv")):
            if kind == "name":
                synonyms[scientific_name].append(name)
        return synonyms

    def _by_synonym(self, name: str) -> list[Taxon]:
        if scientific_name := _look_up("synonyms.tsv").get(("name", name_key(name))):
            return [taxon for taxon in self.named(scientific_name) if taxon.current]
        # Lists disagree on whether a widespread bird is Common, Eurasian or European.
        first, _, rest = name.strip().partition(" ")
        known = self.widespread(rest) if first.title() in _WIDESPREAD and rest else []
        return self.named(known[0]) if len({self.named(one)[0].birds for one in known}) == 1 else []

    def widespread(self, short_name: str) -> list[str]:
        """The full names for one such as `Wren`: Eurasian Wren."""
        names = (f"{first} {short_name}" for first in _WIDESPREAD)
        return [name for name in names if name_key(name) in self._by_name]

    def named(self, name: str) -> list[Taxon]:
        """What a name or code can mean, the widest meaning first and then the newest."""
        key = name_key(name)
        if key not in self._by_name:
            return self._by_synonym(name)
        # `wren` is a word, though WREN in capitals is the Wrentit's banding code.
        is_word = self.is_word(key)
        by_own_name, by_other_name, by_exact_other_name = [], [], []
        for line in dict.fromkeys(self._by_name[key]):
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
        return sorted(taxa, key=lambda taxon: (-len(taxon.birds), not taxon.current)) or self._by_synonym(
            name
        )

    def has_closer(self, key: str, candidate: str) -> bool:
        """Whether some bird's name is more like `key` than `candidate` is."""
        likeness = difflib.SequenceMatcher(None, candidate, key).ratio()
        alike = (name for name in self._by_name if name[0] == key[0])
        return bool(difflib.get_close_matches(key, alike, 1, min(likeness + 1e-6, 1)))

    def species(self) -> list[Species]:
        """Those of the newest edition."""
        listed = dict.fromkeys(self._editions(line)[0][0] for line in range(len(self._lines)))
        return [species for species in listed if species.scientific_name]

    @cached_property
    def _genera(self) -> dict[str, set[int]]:
        """The lines of each genus, in either edition."""
        genera = defaultdict(set)
        for number, line in enumerate(self._lines):
            for name in line.split("\t")[0:4:3]:
                genera[name.partition(" ")[0].casefold()].add(number)
        return genera

    def group(self, name: str) -> frozenset[int]:
        """The lines of an order, a family or a genus, or else of the birds with a word such as `gull`."""
        genera = _look_up("groups.tsv").get(("genera", name_key(name)), name.strip()).casefold().split("|")
        if lines := frozenset().union(*(self._genera.get(genus, ()) for genus in genera)):
            return lines
        word = re.compile(rf"\b{re.escape(name.strip().rpartition(' ')[2])}(\t|$)", re.IGNORECASE)
        return frozenset(number for number, line in enumerate(self._lines) if word.search(line))

    def moved(self, scientific_name: str) -> list[Taxon]:
        """The species that this was under another genus or ending, as Sylvia undata is Curruca undata."""
        genus, stem = scientific_name.partition(" ")[0].casefold(), epithet_stem(scientific_name)
        later = _look_up("synonyms.tsv").get(("genus", genus), "").casefold().split("|")
        lines = [line for one in (genus, *later) if one and stem for line in self._genera.get(one, ())]
        names = {
            name
            for line in lines
            for name in self._lines[line].split("\t")[0:4:3]
            if stem in name and epithet_stem(name) == stem
        }
        taxa = [self.named(name) for name in sorted(names)]
        return taxa[0] if len({meanings[0].birds for meanings in taxa}) == 1 else []

    def counterparts(self, taxon: Taxon) -> list[Species]:
        """The species of the other edition that share birds with this one."""
        found = (self._editions(line)[int(taxon.current)][0] for line in sorted(taxon.birds))
        return [species for species in found if species.scientific_name]


@cache
def taxonomy() -> Taxonomy:
    return Taxonomy(_read("taxonomy.tsv"))
