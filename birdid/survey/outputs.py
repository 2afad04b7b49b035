"""The tables that `predict` writes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from birdid.evidence.rule import Evidence
from birdid.store.reader import Results
from birdid.store.records import Batch, Filter, SurveyFile
from birdid.tables.writing import open_csv
from birdid.taxonomy.species import Species

DETECTIONS, UNEXPECTED, FILES, RANKING = TABLE_NAMES = (
    "detections.csv",
    "unexpected.csv",
    "files.csv",
    "ranking.csv",
)

DETECTION_COLUMNS = (
    *("file", "start_s", "end_s", "scientific_name", "common_name", "confidence", "site", "start_time"),
)
FILE_COLUMNS: dict[str, type] = {
    **{"file": str, "status": str, "reason": str, "duration_s": float, "site": str, "start_time": str},
    **{"latitude": float, "longitude": float, "elevation": float, "time_source": str, "place_source": str},
    **{"recorder": str, "sample_rate": float, "channels": float, "timezone": str, "duplicate_of": str},
}


def detection_rows(classes: Sequence[Species], batch: Batch, unexpected: bool = False) -> Iterator[tuple]:
    rows = batch.rows[batch.rows["unexpected"] == unexpected]
    window, start_time = None, ""
    for index, start_s, end_s, class_index, confidence, *_ in rows.tolist():
        file, species = batch.files[index], classes[class_index]
        if window != (index, start_s):
            window, start_time = (index, start_s), file.context.iso_at(start_s)
        names = species.scientific_name, species.common_name
        yield file.file, start_s, end_s, *names, confidence, file.context.site, start_time


def file_row(results: Results, file: SurveyFile) -> tuple:
    at, status, original = file.context, str(file.status), ""
    if file.duplicate_of:
        status, original = "duplicate", results.store.entry(file.duplicate_of).path
    return (
        *(file.file, status, file.remarks, file.duration_s),
        *(at.site, at.iso_at(0), at.latitude, at.longitude),
        *(at.elevation, at.time_source, at.place_source, at.recorder),
        *(file.sample_rate or None, file.channels or None, at.zone, original),
    )


def write_detections_and_files(evidence: Evidence, folder: Path) -> None:
    results = evidence.results
    with (
        open_csv(folder / FILES, FILE_COLUMNS) as account,
        open_csv(folder / DETECTIONS, DETECTION_COLUMNS) as detections,
        open_csv(folder / UNEXPECTED, DETECTION_COLUMNS) as unexpected,
    ):

        def accounted_for() -> Iterator[SurveyFile]:
            for file in results.stream_files():
                account.write([file_row(results, file)])
                if not file.duplicate_of:
                    yield file

        for batch in evidence.batches(Filter(), accounted_for()):
            detections.write(detection_rows(evidence.species, batch))
            unexpected.write(detection_rows(evidence.species, batch, unexpected=True))
