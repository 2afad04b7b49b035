"""The report: one page that needs nothing else."""

import datetime
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from birdid.errors import BirdidError, UsageError
from birdid.evidence.clips import SpeechScreen
from birdid.evidence.counts import best_score
from birdid.evidence.rule import Evidence
from birdid.progress import Progress, no_progress
from birdid.report import health
from birdid.report.activity import Activity, hour_ticks
from birdid.report.effort import Effort
from birdid.report.gallery import Exhibit, Gallery
from birdid.report.rendering import render, write_page
from birdid.report.support import Supports
from birdid.report.tally import Tally
from birdid.sites.sun import sun_times
from birdid.store.reader import Filter
from birdid.store.thresholds import check_kept

PAGE_NAME = "report.html"
MOST_BYTES = 14_000_000
"""Mail makes an attachment a third larger, and many servers refuse 20 MB."""
MOST_ACCOUNTS = 300
MOST_UNEXPECTED_ACCOUNTS = 50
MOST_ROWS = 1000
MOST_SITES = 300
MOST_TROUBLES = 200


class Options(NamedTuple):
    title: str | None = None
    min_confidence: float | None = None
    clips: int = 3
    """The most for each species."""
    keep_speech: bool = False


@dataclass
class Outcome:
    path: Path
    species: int
    clips: int = 0
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Why clips are missing."""


def write_report(
    evidence: Evidence,
    output: str | Path | None = None,
    options: Options = Options(),  # noqa: B008 (immutable)
    progress: Progress = no_progress,
) -> Outcome:
    """`output` is an .html file, or a folder. By default: the results folder."""
    results = evidence.results
    path = _page_path(Path(output or results.folder or "."))
    check_kept(options.min_confidence, results.settings.floor)
    only = Filter(min_confidence=options.min_confidence)
    effort = Effort(results.files)
    tally = Tally(evidence, only, effort)
    outcome = Outcome(path, len(tally.expected), notes=evidence.caveats())
    accounts = tally.expected[:MOST_ACCOUNTS] + tally.unexpected[:MOST_UNEXPECTED_ACCOUNTS]
    values = _values(evidence, only, effort, tally) | {"options": options, "accounts": accounts}

    gallery = None
    exhibits: list[list[Exhibit]] = [[] for _ in accounts]
    if accounts and options.clips and (gallery := _gallery(evidence, options, outcome)):
        bare = render("report.html", gallery=gallery, exhibits=exhibits, **values)
        budget = MOST_BYTES - len(bare.encode(errors="replace"))
        exhibits = gallery.fill([one.candidates for one in accounts], options.clips, budget, progress)
        _account_for(gallery, outcome)
    outcome.clips = sum(map(len, exhibits))
    write_page(path, render("report.html", gallery=gallery, exhibits=exhibits, **values))
    return outcome


def _page_path(output: Path) -> Path:
    if output.is_dir() or not output.suffix:
        return output / PAGE_NAME
    if output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{output}: the report is a web page, so name an .html file or a folder")
    return output


def _gallery(evidence: Evidence, options: Options, outcome: Outcome) -> Gallery | None:
    try:
        return Gallery(evidence.results, None if options.keep_speech else SpeechScreen(evidence))
    except BirdidError as error:
        outcome.failures.append(
            f"The report has no clips: {error}. To have them unscreened, add --keep-speech"
        )
        return None


def _account_for(gallery: Gallery, outcome: Outcome) -> None:
    if gallery.withheld:
        outcome.notes.append(
            f"{len(gallery.withheld):,} clip(s) withheld, because people can be heard in them"
        )
    if gallery.is_full:
        outcome.notes.append(f"Some clips were left out, to stay under {MOST_BYTES / 1e6:g} MB")
    if gallery.failures:
        advice = "Clips are missing where the audio cannot be read. If it has moved, use --audio"
        outcome.failures += [advice, *sorted(gallery.failures)]


def _values(evidence: Evidence, only: Filter, effort: Effort, tally: Tally) -> dict[str, Any]:
    results = evidence.results
    files, troubles = results.files, health.troubles(results.files)
    sun = sun_times((file.context, file.duration_s) for file in files)
    return {
        "card": results.card,
        "caveats": evidence.caveats(),
        "settings": results.settings,
        "known": int(results.counted().sum()),
        "today": datetime.date.today(),
        "files": files,
        "effort": effort,
        "tally": tally,
        "evidence": Supports(evidence, only),
        "sun": sun,
        "activity": Activity(effort, sun),
        "hour_ticks": hour_ticks,
        "sites": health.sites(effort, troubles, MOST_SITES),
        "troubles": troubles[:MOST_TROUBLES],
        "trouble_counts": Counter(trouble.kind for trouble in troubles),
        "most_rows": MOST_ROWS,
        "undated": sum(file.placement.date is None for file in files),
        "untimed": sum(file.placement.time is None and file.start_time is None for file in files),
        "in_utc": sum(file.placement.only_utc for file in files),
        "placed": sum(file.latitude is not None for file in files),
        "sample_rates": sorted({file.sample_rate for file in files} - {0}),
        "nearest": None if tally.expected or tally.unexpected else best_score(evidence),
    }
