"""What `predict` puts on standard output: a table for a person, or CSV for a program."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from birdid.cli.console import console, print_table
from birdid.cli.predict_summary import length, shortened
from birdid.store.reader import Results
from birdid.store.records import Filter, SurveyFile
from birdid.survey import outputs
from birdid.survey.predict import Prediction
from birdid.survey.ranking import RANKING_COLUMNS, ranking_rows
from birdid.tables.writing import CsvWriter
from birdid.taxonomy.species import Species

_UNEXPECTED = "unexpected"


class PipedRows:
    """The rows of detections.csv or, with --top, of ranking.csv, as soon as each file is done."""

    def __init__(self) -> None:
        self._writer: CsvWriter | None = None

    def __call__(self, prediction: Prediction, files: list[SurveyFile]) -> None:
        top = prediction.settings.top
        self._writer = self._writer or CsvWriter(
            sys.stdout, RANKING_COLUMNS if top else outputs.DETECTION_COLUMNS
        )
        if top:
            self._writer.write(ranking_rows(prediction.ranked(top, files)))
        else:
            for batch in prediction.batches(Filter(), _counted(files)):
                self._writer.write(outputs.detection_rows(prediction.species, batch))
        sys.stdout.flush()


def _counted(files: list[SurveyFile]) -> list[SurveyFile]:
    return [file for file in files if not file.duplicate_of]


class _Window(NamedTuple):
    start_s: float
    end_s: float
    confidence: float
    unexpected: bool


class _Line(NamedTuple):
    species: Species
    confidence: float
    unexpected: bool
    windows: list[_Window]


class TerminalTable:
    """Each file's species. It is laid out by hand, so that it can grow while the run goes on."""

    def __init__(self) -> None:
        self._widths: tuple[int, int] | None = None

    def __call__(self, prediction: Prediction, files: list[SurveyFile]) -> None:
        from rich.cells import cell_len, set_cell_size
        from rich.control import Control
        from rich.segment import ControlType

        lines, out = _lines(prediction, files), console(stderr=False)
        shown = [line.species for some in lines.values() for line in some]
        is_first, (common, scientific) = self._widths is None, self._widths or (len("Species"), 15)
        common = max([common, *(cell_len(species.common_name) for species in shown)])
        scientific = max([scientific, *(cell_len(species.scientific_name) for species in shown)])
        self._widths = common, scientific

        def names(left: str, right: str) -> str:
            return f"  {set_cell_size(left, common)}  {set_cell_size(right, scientific)}  "

        with out:
            # The progress bar is on this line, and will draw itself again under the table.
            out.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
            if is_first:
                out.out(names("Species", "Scientific name") + "Confidence  Heard at", style="dim")
            for file in files:
                out.out(_heading(file), style="bold")
                for species, confidence, unexpected, windows in lines[file.id]:
                    start = names(species.common_name, species.scientific_name) + f"{confidence:10.2f}  "
                    if unexpected:
                        start += f"{_UNEXPECTED}  "
                    text = start + _spans_text(windows, out.width - cell_len(start))
                    out.out(text.rstrip(), style="yellow" if unexpected else None if windows else "dim")
                if file.duplicate_of:
                    original = shortened(prediction.store.entry(file.duplicate_of).path)
                    out.out(f"  the same recording as {original}", style="dim")
                elif not lines[file.id]:
                    out.out(f"  {file.reason or 'no bird that this model knows'}", style="dim")


def _lines(prediction: Prediction, files: list[SurveyFile]) -> dict[int, list[_Line]]:
    windows: dict[tuple[int, Species], list[_Window]] = defaultdict(list)
    for some_files, rows in prediction.batches(Filter(), _counted(files)):
        for file, start_s, end_s, index, confidence, unexpected, *_ in rows.tolist():
            window = _Window(start_s, end_s, confidence, unexpected)
            windows[some_files[file].id, prediction.species[index]].append(window)
    lines: dict[int, list[_Line]] = defaultdict(list)
    if top := prediction.settings.top:
        for file, _, species, _, confidence, unexpected in prediction.ranked(top, files):
            lines[file.id].append(_Line(species, confidence, unexpected, windows[file.id, species]))
        return lines
    for (file_id, species), some in windows.items():
        unexpected = all(detection.unexpected for detection in some)
        lines[file_id].append(_Line(species, max(one.confidence for one in some), unexpected, some))
    for some_lines in lines.values():
        some_lines.sort(key=lambda line: (line.unexpected, -line.confidence))
    return lines


def _heading(file: SurveyFile) -> str:
    details = ", ".join(filter(None, (file.site, file.context.iso_at(0).replace("T", " "))))
    return f"{shortened(file.file)}  ({details})" if details else shortened(file.file)


def _spans_text(windows: list[_Window], room: int) -> str:
    """Windows that touch are joined. As many are shown as there is room for."""
    spans: list[list[float]] = []
    for detection in windows:
        if spans and detection.start_s <= spans[-1][1] + 0.01:
            spans[-1][1] = detection.end_s
        else:
            spans.append([detection.start_s, detection.end_s])
    text = ""
    for number, (start_s, end_s) in enumerate(spans):
        longer = f"{text}, {_clock(start_s)}-{_clock(end_s)}".removeprefix(", ")
        left = len(spans) - number - 1
        if text and len(f"{longer} +{left}" if left else longer) > room:
            return f"{text} +{left + 1}"
        text = longer
    return text


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def pipe_files(results: Results) -> None:
    CsvWriter(sys.stdout, outputs.FILE_COLUMNS).write(
        outputs.file_row(results, file) for file in results.stream_files()
    )


@dataclass
class _Site:
    durations: list[float] = field(default_factory=list)
    starts: list[str] = field(default_factory=list)
    places: set[str] = field(default_factory=set)

    def cells(self) -> tuple[object, ...]:
        period = (pick(self.starts, default="unknown").replace("T", " ") for pick in (min, max))
        position = f"{len(self.places)} different" if len(self.places) > 1 else "".join(self.places)
        return len(self.durations), length(sum(self.durations)), *period, position or "unknown"


def print_sites(results: Results) -> None:
    sites: dict[str, _Site] = defaultdict(_Site)
    for file in results.stream_files():
        site = sites[file.site or "(none)"]
        site.durations.append(file.duration_s)
        site.starts += filter(None, [file.context.iso_at(0)])
        if file.latitude is not None:
            site.places.add(f"{file.latitude:g}, {file.longitude:g}")
    rows = ((name, *site.cells()) for name, site in sites.items())
    print_table(["Site", "Files", "Audio", "First", "Last", "Position"], rows)
