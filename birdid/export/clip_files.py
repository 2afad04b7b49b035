"""Detections as WAV clips, in a folder for each species, with a table that lists them."""

import heapq
import wave
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from birdid.errors import AudioError, BirdidError
from birdid.evidence.clips import Clip, SpeechScreen, read_clip
from birdid.evidence.public_names import shareable_name, without_position
from birdid.evidence.rows import Detection
from birdid.export.job import Job, each_row
from birdid.export.staging import UNEXPECTED_FOLDER
from birdid.files import safe_name
from birdid.parallel import in_order
from birdid.store.records import SurveyFile
from birdid.tables.writing import open_csv

COLUMNS = (
    *("clip", "file", "start_s", "end_s", "scientific_name", "common_name", "confidence", "site"),
    *("start_time", "unexpected", "verdict"),
)
LONGEST_EVENT_S = 60
PER_SPECIES = 100


def write_clips(job: Job, path: Path) -> None:
    screen, summary = speech_screen(job), job.summary
    detections = _all(job) if job.options.per_species == 0 else _best(job)
    withheld = 0
    failures: dict[str, None] = {}
    with open_csv(path, COLUMNS) as writer:
        for answer in in_order(partial(_write_clip, job, screen, path.parent), detections):
            if isinstance(answer, AudioError):
                failures[str(answer)] = None
            elif answer is None:
                withheld += 1
            else:
                writer.write([answer])
                apart = str(answer[0]).startswith(f"{UNEXPECTED_FOLDER}/")
                summary.rows += not apart
                summary.unexpected_rows += apart
    summary.failures += failures
    if failures and not summary.rows + summary.unexpected_rows + withheld:
        # Stopping here keeps the earlier clips when the drive with the audio is merely unplugged.
        raise BirdidError(
            f"no clip could be read. If the audio has moved, give `audio=`. {summary.failures[0]}"
        )
    if screen and withheld:
        summary.notes.append(
            f"{withheld:,} clip(s) withheld: people were heard in them, by {screen.model_name} or in review"
        )


def speech_screen(job: Job) -> SpeechScreen | None:
    try:
        return None if job.options.keep_speech else SpeechScreen(job.evidence)
    except BirdidError as error:
        raise BirdidError(f"{error}. To export them unscreened, add `keep_speech=True`") from None


def _detection(job: Job, file: SurveyFile, row: tuple) -> Detection:
    whole = job.evidence.detection(file, row)
    return whole._replace(end_s=min(whole.end_s, whole.start_s + LONGEST_EVENT_S))


def _all(job: Job) -> Iterator[Detection]:
    return (_detection(job, file, row) for file, rows in job.by_file() for row in each_row(rows))


def _best(job: Job) -> Iterator[Detection]:
    """The most confident of each species, and of equals the earliest, in the order of the files."""
    most = job.options.per_species or PER_SPECIES
    heaps: dict[tuple[int, bool], list[tuple[float, int, SurveyFile, tuple]]] = defaultdict(list)
    seen = 0
    for file, rows in job.by_file():
        for row in each_row(rows):
            _, _, _, species, confidence, unexpected, *_ = row
            seen += 1
            heap = heaps[species, unexpected]
            (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, (confidence, -seen, file, row))
    chosen = sorted((entry for heap in heaps.values() for entry in heap), key=lambda entry: -entry[1])
    if len(chosen) < seen:
        job.summary.notes.append(
            f"These are each species' best {most:,}, of {seen:,} detections. For all: `per_species=0`"
        )
    for done, (_, _, file, row) in enumerate(chosen):
        job.progress(done, len(chosen))
        yield _detection(job, file, row)


def _write_clip(
    job: Job, screen: SpeechScreen | None, folder: Path, detection: Detection
) -> tuple | AudioError | None:
    """Its row of the table, or why it could not be read, or None if it is withheld."""
    try:
        clip = read_clip(job.results, detection, job.options.pad)
    except AudioError as error:
        return error
    if screen and screen.holds_speech(clip):
        return None
    file, start_s, _, species, confidence, unexpected, verdict, _ = detection
    # The file's number in the store tells recordings with the same name apart.
    name = f"{confidence:.3f}_{safe_name(without_position(file.path.stem))}_f{file.id}_{start_s:.3f}s.wav"
    apart = f"{UNEXPECTED_FOLDER}/" if unexpected and not job.options.with_unexpected else ""
    relative = f"{apart}{safe_name(species.scientific_name)}/{name}"
    _write_wav(folder / relative, clip)
    source = file.file if job.options.full_paths else shareable_name(file)
    return (
        *(relative, source, round(clip.start_s, 3), round(clip.end_s, 3), species.scientific_name),
        *(species.common_name, confidence, without_position(file.site), file.context.iso_at(clip.start_s)),
        *(unexpected, verdict),
    )


def _write_wav(path: Path, clip: Clip) -> None:
    headroom = max(float(np.abs(clip.samples).max()), 1.0)  # Float recorders go above full scale.
    samples = np.clip(np.round(clip.samples * (32768 / headroom)), -32768, 32767).astype(np.int16)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream, wave.open(stream, "wb") as sound:
        sound.setparams((1, 2, clip.sample_rate, len(samples), "NONE", ""))
        sound.writeframes(samples.tobytes())
