"""The tables of Raven, Audacity, Kaleidoscope and BirdNET-Analyzer. None has a byte-order mark."""

import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TextIO

import msgspec

from birdid.audio.stream import stored_times
from birdid.audio.triggered import is_triggered
from birdid.errors import AudioError
from birdid.export.job import FileRows, Job, each_row
from birdid.tables.writing import CsvWriter, as_text
from birdid.taxonomy.species import Species

RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Common Name", "Species Code", "Confidence", "Begin Path", "File Offset (s)", "Scientific Name"),
)
BIRDNET_COLUMNS = ("Start (s)", "End (s)", "Scientific name", "Common name", "Confidence", "File")
KALEIDOSCOPE_COLUMNS = ("INDIR", "FOLDER", "IN FILE", "OFFSET", "DURATION", "TOP1MATCH", "TOP1DIST")

_HIGHEST_HZ = 15_000


def write_raven(job: Job, path: Path, found: Iterable[FileRows]) -> None:
    """Times run on through the files of the list beside it. `File Offset` is the time within each."""
    channel, species = job.results.settings.channel, job.evidence.species
    view = ("Spectrogram 1", channel if isinstance(channel, int) else 1)
    selections, elapsed, sequence = 0, Fraction(0), []
    with open_text(path) as stream:
        writer = CsvWriter(stream, RAVEN_COLUMNS, "\t")
        for file, rows in _as_stored(job, found):
            offset_s, band = float(elapsed), (0, min(file.sample_rate // 2, _HIGHEST_HZ))
            writer.write(
                (
                    *(number, *view, round(offset_s + start_s, 6)),
                    round(offset_s + min(end_s, file.duration_s), 6),
                    *(*band, (one := species[index]).name, one.code or _label(one)),
                    *(confidence, file.file, start_s, one.scientific_name),
                )
                for number, (_, start_s, end_s, index, confidence, *_) in enumerate(
                    each_row(rows), selections + 1
                )
            )
            selections += len(rows)
            elapsed += Fraction(round(file.duration_s * file.sample_rate), file.sample_rate)
            sequence.append(file.file)
    if not job.options.per_file:
        with open_text(path.with_suffix(".list.txt")) as stream:
            stream.writelines(f"{as_text(file, one_line=True)}\n" for file in sequence)


def write_audacity(job: Job, path: Path, found: Iterable[FileRows]) -> None:
    species = job.evidence.species
    with open_text(path) as stream:
        for _, rows in _as_stored(job, found):
            stream.writelines(
                f"{start_s}\t{end_s}\t{as_text(' '.join(_label(species[index]).split()))}\t{confidence}\n"
                for _, start_s, end_s, index, confidence, *_ in each_row(rows)
            )


def write_kaleidoscope(job: Job, path: Path, found: Iterable[FileRows]) -> None:
    species = job.evidence.species
    with open_text(path) as stream:
        writer = CsvWriter(stream, KALEIDOSCOPE_COLUMNS)
        for file, rows in _as_stored(job, found):
            folder, name = os.path.split(file.file)
            where = [_as_path(part) for part in (*os.path.split(folder), name)]
            writer.write(
                (*where, start_s, round(end_s - start_s, 3), species[index].name, confidence)
                for _, start_s, end_s, index, confidence, *_ in each_row(rows)
            )


def write_birdnet(job: Job, path: Path, found: Iterable[FileRows]) -> None:
    species = job.evidence.species
    with open_text(path) as stream:
        writer = CsvWriter(stream, BIRDNET_COLUMNS)
        for file, rows in found:
            writer.write(
                (start_s, end_s, species[index].scientific_name, species[index].name, confidence, file.file)
                for _, start_s, end_s, index, confidence, *_ in each_row(rows)
            )


def _as_stored(job: Job, found: Iterable[FileRows]) -> Iterator[FileRows]:
    """Other programs play an AudioMoth's triggered file as it is, without the silences that it left out."""
    for file, rows in found:
        try:
            times = stored_times(file.path)
        except AudioError as error:
            times = None
            if is_triggered(file.path.name, b""):
                job.summary.failures.append(f"{error}. Without it, the offsets from it on are wrong")
        if times:
            file, rows = msgspec.structs.replace(file, duration_s=float(times.stored_s[-1])), rows.copy()
            for column in ("start_s", "end_s"):
                rows[column] = times.of(rows[column]).round(6)
        yield file, rows


def open_text(path: Path) -> TextIO:
    """Not through `replacing`: the whole export is staged, and syncing 100,000 small files takes an hour."""
    return path.open("w", encoding="utf-8", errors="surrogateescape", newline="")


def _label(species: Species) -> str:
    return f"{species.scientific_name}_{species.name}"


def _as_path(name: str) -> str:
    """A name that looks like a formula cannot take an apostrophe here, because Kaleidoscope must find it."""
    return name if as_text(name) == name else os.curdir + os.sep + name
