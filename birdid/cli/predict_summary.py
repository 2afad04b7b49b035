"""The summary of `predict`, on standard error."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from birdid.cli.console import say, warn
from birdid.evidence.counts import Count, best_score
from birdid.evidence.rule import Evidence
from birdid.files import absolute
from birdid.models import catalog
from birdid.models.card import Card
from birdid.survey import outputs
from birdid.survey.plan import RunCounts
from birdid.survey.predict import Prediction
from birdid.survey.summary import SurveySummary
from birdid.wording import counted, listed, quoted

if TYPE_CHECKING:
    from birdid.survey.dry_run import Forecast

_WORLDWIDE = "birdnet-2.4"
_DEVICES = {"cpu": "the CPU", "cuda": "the GPU"}
_ZONE_SOURCES = {
    "position": " (from the position)",
    "site table": " (from the site table)",
    "typed": " (typed)",
}
_NAMED_ZONES = 4
_NAMED_SPECIES = 8
_NAMED_UNEXPECTED = 20


def summarise(prediction: Prediction, seconds: float) -> None:
    summary, run, folder = SurveySummary(prediction.evidence), prediction.counts, prediction.folder
    expected, unexpected = summary.expected, summary.unexpected
    say(_model(prediction.card))
    devices = " and ".join(_DEVICES[device] for device in sorted(prediction.devices))
    work = f" Analysed {_work(run)} in {length(seconds)} on {devices}."
    say(_files(summary) + (work if run.analysed and devices else ""))
    _say_details(summary, run, prediction.problems)
    if expected:
        total = counted(sum(count.detections for count in expected), "detection")
        named = _named(expected, _NAMED_SPECIES)
        say(f"{total} of {len(expected)} species {_threshold(prediction)}: {named}.", "bold")
    else:
        say(f"No detections {_threshold(prediction)}.", "bold")
        for reason in _why_none(prediction, summary):
            say(f"  {reason}")
    if unexpected:
        # Without a folder, this is the only place where they appear.
        named = _named(unexpected, _NAMED_UNEXPECTED if folder else len(unexpected))
        say(f"Unexpected at this place or season, and kept apart: {named}.", "yellow")
    if folder:
        written = ", ".join(outputs.TABLE_NAMES[: 4 if prediction.settings.top else 3])
        say(f"Wrote {written} in {folder}. To check them by ear: birdid review {quoted(folder)}")
    _offer_worldwide_model(prediction.card)


def summarise_forecast(forecast: "Forecast") -> None:
    summary, work = SurveySummary(Evidence(forecast.results)), _work(forecast.counts)
    say(_model(forecast.results.card))
    say(_files(summary))
    _say_details(summary, forecast.counts, forecast.problems)
    time = f"about {length(forecast.seconds)}" if forecast.seconds >= 1 else "under a second"
    say(f"Dry run: nothing was written. Analysing {work} would take {time} on this machine.", "bold")


def length(seconds: float) -> str:
    value, unit = next(
        (seconds / size, unit)
        for size, unit in ((3600, "h"), (60, "min"), (1, "s"))
        if seconds >= size or size == 1
    )
    return f"{value:,.{int(value < 10)}f} {unit}"


def shortened(path: str) -> str:
    return path.removeprefix(absolute(".") + os.sep)


def _model(card: Card) -> str:
    return f"Model: {card.name}, which knows {card.wildlife_count:,} species."


def _work(run: RunCounts) -> str:
    return f"{counted(run.analysed, 'file')} ({length(run.analysed_s)})"


def _files(summary: SurveySummary) -> str:
    statuses = _by_kind(
        {status: summary.statuses[status] for status in ("ok", "partial", "failed", "duplicate")}
    )
    return f"Files: {statuses}; {length(summary.audio_s)} of audio."


def _by_kind(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)


def _say_details(summary: SurveySummary, run: RunCounts, problems: list[str]) -> None:
    history = {"already analysed": run.reused, "found in a new place": run.moved}
    history |= {
        "changed since they were analysed": run.replaced,
        "kept from earlier runs": run.earlier,
    }
    if any(history.values()):
        say(f"Resumed: {_by_kind(history)}.")
    if summary.readable:
        times = _sources(summary.time_sources, "--date and --time")
        say(f"Time: {times}. Place: {_sources(summary.place_sources, '--lat and --lon, or --sites')}.")
    if summary.zones:
        say(f"Time zone: {_zones(summary.zones)}.")
    if copy := summary.first_duplicate:
        copies = _and_more(copy.file, summary.statuses["duplicate"])
        say(f"Not counted twice: {copies}. In files.csv, duplicate_of names each original.")
    warn(f"Failed: {shortened(file.file)}: {file.reason}" for file in summary.failures)
    if others := summary.statuses["failed"] - len(summary.failures):
        warn([f"Failed: {others:,} more. With -o, files.csv lists them all."])
    notes = summary.first_notes.items()
    warn(f"{_and_more(file.file, summary.notes[kind])}: {words}" for kind, (file, words) in notes)
    if summary.only_utc:
        advice = "For the site's own days and hours, give --timezone, or a timezone column in the site table."
        warn([f"Times are in UTC for {counted(summary.only_utc, 'file')}. {advice}"])
    warn(problems)


def _sources(counts: Counter[str], options: str) -> str:
    if set(counts) == {""}:
        return f"unknown (give {options})"
    return ", ".join(
        f"{source or 'unknown'} ({counted(number, 'file')})" for source, number in counts.most_common()
    )


def _and_more(path: str, files: int) -> str:
    return f"{shortened(path)} and {files - 1:,} more" if files > 1 else shortened(path)


def _zones(zones: Counter[tuple[str, str]]) -> str:
    named = [f"{zone}{_ZONE_SOURCES.get(source, '')}" for (zone, source), _ in zones.most_common()]
    return listed(named, _NAMED_ZONES)


def _threshold(prediction: Prediction) -> str:
    own = len(prediction.settings.thresholds)
    general = f"at confidence {prediction.settings.min_confidence:g} or more"
    return f"{general} ({own} species have their own threshold)" if own else general


def _named(counts: list[Count], most: int) -> str:
    return listed([f"{count.species.name} ({count.detections:,})" for count in counts], most)


def _why_none(prediction: Prediction, summary: SurveySummary) -> Iterator[str]:
    readable, silent, species_list = (
        summary.readable,
        summary.notes["silent"],
        prediction.settings.species_list,
    )
    if not readable:
        yield "No file could be read."
        return
    if silent:
        yield f"Silent: {silent:,} of {counted(readable, 'file')}."
    if species_list is not None:
        matched = len(species_list) or "none"
        yield f"The species list matches {matched} of the model's species. No others count."
    if summary.with_site_list:
        yield f"In {counted(summary.with_site_list, 'file')}, only the site table's lists of species count."
    if summary.unexpected:
        yield "All that was detected is unexpected. Are the date and the signs of the position right?"
    elif silent < readable and species_list != ():
        if best := best_score(prediction.evidence):
            yield f"The best score is {best.best:.2f}, for {best.species.name}. See --min-confidence."
        yield f"There may be no bird, or none of the model's {prediction.card.wildlife_count:,} species."


def _offer_worldwide_model(card: Card) -> None:
    if card.name == catalog.default() == catalog.BUNDLED and catalog.chosen_default() is None:
        say(f"For 6,000 species worldwide: birdid models install {_WORLDWIDE}")
