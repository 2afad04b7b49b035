"""The tables of `birdid evaluate`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from birdid.cli.console import print_table, say
from birdid.evaluation.result import Evaluation, Result, SpeciesResult
from birdid.tables.writing import write_csv
from birdid.wording import counted, listed

_SHOWN = 10
_TITLES = {
    "map_fg": "MAP-fg",
    "map_bg": "MAP-bg",
    "map_fg_known": "MAP-fg, species that it knows",
    "cmap": "c-MAP",
    "cmap_known": "c-MAP, species that it knows",
    "rmap": "r-MAP",
    "precision": "Precision",
    "recall": "Recall",
    "false_alarms": "False alarms where no species is",
}


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _with_interval(result: Result, name: str) -> str:
    bounds = result.intervals.get(name)
    return _figure(result.measures.get(name)) + (" ({:.3f} to {:.3f})".format(*bounds) if bounds else "")


def _measure_rows(evaluation: Evaluation) -> Iterator[list[str]]:
    results, names = evaluation.results, evaluation.measured()
    for name in names:
        if "known" not in name or any(one.missing_species for one in results):
            yield [
                _TITLES.get(name) or name.replace("top", "Top-"),
                *(_with_interval(one, name) for one in results),
            ]
    if any(one.threshold is not None for one in results):
        yield ["Threshold", *("-" if one.threshold is None else f"{one.threshold:g}" for one in results)]
    if names and any(gaps := [one.differences.get(names[0]) for one in results]):
        title = f"{_TITLES.get(names[0], names[0])} minus the first's"
        yield [title, *("{:+.3f} to {:+.3f}".format(*gap) if gap else "" for gap in gaps)]


def _print_details(result: Result, timed: bool) -> None:
    rows = [
        row for row in result.per_species if row.true and row.scientific_name not in result.missing_species
    ]
    if rows:
        print_table(
            [
                "Species",
                "Segments" if timed else "Recordings",
                "AP" if timed else "MAP-fg",
                "Precision",
                "Recall",
            ],
            (
                [
                    row.common_name or row.scientific_name,
                    row.true,
                    *map(_figure, (row.average_precision, row.precision, row.recall)),
                ]
                for row in rows[:_SHOWN]
            ),
            "Worst species (all: --per-species FILE)" if len(rows) > _SHOWN else "Species",
        )
    if result.confusions:
        confusions = map(msgspec.structs.astuple, result.confusions[:_SHOWN])
        print_table(["True", "Ranked first", "Times"], confusions, "Worst confusions")


def print_evaluation(evaluation: Evaluation) -> None:
    results = evaluation.results
    segments = f" in {evaluation.segments:,} segments" if evaluation.segments else ""
    spread = " Brackets hold 95% intervals." if results[0].intervals else ""
    recordings = counted(evaluation.recordings, "recording")
    say(f"{recordings}{segments}, split: {evaluation.split}.{spread}")
    print_table(["", *(one.model for one in results)], _measure_rows(evaluation))
    if len(results) == 1:
        _print_details(results[0], bool(evaluation.segments))


def missing_species(evaluation: Evaluation) -> Iterator[str]:
    for result in evaluation.results:
        if names := result.missing_species:
            lacking = listed(names, _SHOWN)
            yield f"{result.model} lacks {len(names)} of the true species, which count as misses: {lacking}"


def write_per_species(evaluation: Evaluation, path: Path) -> None:
    rows = (
        [
            result.model,
            *(round(cell, 4) if isinstance(cell, float) else cell for cell in msgspec.structs.astuple(row)),
        ]
        for result in evaluation.results
        for row in result.per_species
    )
    write_csv(path, ["model", *SpeciesResult.__struct_fields__], rows)
