"""All that is known of each detection, as CSV for spreadsheets or as Parquet."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from birdid.errors import BirdidError
from birdid.evidence.rows import STATUSES, VERDICTS
from birdid.export.job import FileRows, Job, each_row
from birdid.export.tools import open_text
from birdid.tables.writing import CsvWriter

DETECTION_COLUMNS: dict[str, type] = {
    "file": str,
    "start_s": float,
    "end_s": float,
    "scientific_name": str,
    "common_name": str,
    "confidence": float,
    "site": str,
    "start_time": str,  # One column cannot hold times with several offsets, and others with none.
    "date": str,
    "time": str,
    "latitude": float,
    "longitude": float,
    "unexpected": bool,
    "verdict": str,
    "status": str,
}
EXCEL_ROWS = 1_048_575

_PARQUET_BATCH = 20_000
_ROW_GROUP = 200_000


class _WithComma(float):
    """Still a number, so that the writer does not guard its minus sign."""

    def __repr__(self) -> str:
        return super().__repr__().replace(".", ",")


def detection_records(job: Job, found: Iterable[FileRows]) -> Iterator[tuple]:
    species = job.evidence.species
    for file, rows in found:
        place, last_start_s = file.context, None
        for _, start_s, end_s, index, confidence, unexpected, verdict, status in each_row(rows):
            if start_s != last_start_s:
                iso = place.iso_at(start_s)
                last_start_s, when = start_s, (iso or None, iso[:10] or None, iso[11:19] or None)
            one = species[index]
            yield (
                *(file.file, start_s, end_s, one.scientific_name, one.common_name, confidence, place.site),
                *(*when, place.latitude, place.longitude, unexpected, VERDICTS[verdict], STATUSES[status]),
            )


def write_spreadsheet(job: Job, path: Path, found: Iterable[FileRows]) -> None:
    records: Iterable[Iterable[object]] = detection_records(job, found)
    if job.options.decimal_comma:
        records = ([_WithComma(cell) if type(cell) is float else cell for cell in row] for row in records)
    with open_text(path) as stream:
        stream.write("\ufeff")
        CsvWriter(stream, DETECTION_COLUMNS, ";" if job.options.decimal_comma else ",").write(records)


def write_parquet(job: Job, path: Path, found: Iterable[FileRows]) -> None:
    from arro3 import core, io

    arrow_types = {str: core.DataType.string(), float: core.DataType.float64(), bool: core.DataType.bool()}
    types = [arrow_types[kind] for kind in DETECTION_COLUMNS.values()]
    schema = core.Schema([core.Field(*pair) for pair in zip(DETECTION_COLUMNS, types, strict=True)])
    records = detection_records(job, found)
    # arro3 turns what is raised inside it into a bare Exception, so failures are carried around it.
    interruptions: list[BaseException] = []

    def batches() -> Iterator[Any]:
        try:
            while not interruptions and (rows := list(islice(records, _PARQUET_BATCH))):
                files, *others = zip(*rows, strict=True)
                valid = {file: file.encode(errors="backslashreplace").decode() for file in set(files)}
                columns = [[valid[file] for file in files], *others]
                arrays = [core.Array(*pair) for pair in zip(columns, types, strict=True)]
                yield core.RecordBatch(arrays, schema=schema)
        except (BirdidError, KeyboardInterrupt) as error:
            interruptions.append(error)

    def write(data: bytes) -> int:
        try:
            stream.write(data)
        except (OSError, KeyboardInterrupt) as error:
            interruptions.append(error)
        return len(data)

    with path.open("wb") as stream:
        sink: Any = SimpleNamespace(write=write, flush=lambda: None, seek=stream.seek)
        reader = core.RecordBatchReader.from_batches(schema, batches())
        io.write_parquet(reader, sink, compression="snappy", max_row_group_size=_ROW_GROUP)
    if interruptions:
        raise interruptions[0]
