"""One set of names: a label as typed becomes a species, and is found among a model's classes."""

import difflib
import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from birdid.taxonomy.ebird import Taxon, name_key, taxonomy
from birdid.taxonomy.species import HUMAN_SPEECH, Species

_SPEECH = {"humanvocal", "human", "humans", "speech", "humanspeech", "voice", "voices", "humanvoice"}
_OTHER_HUMAN = {"humannonvocal", "humanwhistle"}
_NOISE = {
    "noise",
    "background",
    "other",
    "silence",
    "nocall",
    "nobird",
    "negative",
    "nonevent",
    "rain",
    "wind",
}
_NOISE |= {"backgroundnoise", "environmental", "engine", "dog", "fireworks", "gun", "powertools", "siren"}
_UNIDENTIFIED = {"unknown", "unk", "unkn", "unidentified", "unid", "noid", "?", "??", "???", "????"}
_BINOMIAL = re.compile(r"[A-Z][a-z]+ [a-z-]+( [a-z-]+)?")


def is_unidentified(species: Species) -> bool:
    """Whether the label says that somebody heard a sound and could not name it."""
    return name_key(species.scientific_name) in _UNIDENTIFIED


def _not_wildlife(name: str) -> Species | None:
    key = name_key(name)
    if key in _SPEECH:
        return HUMAN_SPEECH
    if key in _OTHER_HUMAN or key in _NOISE:
        return Species(name, name, kind="human" if key in _OTHER_HUMAN else "noise")
    return None


def _by_scientific_name(name: str) -> list[Taxon]:
    return [
        taxon for taxon in taxonomy().named(name) if name_key(taxon.species.scientific_name) == name_key(name)
    ]


def _epithet_stem(scientific_name: str) -> list[str]:
    return [word[:4] for word in scientific_name.casefold().split()[1:]]


@lru_cache(maxsize=1 << 16)
def meanings(species: Species) -> list[Taxon]:
    """The taxa that a record can be, widest first. Its scientific name decides; the rest only narrows."""
    taxa = _by_scientific_name(species.scientific_name)
    if not taxa:
        # An older genus or ending, as in "Sylvia undata": the other names count if the epithet agrees.
        named = [*taxonomy().named(species.common_name), *taxonomy().named(species.code)]
        stem = _epithet_stem(species.scientific_name)
        taxa = [taxon for taxon in named if _epithet_stem(taxon.species.scientific_name) == stem]
        taxa = taxa if stem else taxonomy().named(species.scientific_name)
    common = name_key(species.common_name)
    taxa = [taxon for taxon in taxa if name_key(taxon.species.common_name) == common] or taxa
    return [taxon for taxon in taxa if taxon.species.code == species.code] or taxa


@lru_cache(maxsize=1 << 16)
def identify_fields(scientific_name: str = "", common_name: str = "", code: str = "") -> Species:
    """A species from a table's columns. What is given stays; what is missing comes from the taxonomy."""
    scientific_name, common_name = " ".join(scientific_name.split()), " ".join(common_name.split())
    if not scientific_name:
        known = identify(code) if taxonomy().named(code) else identify(common_name or code)
        named = identify(common_name) if taxonomy().named(common_name) else known
        return Species(named.scientific_name, common_name or named.common_name, named.code, named.kind)
    if other := _not_wildlife(scientific_name):
        return other
    if own := _by_scientific_name(scientific_name):
        scientific_name = own[0].species.scientific_name
    elif (label := identify(scientific_name)).scientific_name != scientific_name:
        return identify_fields(label.scientific_name, common_name or label.common_name, code or label.code)
    taxa = meanings(Species(scientific_name, common_name, code))
    if not taxa:
        return Species(scientific_name, common_name or scientific_name, code)
    # A split may have given the code to the other half, so a code that is in doubt is left out.
    codes = {taxon.species.code for taxon in taxa}
    sure_code = codes.pop() if len(codes) == 1 else ""
    return Species(scientific_name, common_name or taxa[0].species.common_name, code or sure_code)


@lru_cache(maxsize=1 << 16)
def identify(text: str) -> Species:
    """A scientific or common name, an eBird or banding code, or `Scientific_Common`. Unknown names stay."""
    text = " ".join(text.split())
    if other := _not_wildlife(text):
        return other
    if _by_scientific_name(text):
        return identify_fields(text)
    if taxa := taxonomy().named(text):
        return taxa[0].species
    if pair := re.fullmatch(r"([^_,(]+?) ?(_|, ?|\()([^_]+?)\)?", text):
        first, mark, second = pair[1], pair[2], pair[3].strip()
        if _by_scientific_name(second) and not _by_scientific_name(first):
            return identify_fields(second, first)
        if first == second or (mark == "_" and " " in first):
            return identify_fields(first, second)
        if _BINOMIAL.fullmatch(first) or _by_scientific_name(first):
            return identify_fields(first, second)
    return Species(text, text)


def display(species: Species) -> str:
    if species.common_name in ("", species.scientific_name):
        return species.scientific_name
    return f"{species.scientific_name} ({species.common_name})"


class NameIndex:
    """Finds names among a list of species, such as a model's, whichever edition either side follows."""

    def __init__(self, species: Iterable[Species]) -> None:
        self.species = list(species)
        self._found: dict[tuple[str | Species, bool], int | None] = {}
        self._scientific: dict[str, int] = {}
        for index, entry in enumerate(self.species):
            self._scientific.setdefault(name_key(entry.scientific_name), index)

    @cached_property
    def _other_names(self) -> dict[str, set[int]]:
        names: dict[str, set[int]] = {}
        for index, entry in enumerate(self.species):
            code = "" if taxonomy().is_word(entry.code) else entry.code
            for name in filter(None, (entry.common_name, code)):
                names.setdefault(name_key(name), set()).add(index)
        return names

    @cached_property
    def _classes_by_birds(self) -> dict[int, dict[int, frozenset[int]]]:
        """For each line of the taxonomy, the classes that hold it, with all that each of them holds."""
        classes: dict[int, dict[int, frozenset[int]]] = {}
        for index, entry in enumerate(self.species):
            for taxon in meanings(entry)[:1]:
                for line in taxon.birds:
                    classes.setdefault(line, {})[index] = taxon.birds
        return classes

    def _overlapping(self, taxon: Taxon) -> dict[int, frozenset[int]]:
        return {i: birds for line in taxon.birds for i, birds in self._classes_by_birds.get(line, {}).items()}

    def first_alike(self, index: int) -> int:
        """The first entry that is the same species as this one."""
        index = self._scientific[name_key(self.species[index].scientific_name)]
        for taxon in meanings(self.species[index])[:1]:
            index = min(other for other, birds in self._overlapping(taxon).items() if birds == taxon.birds)
        return self._scientific[name_key(self.species[index].scientific_name)]

    def find(self, name: str | Species, wider: bool = False) -> int | None:
        """The class that is this species. With `wider`, failing that, the one class that includes it:
        the species of a subspecies, the whole before a split, or the whole after a lump."""
        if (name, wider) not in self._found:
            self._found[name, wider] = self._find(name, wider)
        return self._found[name, wider]

    def _find(self, name: str | Species, wider: bool) -> int | None:
        if isinstance(name, str) and name_key(name) in self._scientific:
            return self._scientific[name_key(name)]
        species = identify(name) if isinstance(name, str) else name
        namesake = self._scientific.get(name_key(species.scientific_name))
        if namesake is not None and not self._is_one_half(namesake, species):
            return namesake
        if taxa := meanings(species):
            classes = self._overlapping(taxa[0])
            same = [index for index, birds in classes.items() if birds == taxa[0].birds]
            around = [index for index, birds in classes.items() if wider and birds > taxa[0].birds]
            if classes:
                return min(same or around, default=None)
        own = self._other_names.get(
            name_key(name if isinstance(name, str) else species.scientific_name), set()
        )
        if len(own) == 1:
            return min(own)
        words = species.scientific_name.replace("_", " ").split()
        return (
            self.find(" ".join(words[:2]), wider)
            if wider and len(words) == 3 and words[2].islower()
            else None
        )

    def _is_one_half(self, index: int, species: Species) -> bool:
        """Whether `species` is the whole before a split, and the class only the half that kept its name."""
        entry = self.species[index]
        if species.code in ("", entry.code) or species.common_name == entry.common_name:
            return False
        taxa = meanings(species)
        return bool(taxa) and not taxa[0].current and len(self._overlapping(taxa[0])) > 1

    def caveat(self, name: str | Species) -> str:
        """For a name that is found: how its class is wider or narrower than the name. Else nothing."""
        index = self.find(name, wider=True)
        if index is None:
            return ""
        species, entry = identify(name) if isinstance(name, str) else name, self.species[index]
        if self.find(name) is None:
            return f"{display(species)} is counted as {display(entry)}, which includes it"
        for taxon in meanings(species):
            if not taxon.current and len(taxon.birds) > 1:
                rest = [self.species[other] for other in sorted(self._overlapping(taxon)) if other != index]
                if rest:
                    halves = ", ".join(map(display, rest))
                    return f"{display(species)} was split: it stands for {display(entry)} only, not {halves}"
        return ""

    def explain(self, name: str | Species, suggest: bool = True) -> str:
        """Why a name is not found, with the nearest match where it looks mistyped."""
        species = identify(name) if isinstance(name, str) else name
        shown = repr(name.strip()) if isinstance(name, str) else display(name)
        if (index := self.find(name, wider=True)) is not None:
            return self.caveat(name) or f"{shown} is {display(self.species[index])}"
        if taxa := meanings(species):
            if not self._overlapping(taxa[0]):
                return f"{shown} is not among the model's species"
            parts = " or ".join(map(display, taxonomy().counterparts(taxa[0])))
            change = "joins what were several species" if taxa[0].current else "was split"
            return f"{shown} {change}: name {parts}"
        nearest = self._nearest(species) if suggest else None
        return f"{shown} matches no species" + (f"; did you mean {display(nearest)}?" if nearest else "")

    def is_near(self, species: Species) -> bool:
        """For a species that is not found: whether `explain` has other names to offer."""
        taxa = meanings(species)
        return bool(self._overlapping(taxa[0]) if taxa else self._nearest(species))

    def _nearest(self, species: Species) -> Species | None:
        names = {key: min(indices) for key, indices in self._other_names.items()} | self._scientific
        # A bird that moved to another genus long ago kept its epithet, and rarely moved far.
        genus, _, epithet = species.scientific_name.partition(" ")
        for name in taxonomy().relatives(genus) if epithet else ():
            if name.partition(" ")[2] == epithet and name_key(name) in self._scientific:
                return self.species[self._scientific[name_key(name)]]
        for name in dict.fromkeys((species.scientific_name, species.common_name)):
            if close := difflib.get_close_matches(name_key(name)[:100], names, n=1, cutoff=0.75):
                return self.species[names[close[0]]]
        return None


def one_record_each(names: Iterable[Species]) -> dict[Species, Species]:
    """Map the spellings of each species to the first of them, so that equal species compare equal."""
    distinct = list(dict.fromkeys(names))
    index = NameIndex(distinct)
    return {name: distinct[index.first_alike(position)] for position, name in enumerate(distinct)}
