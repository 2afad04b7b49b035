"""The report: one page that needs nothing else."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from birdid.errors import BirdidError, UsageError
from birdid.evidence.cells import Cell
from birdid.evidence.clips import SpeechScreen
from birdid.evidence.counts import best_score
from birdid.evidence.public_names import PublicNames
from birdid.evidence.rule import Evidence
from birdid.progress import Progress, no_progress
from birdid.report import charts, methods
from birdid.report.effort import Effort
from birdid.report.figures import FULL, PHONE, Figures, in_parts, write_figures
from birdid.report.findings import Findings, SiteList, SpeciesSummary
from birdid.report.gallery import Gallery, ShownClip
from birdid.report.health import Health
from birdid.report.rendering import render, write_page
from birdid.sites.sun import sun_times
from birdid.store.records import Filter
from birdid.store.thresholds import check_kept
from birdid.taxonomy.ebird import name_key
from birdid.taxonomy.species_search import search_keys

PAGE_NAME = "report.html"
MOST_BYTES = 14_000_000
"""Mail makes an attachment a third larger, and many servers refuse 20 MB."""
MOST_SPECIES = 1000
MOST_ACCOUNTS = 300
MOST_UNEXPECTED_ACCOUNTS = 50
MOST_SITES = 500
MOST_LIST_ROWS = 10_000
MOST_COMPARED_SITES = 60
MOST_COMPARED_CELLS = 6000
MOST_RECORDERS = 300
MOST_TROUBLES = 200

_LETTERS_ACROSS = 80
"""Of sites' names, on a sheet of paper."""
_COLUMN_LETTERS = 8, 20
"""The least and the most."""


class ReportOptions(NamedTuple):
    title: str | None = None
    min_confidence: float | None = None
    clips: int = 3
    """The most for each species."""
    keep_speech: bool = False
    exact_positions: bool = False
    figures: Path | None = None
    """A folder for every chart as SVG, and its numbers as CSV."""


@dataclass
class WrittenReport:
    path: Path
    species: int
    confirmed: int
    clips: int = 0
    charts: int = 0
    """In the folder of figures."""
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Why clips are missing."""


class Comparison(NamedTuple):
    """Species by some of the sites."""

    sites: list[SiteList]
    rows: list[tuple[SpeciesSummary, list[Cell | None]]]
    is_whole: bool


def write_report(
    evidence: Evidence,
    output: str | Path | None = None,
    options: ReportOptions = ReportOptions(),  # noqa: B008 (immutable)
    progress: Progress = no_progress,
) -> WrittenReport:
    """`output` is an .html file, or a folder. By default: the results folder."""
    results = evidence.results
    path = _page_path(Path(output or results.folder or "."))
    if options.figures and options.figures.is_file():
        raise UsageError(f"{options.figures} is a file. Name a folder for the figures")
    check_kept(options.min_confidence, results.settings.floor)
    values = _values(evidence, options)
    accounts, statuses = values["accounts"], values["statuses"]
    written = WrittenReport(path, statuses.total(), statuses["confirmed"], notes=evidence.caveats())

    gallery = None
    clips: list[list[ShownClip]] = [[] for _ in accounts]
    if accounts and options.clips and (gallery := _gallery(evidence, options, written)):
        bare = render("report.html", gallery=gallery, clips=clips, **values)
        budget = MOST_BYTES - len(bare.encode(errors="replace"))
        clips = gallery.fill([one.candidates for one, _ in accounts], options.clips, budget, progress)
        _account_for(gallery, written)
    written.clips = sum(map(len, clips))
    write_page(path, render("report.html", gallery=gallery, clips=clips, **values))
    if options.figures:
        figures = values["figures"].everything(values["health"].recorders)
        written.charts = write_figures(options.figures, figures)
    return written


def _page_path(output: Path) -> Path:
    if output.is_dir() or not output.suffix:
        return output / PAGE_NAME
    if output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{output}: the report is a web page, so name an .html file or a folder")
    return output


def _gallery(evidence: Evidence, options: ReportOptions, written: WrittenReport) -> Gallery | None:
    try:
        return Gallery(evidence.results, None if options.keep_speech else SpeechScreen(evidence))
    except BirdidError as error:
        advice = "To have them unscreened, give `keep_speech=`"
        written.failures.append(f"The report has no clips: {error}. {advice}")
        return None


def _account_for(gallery: Gallery, written: WrittenReport) -> None:
    if gallery.withheld:
        written.notes.append(
            f"{len(gallery.withheld):,} clip(s) withheld, because people can be heard in them"
        )
    if gallery.is_full:
        written.notes.append(f"Some clips were left out, to stay under {MOST_BYTES / 1e6:g} MB")
    if gallery.failures:
        advice = "Clips are missing where the audio cannot be read. If it has moved, give `audio=`"
        written.failures += [advice, *sorted(gallery.failures)]


def _values(evidence: Evidence, options: ReportOptions) -> dict[str, Any]:
    results, effort = evidence.results, Effort(evidence)
    names = PublicNames(results, effort.sites, options.exact_positions)
    findings = Findings(evidence, Filter(min_confidence=options.min_confidence), effort)
    # A season of sunrises gives a position away as exactly as it was computed from.
    recordings = ((file.context, file.duration_s) for file in effort.files)
    sun = sun_times(recordings, decimals=1 if options.exact_positions else 0)
    figures = Figures(findings, effort, sun, names)
    health = Health(effort, evidence.local_starts, names)
    summaries = findings.expected + findings.unexpected
    unexpected = [one for one in findings.unexpected if one.detections]
    accounts = findings.detected[:MOST_ACCOUNTS] + unexpected[:MOST_UNEXPECTED_ACCOUNTS]
    # Of too many recorders, those that need a look are shown.
    shown = sorted(enumerate(health.recorders), key=lambda pair: pair[1].state == "working")[:MOST_RECORDERS]
    return {
        "options": options,
        "card": results.card,
        "settings": results.settings,
        "caveats": [names.caveat(caveat) for caveat in evidence.caveats()],
        "today": datetime.date.today(),
        "effort": effort,
        "names": names,
        "positions": _positions(evidence) if options.exact_positions else {},
        "findings": findings,
        "statuses": findings.statuses(),
        "index_of": evidence.species_index,
        "search_keys": {one.index: _search_keys(one) for one in summaries},
        "lists": _shortened(findings.lists[:MOST_SITES]),
        "comparisons": _comparisons(findings, names),
        "accounts": [(one, figures.of_species(one)) for one in accounts],
        "linked": {(one.index, one.unexpected) for one in accounts},
        "all_accounts": len(findings.detected) + len(unexpected),
        "figures": figures,
        "sun": sun,
        "health": health,
        "recorders": [recorder for _, recorder in sorted(shown, key=lambda pair: pair[0])],
        "duplicates": len(results.duplicates),
        "methods": methods.paragraphs(
            evidence, effort, findings.calibrations.values(), options.min_confidence
        ),
        "known": int(results.counted().sum()),
        "nearest": None if summaries else best_score(evidence),
        "colours": charts.COLOURS.values(),
        "widths": {"full": FULL, "phone": PHONE},
        "most": {
            "species": MOST_SPECIES,
            "seasons": MOST_ACCOUNTS,
            "curves": MOST_COMPARED_SITES,
            "troubles": MOST_TROUBLES,
            "citations": methods.MOST_CITATIONS,
        },
    }


def _search_keys(one: SpeciesSummary) -> list[str]:
    """Also both names as one, as BirdNET's labels have them."""
    return [*search_keys(one.species), name_key(one.species.scientific_name + one.species.common_name)]


def _positions(evidence: Evidence) -> dict[str, tuple[float | None, float | None]]:
    """Each site's own, or else that of its first file with one."""
    places = [(file.site_or_folder, file.latitude, file.longitude) for file in evidence.results.files[::-1]]
    places += [(site.name, site.latitude, site.longitude) for site in evidence.results.sites()]
    return {site: (latitude, longitude) for site, latitude, longitude in places if latitude is not None}


def _shortened(lists: list[SiteList]) -> list[tuple[SiteList, SiteList]]:
    """Each list whole, and as it is shown. The longest lose their last rows, which have the least support."""
    lengths = [len(site.cells) for site in lists]
    most = max(lengths, default=0)
    while sum(min(length, most) for length in lengths) > MOST_LIST_ROWS:
        most -= 1
    return [(site, site._replace(cells=site.cells[:most])) for site in lists]


def _comparisons(findings: Findings, names: PublicNames) -> list[Comparison]:
    if len(findings.lists) < 2 or not findings.expected:
        return []
    most_recorded = sorted(findings.lists, key=lambda site: -site.seconds)[:MOST_COMPARED_SITES]
    chosen = {site.site for site in most_recorded}
    lists = [site for site in findings.lists if site.site in chosen]
    species = findings.expected[: MOST_COMPARED_CELLS // len(lists)]
    is_whole = len(lists) == len(findings.lists) and len(species) == len(findings.expected)
    longest_word = max((len(word) for site in lists for word in names.sites[site.site].split()), default=0)
    comparisons = []
    for sites in in_parts(lists, _LETTERS_ACROSS // int(np.clip(longest_word + 1, *_COLUMN_LETTERS))):
        cells = [{cell.species.scientific_name: cell for cell in site.cells} for site in sites]
        rows = [(one, [own.get(one.species.scientific_name) for own in cells]) for one in species]
        comparisons.append(Comparison(list(sites), [row for row in rows if any(row[1])], is_whole))
    return comparisons
