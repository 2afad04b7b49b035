"""One set of names: a label as typed becomes a species, and is found among a model's classes."""

import difflib
import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from birdid.taxonomy.ebird import (
    Taxon,
    epithet_stem,
    group_name,
    name_key,
    name_words,
    species_of_subspecies,
    taxonomy,
)
from birdid.taxonomy.groups import is_unidentified, is_unknown, possible_birds
from birdid.taxonomy.sounds import not_wildlife
from birdid.taxonomy.species import Species

_BINOMIAL = re.compile(r"[A-Z][a-z]+ [a-z-]+( [a-z-]+)?")
_LONGEST_CODE = 6
_CALL_TYPE = re.compile(
    r"(.+?)(?:[_:,(]| ?- | |-) ?"
    r"((?:(?:flight|alarm|contact|begging|dawn|nocturnal|male|female|juvenile)[ _-]?)?"
    r"(?:songs?|calls?|subsong|drum(?:ming)?|alarm|begging|duet|flight|nfc|juvenile|male|female)"
    r"(?:[ _-]?\d+)?)\)?",
    re.IGNORECASE,
)
_CALL_TYPE_CLASS = re.compile(r"(.+) \(([^()]+)\)")


def _by_scientific_name(name: str) -> list[Taxon]:
    return [
        taxon for taxon in taxonomy().named(name) if name_key(taxon.species.scientific_name) == name_key(name)
    ]


@lru_cache(maxsize=1 << 16)
def meanings(species: Species) -> list[Taxon]:
    """The taxa that a record can be, widest first. Its scientific name decides; the rest only narrows."""
    if species.kind != "wildlife" or is_unidentified(species):
        return []
    taxa = _by_scientific_name(species.scientific_name) or taxonomy().moved(species.scientific_name)
    if not taxa:
        # A genus that no table knows: the other names count if the epithet agrees.
        named = [*taxonomy().named(species.common_name), *taxonomy().named(species.code)]
        stem = epithet_stem(species.scientific_name)
        taxa = [taxon for taxon in named if epithet_stem(taxon.species.scientific_name) == stem]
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
    if other := not_wildlife(scientific_name, name_key(scientific_name)):
        return other
    if (found := _CALL_TYPE_CLASS.fullmatch(scientific_name)) and common_name.endswith(f"({found[2]})"):
        return Species(scientific_name, common_name)
    if own := _by_scientific_name(scientific_name):
        scientific_name = own[0].species.scientific_name
    elif (label := identify(scientific_name)).scientific_name != scientific_name:
        return identify_fields(label.scientific_name, common_name or label.common_name, code or label.code)
    return _completed(Species(scientific_name, common_name, code))


def _completed(given: Species) -> Species:
    taxa = meanings(given)
    if not taxa:
        return Species(given.scientific_name, given.name, given.code)
    # A split may have given the code to the other half, so a code that is in doubt is left out.
    codes = {taxon.species.code for taxon in taxa}
    sure_code = codes.pop() if len(codes) == 1 else ""
    common_name = given.common_name or taxa[0].species.common_name
    return Species(given.scientific_name, common_name, given.code or sure_code)


def _two_names(text: str) -> Species | None:
    """`Scientific_Common`, `Scientific, Common`, or either name with the other or a remark in brackets."""
    half = len(text) // 2
    if text[half : half + 1] == "_" and text[:half] == text[half + 1 :]:
        return identify_fields(text[:half], text[:half])
    if pair := re.fullmatch(r"([^_]+ [^_]+)_([^_]+)", text):
        first, second = pair[1].strip(), pair[2].strip()
    elif pair := re.fullmatch(r"([^_,(]+?) ?(?:_|, ?|\(| - )([^_]+?)\)?", text):
        first, second = pair[1], pair[2].strip()
    else:
        return None
    if _by_scientific_name(second) and not _by_scientific_name(first):
        return identify_fields(second, first)
    if _BINOMIAL.fullmatch(first) or _by_scientific_name(first) or ("_" in text and " " in first):
        return identify_fields(first, second)
    # As eBird names subspecies: Dark-eyed Junco (Oregon).
    return identify(first) if text.endswith(")") and taxonomy().named(first) else None


@lru_cache(maxsize=1 << 16)
def identify_call(text: str) -> tuple[Species, str]:
    """The species, and the call type that may follow its name, as in `Parus major_song`."""
    text = " ".join(text.split())
    if other := not_wildlife(text, name_key(text)):
        return other, ""
    if _by_scientific_name(text):
        return identify_fields(text), ""
    if taxa := taxonomy().named(text):
        return taxa[0].species, ""
    if group := group_name(text):
        return Species(group, text), ""
    if found := _CALL_TYPE.fullmatch(text):
        species = identify(found[1])
        is_species = meanings(species) or is_unidentified(species) or is_latin(found[1])
        if is_species:
            return species, " ".join(name_words(found[2]))
    return _two_names(text) or _completed(Species(text)), ""


def is_latin(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Z][a-z]+ [a-z]+(a|us|is|um|i|ae|ans|ens|or|o)", name.strip()))


def identify(text: str) -> Species:
    """A scientific or common name, an eBird or banding code, or `Scientific_Common`. Unknown names stay."""
    return identify_call(text)[0]


def with_call_type(species: Species, call_type: str) -> Species:
    """The class for one call type of a species. Its names carry the type, so that every table shows it."""
    if not call_type:
        return species
    return Species(f"{species.scientific_name} ({call_type})", f"{species.name} ({call_type})")


def call_type_of(label: Species) -> tuple[Species, str]:
    """Undoes `with_call_type`. Any other class comes back as it is, without a call type."""
    found = _CALL_TYPE_CLASS.fullmatch(label.scientific_name)
    if not (found and label.common_name.endswith(f" ({found[2]})")):
        return label, ""
    return identify_fields(found[1], label.common_name.removesuffix(f" ({found[2]})")), found[2]


@lru_cache(maxsize=1 << 16)
def could_be(label: Species, species: Species) -> bool:
    """Whether a sound that was not identified, and has this label, may have been of the species."""
    birds = possible_birds(label.scientific_name)
    if birds is None or species.kind != "wildlife":
        return False
    species, _ = call_type_of(species)
    if taxa := meanings(species):
        return not birds.isdisjoint(taxa[0].birds)
    # Of other animals there is no table. `frog sp.` may be any of them, and `Gryllus cf. campestris` too.
    same_genus = name_words(label.scientific_name)[:1] == name_words(species.scientific_name)[:1]
    return same_genus or not birds or is_unknown(label.scientific_name)


def display(species: Species) -> str:
    if species.common_name in ("", species.scientific_name):
        return species.scientific_name
    whole, call_type = call_type_of(species)
    return f"{whole.scientific_name} ({whole.name}{', ' if call_type else ''}{call_type})"


def _whole_species(part: Species) -> str | Species | None:
    """Of a call type, a subspecies, or a name with its author and year."""
    species, call_type = call_type_of(part)
    if call_type:
        return species
    if is_unidentified(part):
        return None
    words = part.scientific_name.replace("_", " ").split()
    if len(words) >= 3 and (re.match(r"[a-z[(]", words[2]) or words[-1].isdecimal()):
        return " ".join(words[:2])
    return species_of_subspecies(part.scientific_name)


class NameIndex:
    """Finds names among a list of species, such as a model's, whichever edition either side follows."""

    def __init__(self, species: Iterable[Species]) -> None:
        self.species = list(species)
        self._found: dict[tuple[str | Species, bool], int | None] = {}
        self._scientific: dict[str, int] = {}
        for index, entry in enumerate(self.species):
            self._scientific.setdefault(name_key(entry.scientific_name), index)

    @cached_property
    def _labels(self) -> dict[str, int]:
        """As a species list has them."""
        labels = (name_key(f"{entry.scientific_name}_{entry.common_name}") for entry in self.species)
        return {label: index for index, label in enumerate(labels)}

    @cached_property
    def _call_types(self) -> dict[int, Species]:
        """The species of each class that is a call type."""
        parts = map(call_type_of, self.species)
        return {index: species for index, (species, call_type) in enumerate(parts) if call_type}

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
        the species of a subspecies or a call type, the whole before a split, or the whole after a lump."""
        if (name, wider) not in self._found:
            self._found[name, wider] = self._find(name, wider)
        return self._found[name, wider]

    def find_all(self, name: str | Species) -> list[int]:
        """The classes that a name covers: the one that `find` gives, all parts of a lump, and call types."""
        species, found = self._species(name), self.find(name, wider=True)
        classes = [] if found is None else [found]
        is_own_label = isinstance(name, str) and "_" in name and name_key(name) in self._labels
        for taxon in meanings(species):
            if taxon.current and not is_own_label:
                classes += [index for index, birds in self._overlapping(taxon).items() if birds < taxon.birds]
        if self._call_types and not is_own_label and not call_type_of(species)[1]:
            owners = NameIndex(self._call_types.values())
            if (owner := owners.find(species, wider=True)) is not None:
                classes += [index for index, one in self._call_types.items() if one == owners.species[owner]]
        return list(dict.fromkeys(classes))

    def _own_class(self, name: str) -> int | None:
        """The class that is written just so, whatever else the words might mean."""
        key = name_key(name)
        return self._scientific.get(key, self._labels.get(key) if "_" in name else None)

    def _species(self, name: str | Species) -> Species:
        if not isinstance(name, str):
            return name
        own, species = self._own_class(name), identify(name)
        return species if own is None or meanings(self.species[own]) else self.species[own]

    def _find(self, name: str | Species, wider: bool) -> int | None:
        if isinstance(name, str) and (own_class := self._own_class(name)) is not None:
            return own_class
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
        whole = _whole_species(species) if wider else None
        return None if whole is None else self.find(whole, wider)

    def _is_one_half(self, index: int, species: Species) -> bool:
        """Whether `species` is the whole before a split, and the class only the half that kept its name."""
        entry = self.species[index]
        if species.code in ("", entry.code) or species.common_name == entry.common_name:
            return False
        taxa = meanings(species)
        return bool(taxa) and not taxa[0].current and len(self._overlapping(taxa[0])) > 1

    def caveat(self, name: str | Species) -> str:
        """For a name that is found: how its classes are wider or narrower than the name. Else nothing."""
        classes = [index for index in self.find_all(name) if index not in self._call_types]
        if not classes:
            return ""
        index = classes[0]
        species, entry = self._species(name), self.species[index]
        if len(classes) > 1:
            return f"{display(species)} covers {', '.join(display(self.species[one]) for one in classes)}"
        if isinstance(name, str) and is_word_as_code(name):
            return f"{name.strip()} is read as the banding code of {display(entry)}"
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
        if is_unidentified(species):
            return f"{shown} names no one species"
        if _is_short_name(species):
            known = (self.find(one, wider=True) for one in taxonomy().widespread(species.name))
            example = next((f", such as {self.species[at].name}" for at in known if at is not None), "")
            return f"{shown} fits several species: write the full name{example}"
        nearest = self._nearest(species) if suggest else None
        return f"{shown} matches no species" + (f"; did you mean {display(nearest)}?" if nearest else "")

    def is_near(self, species: Species) -> bool:
        """For a species that is not found: whether `explain` has other names to offer."""
        if taxa := meanings(species):
            return bool(self._overlapping(taxa[0]))
        return not is_unidentified(species) and (_is_short_name(species) or bool(self._nearest(species)))

    def _nearest(self, species: Species) -> Species | None:
        """Only for a slip of the hand: a name that is a little further off is usually another bird's."""
        names = {key: min(indices) for key, indices in self._other_names.items()} | self._scientific
        for name in dict.fromkeys((species.scientific_name, species.common_name)):
            # Eastern and Western differ by two letters, but neither is a slip.
            cutoff = 0.96 if all(map(taxonomy().is_word, name_words(name))) else 0.88
            key = name_key(name)[:100]
            if len(key) > _LONGEST_CODE and (close := difflib.get_close_matches(key, names, 1, cutoff)):
                nearest = self.species[names[close[0]]]
                if key[0] == close[0][0] and not taxonomy().has_closer(key, close[0]):
                    return nearest
        return None


def _is_short_name(species: Species) -> bool:
    """Such as `wren`, which ends the names of several birds."""
    return (
        " " not in species.name
        and taxonomy().is_word(species.name)
        and len(taxonomy().group(species.name)) > 1
    )


def is_word_as_code(text: str) -> bool:
    """WREN is the Wrentit's banding code, but may be a word typed in capitals."""
    if not (text.strip().isupper() and taxonomy().is_word(text)):
        return False
    taxa = taxonomy().named(text.strip())
    return bool(taxa) and name_key(text) not in name_words(taxa[0].species.name)


def one_record_each(names: Iterable[Species]) -> dict[Species, Species]:
    """Map the spellings of each species to the first of them, so that equal species compare equal."""
    distinct = list(dict.fromkeys(names))
    index = NameIndex(distinct)
    return {name: distinct[index.first_alike(position)] for position, name in enumerate(distinct)}
