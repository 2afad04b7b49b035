"""The summary of `predict`, on standard error."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from birdid.cli.console import say, warn
from birdid.evidence.counts import Count, Tally, best_score
from birdid.evidence.rule import Evidence
from birdid.files import absolute
from birdid.models import catalog
from birdid.models.card import Card
from birdid.store.records import Filter
from birdid.survey import outputs
from birdid.survey.plan import RunCounts
from birdid.survey.predict import Prediction
from birdid.wording import counted, listed

if TYPE_CHECKING:
    from birdid.survey.dry_run import Forecast

_WORLDWIDE = "birdnet-2.4"
_DEVICES = {"cpu": "the CPU", "cuda": "the GPU"}
_NAMED_SPECIES = 8
_NAMED_UNEXPECTED = 20


def summarise(prediction: Prediction, seconds: float) -> None:
    tally, account, folder = Tally(prediction.evidence, Filter()), prediction.counts, prediction.folder
    expected, unexpected = tally.expected, tally.unexpected
    say(_model(prediction.card))
    devices = " and ".join(_DEVICES[device] for device in sorted(prediction.devices))
    work = f" Analysed {_work(account)} in {length(seconds)} on {devices}."
    say(_files(tally) + (work if account.analysed and devices else ""))
    _account(tally, account, prediction.problems)
    if expected:
        total = counted(sum(count.detections for count in expected), "detection")
        named = _named(expected, _NAMED_SPECIES)
        say(f"{total} of {len(expected)} species {_threshold(prediction)}: {named}.", "bold")
    else:
        say(f"No detections {_threshold(prediction)}.", "bold")
        for reason in _why_none(prediction, tally):
            say(f"  {reason}")
    if unexpected:
        # Without a folder, this is the only place where they appear.
        named = _named(unexpected, _NAMED_UNEXPECTED if folder else len(unexpected))
        say(f"Unexpected at this place or season, and kept apart: {named}.", "yellow")
    if folder:
        written = ", ".join(outputs.TABLE_NAMES[: 4 if prediction.settings.top else 3])
        say(f"Wrote {written} in {folder}. To see and hear them: birdid report {_quoted(str(folder))}")
    _offer_worldwide_model(prediction.card)


def summarise_forecast(forecast: "Forecast") -> None:
    tally, work = Tally(Evidence(forecast.results), Filter()), _work(forecast.counts)
    say(_model(forecast.results.card))
    say(_files(tally))
    _account(tally, forecast.counts, forecast.problems)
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


def _quoted(path: str) -> str:
    return f'"{path}"' if " " in path else path


def _species_count(card: Card) -> int:
    return sum(species.kind == "wildlife" for species in card.species)


def _model(card: Card) -> str:
    return f"Model: {card.name}, which knows {_species_count(card):,} species."


def _work(account: RunCounts) -> str:
    return f"{counted(account.analysed, 'file')} ({length(account.analysed_s)})"


def _files(tally: Tally) -> str:
    statuses = _by_kind(
        {status: tally.statuses[status] for status in ("ok", "partial", "failed", "duplicate")}
    )
    return f"Files: {statuses}; {length(tally.audio_s)} of audio."


def _by_kind(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)


def _account(tally: Tally, account: RunCounts, problems: list[str]) -> None:
    history = {"already analysed": account.reused, "found in a new place": account.moved}
    history |= {
        "changed since they were analysed": account.replaced,
        "kept from earlier runs": account.earlier,
    }
    if any(history.values()):
        say(f"Resumed: {_by_kind(history)}.")
    if tally.readable:
        times = _sources(tally.time_sources, "--date and --time")
        say(f"Time: {times}. Place: {_sources(tally.place_sources, '--lat and --lon, or --sites')}.")
    warn(f"Failed: {shortened(file.file)}: {file.reason}" for file in tally.failures)
    if others := tally.statuses["failed"] - len(tally.failures):
        warn([f"Failed: {others:,} more. With -o, files.csv lists them all."])
    notes = []
    for kind, (file, note) in tally.first_notes.items():
        more = f" and {tally.notes[kind] - 1:,} more" if tally.notes[kind] > 1 else ""
        notes.append(f"{shortened(file.file)}{more}: {note}")
    warn(notes)
    if tally.only_utc:
        advice = "For the site's own days and hours, give --timezone, or a timezone column in the site table."
        warn([f"Times are in UTC for {counted(tally.only_utc, 'file')}. {advice}"])
    warn(problems)


def _sources(counts: Counter[str], options: str) -> str:
    if set(counts) == {""}:
        return f"unknown (give {options})"
    return ", ".join(
        f"{source or 'unknown'} ({counted(number, 'file')})" for source, number in counts.most_common()
    )


def _threshold(prediction: Prediction) -> str:
    own = len(prediction.settings.thresholds)
    general = f"at confidence {prediction.settings.min_confidence:g} or more"
    return f"{general} ({own} species have their own threshold)" if own else general


def _named(counts: list[Count], most: int) -> str:
    return listed([f"{count.species.name} ({count.detections:,})" for count in counts], most)


def _why_none(prediction: Prediction, tally: Tally) -> Iterator[str]:
    readable, silent, species_list = tally.readable, tally.silent, prediction.settings.species_list
    if not readable:
        yield "No file could be read."
        return
    if silent:
        yield f"Silent: {silent:,} of {counted(readable, 'file')}."
    if species_list is not None:
        matched = len(species_list) or "none"
        yield f"The species list matches {matched} of the model's species. No others count."
    if tally.with_site_list:
        yield f"In {counted(tally.with_site_list, 'file')}, only the species on the site table's lists count."
    if tally.unexpected:
        yield "All that was heard is unexpected. Are the date and the signs of the position right?"
    elif silent < readable and species_list != ():
        if best := best_score(prediction.evidence):
            yield f"The best score is {best.best:.2f}, for {best.species.name}. See --min-confidence."
        yield f"There may be no bird, or none of the model's {_species_count(prediction.card):,} species."


def _offer_worldwide_model(card: Card) -> None:
    if catalog.chosen_default() is not None or card.name.startswith("birdnet-"):
        return
    if _WORLDWIDE not in catalog.installed():
        say(f"For 6,000 species worldwide: birdid models install {_WORLDWIDE}")
    else:
        say(f"To make the worldwide model your default: birdid models use {_WORLDWIDE}")
