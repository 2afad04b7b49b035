"""The options of a run, and checking them before any audio is read."""

import datetime
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar, get_args

from birdid.audio.find import as_unicode, find_audio, search_audio
from birdid.errors import BirdidError, UsageError
from birdid.files import absolute
from birdid.inference.channels import Channel
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.models import catalog
from birdid.models.graph import Device
from birdid.models.model import Model
from birdid.models.prior import RANGE_THRESHOLD, check_range_threshold
from birdid.parallel import available_cores
from birdid.sites.resolve import Resolver, parse_date_order
from birdid.sites.site_table import SiteTable, read_site_table
from birdid.sites.zones import parse_zone
from birdid.store.embedding_file import EMBEDDINGS_NAME
from birdid.store.reader import stored_model
from birdid.store.scores import FLOOR, RANKING_LENGTH, Settings, Site, Store, portable_path
from birdid.store.thresholds import THRESHOLDS_NAME, as_the_model_names_them, read_thresholds
from birdid.survey.folder import continued, is_begun
from birdid.tables import time_and_place
from birdid.tables.source import TableInput
from birdid.tables.time_and_place import Metadata
from birdid.tables.values import parse_option
from birdid.taxonomy.names import NameIndex
from birdid.wording import counted, listed

MOST_WORKERS = 256
_TIME_AND_PLACE = (
    "sites",
    "lat",
    "lon",
    "elevation",
    "date",
    "time",
    "timezone",
    "recorder_timezone",
    "date_order",
)

Inputs = str | Path | Iterable[str | Path]
Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """Named as on the command line. Positions, dates and times may also be given as text."""

    model: str | Path | Model | None = None
    output: str | Path | None = None
    sites: TableInput | None = None
    """A file, or rows in memory."""
    lat: float | str | None = None
    lon: float | str | None = None
    elevation: float | str | None = None
    date: datetime.date | str | None = None
    time: datetime.time | str | None = None
    timezone: str | None = None
    recorder_timezone: str | None = None
    date_order: str | None = None
    min_confidence: float | None = None
    range_threshold: float = RANGE_THRESHOLD
    thresholds: str | Path | None = None
    species: str | Path | Sequence[str] | None = None
    """A file that lists species, or a list of names."""
    locale: str | None = None
    top: int | None = None
    overlap: float = 0.0
    channel: Channel = "auto"
    thorough: bool = False
    embeddings: bool = True
    """Whether a results folder keeps them."""
    workers: int | None = None
    device: Device = "auto"
    scheduler: str | None = None


@dataclass
class Request:
    """Options that have been checked, with the files that they name read."""

    paths: list[str]
    model: Model
    folder: Path | None
    resolver: Resolver
    settings: Settings
    workers: int
    keeps_contexts: bool
    """No option says when or where, so files keep what earlier runs were told."""
    problems: list[str] = field(default_factory=list)


def prepare(inputs: Inputs, options: PredictOptions, store: Store | None) -> Request:
    """`store` is that of the results folder, if it has one already."""
    _check(options)
    folder = None if options.output is None else Path(options.output)
    if folder and not folder.is_dir():
        _check_new_folder(folder)
    keeps_contexts = all(getattr(options, name) is None for name in _TIME_AND_PLACE)
    sites = _last_site_table(store) if keeps_contexts else options.sites
    table = _as_usage(lambda: read_site_table(sites)) if sites is not None else None
    resolver = _resolver(options, table)
    given = [inputs] if isinstance(inputs, str | Path) else list(inputs)
    found = search_audio(given)
    paths, skipped = [absolute(path) for path in found.paths], _skipped(found.skipped)
    if not paths:
        nothing = f"no recordings in {', '.join(map(str, given[:3])) or 'an empty list'}"
        raise UsageError(". ".join([nothing, *skipped]))
    device = "cpu" if options.scheduler else options.device
    if options.model is None and store and is_begun(store):
        model = stored_model(store, device)
    else:
        model = catalog.load(options.model, device)
    Scorer(model, ScoreOptions(options.overlap, options.channel))  # It refuses options that cannot be.
    problems = (list(table.problems) if table else []) + skipped + _empty_folders(given, paths)
    if keeps_contexts and table:
        problems.append(f"Sites are from {table.path}, as in the last run")
    settings = _as_usage(lambda: _settings(options, model, table, problems))
    settings = continued(store, settings, model) if store else settings
    workers = options.workers or available_cores()
    return Request(paths, model, folder, resolver, settings, workers, keeps_contexts, problems)


def _last_site_table(store: Store | None) -> Path | None:
    settings = store.settings() if store else None
    path = Path(os.fsdecode(settings.site_table if settings else b""))
    return path if path.is_file() else None


def _resolver(options: PredictOptions, table: SiteTable | None) -> Resolver:
    return Resolver(
        typed_metadata(options),
        parse_option("`timezone=`", options.timezone, parse_zone) or "",
        table,
        parse_option("`date_order=`", options.date_order, parse_date_order),
        parse_option("`recorder_timezone=`", options.recorder_timezone, parse_zone) or "",
    )


def _skipped(paths: list[Path]) -> list[str]:
    paths = [path for path in paths if path.name != EMBEDDINGS_NAME]
    if not paths:
        return []
    names = listed([as_unicode(str(path)) for path in paths], 5)
    return [f"Skipped {counted(len(paths), 'file')} that might hold sound: {names}"]


def _check_new_folder(folder: Path) -> None:
    if folder.exists():
        raise UsageError(f"{folder} is a file. The results need a folder")
    if folder.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx") or str(folder) == "-":
        raise UsageError(
            f"{folder}: the results need a folder, such as results/. For the rows of detections.csv alone,"
            " leave out `output=` and end the command with > detections.csv"
        )


def _empty_folders(given: list[str | Path], paths: list[str]) -> list[str]:
    """Such as a card that is not mounted, or a results folder that lacks its -o."""
    folders = [Path(absolute(one)) for one in given if os.path.isdir(one)]  # noqa: PTH112 (never raises)
    direct = map(Path, set(map(os.path.dirname, paths))) if folders else ()
    filled = {above for folder in direct for above in (folder, *folder.parents)}
    # The recordings of a linked folder may have been found under another name.
    empty = [str(folder) for folder in folders if folder not in filled and not find_audio([folder])]
    return [f"No recordings in {listed(empty, 5)}"] if empty else []


def _as_usage(read: Callable[[], Value]) -> Value:
    """A mistake in a file that an option names is wrong usage, like one in the option itself."""
    try:
        return read()
    except BirdidError as error:
        raise UsageError(str(error)) from None


def _check(options: PredictOptions) -> None:
    if options.device not in get_args(Device):
        raise UsageError(f"`device=` must be auto, cpu or cuda, not {options.device}")
    if options.scheduler and options.workers:
        raise UsageError("`workers=` counts this machine's cores. With `scheduler=`, the cluster decides")
    limits = {"min_confidence": (0, 1), "top": (1, RANKING_LENGTH), "workers": (1, MOST_WORKERS)}
    for name, (least, most) in limits.items():
        value = getattr(options, name)
        if value is not None and not least <= value <= most:
            raise UsageError(f"`{name}=` must be from {least} to {most}, not {value:g}")
    check_range_threshold(options.range_threshold)


def typed_metadata(options: PredictOptions) -> Metadata:
    return time_and_place.typed_metadata(
        options.lat, options.lon, options.date, options.time, options.elevation
    )


def _settings(
    options: PredictOptions, model: Model, table: SiteTable | None, problems: list[str]
) -> Settings:
    default = model.card.min_confidence if options.min_confidence is None else options.min_confidence
    thresholds = _thresholds(Path(options.thresholds), model, problems) if options.thresholds else {}
    local_species = model.species(options.locale) if options.locale else ()
    site_lists = {row.species_list for row in table.deployments} - {""} if table else set()
    index = cache(lambda: NameIndex(model.species(options.locale)))
    return Settings(
        # Reading the whole model again is worth it only for scores that are kept.
        model_checksum="" if options.output is None else model.identity,
        model_path=portable_path(absolute(model.path)),
        overlap_s=float(options.overlap),
        channel=options.channel,
        thorough=options.thorough,
        floor=float(min(FLOOR, default, *thresholds.values())),
        birdid_version="" if options.output is None else _birdid_version(),
        min_confidence=float(default),
        range_threshold=float(options.range_threshold),
        thresholds=thresholds,
        species_list=None if options.species is None else _listed(options.species, index(), problems),
        site_lists={as_unicode(path): _listed(path, index(), problems) for path in sorted(site_lists)},
        sites=_sites(table) if table else (),
        site_table=portable_path(absolute(table.path)) if table and table.path.is_file() else b"",
        locale=options.locale,
        common_names=tuple(species.common_name for species in local_species),
        top=options.top,
    )


def _sites(table: SiteTable) -> tuple[Site, ...]:
    """A site with several rows is described by its first."""
    sites: dict[str, Site] = {}
    for row in table.deployments:
        sites.setdefault(
            row.site, Site(row.site, row.latitude, row.longitude, row.elevation, dict(row.covariates))
        )
    return tuple(sites.values())


def _birdid_version() -> str:
    from importlib.metadata import version

    return version("birdid")


def _listed(species: str | Path | Sequence[str], index: NameIndex, problems: list[str]) -> tuple[int, ...]:
    from birdid.datasets.species_list import match_names, read_species_list

    if isinstance(species, str | Path) or hasattr(species, "columns"):  # a file or a DataFrame
        indices, unmatched = read_species_list(Path(species) if isinstance(species, str) else species, index)
    else:
        indices, unmatched = match_names((("species", name) for name in species), index)
    problems += unmatched
    return tuple(indices)


def _thresholds(path: Path, model: Model, problems: list[str]) -> dict[str, float]:
    path = path / THRESHOLDS_NAME if path.is_dir() else path
    rows = read_thresholds(path, model.card.name, model.has_identity)
    if learned := [row.scientific_name for row in rows if row.heads and row.threshold is not None]:
        problems.append(f"{path}: left out, as they are for learned scores: {listed(learned, 5)}")
    rows = as_the_model_names_them([row for row in rows if not row.heads], model.card.species, path)
    return {row.scientific_name: row.threshold for row in rows if row.threshold is not None}
