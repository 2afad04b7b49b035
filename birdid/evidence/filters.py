"""From species, sites and dates as people type them to a `Filter`, for commands and programs alike."""

import datetime
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from birdid.datasets.species_list import Named, read_names
from birdid.errors import UsageError
from birdid.evidence.rule import Evidence
from birdid.sites.hours import parse_clock_hours
from birdid.store.records import Filter
from birdid.store.thresholds import check_kept
from birdid.tables.values import parse_date, parse_number, parse_option, text_of
from birdid.taxonomy.names import NameIndex, identify, meanings
from birdid.taxonomy.species import Species
from birdid.wording import listed

Names = str | Path | Species | Iterable[str | Path | Species]
"""One name or several. A path is a file that lists species."""


def typed_filter(
    evidence: Evidence,
    notes: list[str],
    *,
    species: Names | None = None,
    site: Names | None = None,
    first_date: datetime.date | str | None = None,
    last_date: datetime.date | str | None = None,
    hours: str | None = None,
    min_confidence: float | None = None,
    any_bird: bool = False,
) -> Filter:
    """Remarks on the names are added to `notes`. With `any_bird`, the survey need not know a species."""
    first = parse_option("`first_date=`", first_date, parse_date)
    last = parse_option("`last_date=`", last_date, parse_date)
    if first and last and first > last:
        raise UsageError(f"`first_date={first}` is after `last_date={last}`")
    least = parse_option("`min_confidence=`", min_confidence, parse_number)
    if least is not None and not 0 <= least <= 1:
        raise UsageError(f"`min_confidence=` must be from 0 to 1, not {least:g}")
    check_kept(least, evidence.results.settings.floor)
    return Filter(
        species=None if species is None else typed_species(evidence, species, notes, any_bird),
        sites=None if site is None else typed_sites(evidence, site),
        first_date=first,
        last_date=last,
        min_confidence=least,
        times=parse_option("`hours=`", hours, parse_clock_hours),
    )


def one_or_many(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def names_in(given: Names) -> list[Named]:
    """Each name with its place in a list file, or with no place if it was given itself."""
    if hasattr(given, "columns"):  # a DataFrame
        return read_names(given)
    names: list[Named] = []
    for one in one_or_many(given):
        if isinstance(one, Path) or (isinstance(one, str) and os.path.isfile(one)):  # noqa: PTH113 (never raises)
            names += read_names(Path(one))
        else:
            names.append(("", one if isinstance(one, Species) else text_of(one)))
    return names


def typed_species(
    evidence: Evidence, given: Names, notes: list[str], any_bird: bool = False
) -> list[Species]:
    index, found = NameIndex(evidence.species), []
    for where, name in names_in(given):
        if positions := index.find_all(name):
            found += [evidence.species[position] for position in positions]
            if caveat := index.caveat(name):
                notes.append(f"{where}: {caveat}" if where else caveat)
        elif any_bird and is_other_bird(index, name):
            found.append(identify(name) if isinstance(name, str) else name)
        elif where:
            notes.append(f"{where}: {index.explain(name)}")
        else:
            raise UsageError(f"`species=`: {index.explain(name)}")
    return list(dict.fromkeys(found))


def is_other_bird(index: NameIndex, name: str | Species) -> bool:
    """For a name that is not found: whether it is a real bird that has nothing to do with any class."""
    species = identify(name) if isinstance(name, str) else name
    return bool(meanings(species)) and not index.is_near(species)


def sites_named(evidence: Evidence, name: str) -> list[str]:
    known = evidence.sites()
    return [name] if name in known else [site for site in known if site.casefold() == name.strip().casefold()]


def typed_sites(evidence: Evidence, given: Names) -> list[str]:
    found = []
    for name in map(text_of, one_or_many(given)):
        sites = sites_named(evidence, name)
        if not sites:
            raise UsageError(
                f"`site=`: there is no site '{name}'. The results have {listed(evidence.sites(), 50)}"
            )
        found += sites
    return found
