"""Decoding a data set once, to mono WAV files in which training can seek."""

import hashlib
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from birdid.audio.stream import open_audio, read_mono
from birdid.datasets.manifest import MANIFEST_NAME, write_manifest
from birdid.datasets.recording import Dataset, lacking_audio
from birdid.datasets.segments import duration_of
from birdid.errors import AudioError, BirdidError, UsageError
from birdid.files import replacing
from birdid.inference.pipeline import Segment
from birdid.parallel import attempts
from birdid.progress import Progress, no_progress

SAMPLE_RATE = 32_000
"""Enough for the 15 kHz that the widest recipe uses."""
LONGEST_S = 3600
"""A label on more than this says too little about any one excerpt."""
_MARKER = "prepared-v1"


def is_prepared(folder: Path) -> bool:
    return (folder / _MARKER).is_file()


def _decode(segment: Segment, has_species: bool, folder: Path, sample_rate: int) -> Path:
    source, start_s, end_s = Path(segment.path), segment.start_s, segment.end_s
    with open_audio(source) as audio:
        rate = min(sample_rate, audio.sample_rate)
    status = source.stat()
    identity = source.resolve(), status.st_size, status.st_mtime_ns, start_s, end_s, rate
    name = hashlib.sha256(ascii(identity).encode()).hexdigest()[:20]
    target = folder / "audio" / name[:2] / f"{name}.wav"
    if not target.is_file():
        samples, _ = read_mono(source, rate, start_s, end_s or start_s + LONGEST_S + 1)
        if len(samples) > LONGEST_S * rate:
            raise AudioError(source, "it is over an hour long: give it timed labels with `annotations=`")
        if not len(samples) or (has_species and not samples.any()):
            raise AudioError(source, "it is silent")
        with replacing(target) as temporary, temporary.open("wb") as file:
            soundfile.write(file, samples / max(1, np.abs(samples).max()), rate, "PCM_16", format="WAV")
    return target


def prepare(
    dataset: Dataset, folder: Path, sample_rate: int = SAMPLE_RATE, progress: Progress = no_progress
) -> Dataset:
    """Fill `folder` with the audio and a manifest. What an earlier call decoded is not decoded again."""
    if (folder / MANIFEST_NAME).exists() and not is_prepared(folder):
        raise UsageError(
            f"{folder} has a {MANIFEST_NAME} of its own, which would be lost. Choose another folder."
        )
    rows = [(Segment(r.path, r.start_s, r.end_s), r) for r in dataset.recordings if r.path]
    if not rows:
        raise BirdidError("the data set names no audio. A table without audio trains the `metadata` recipes.")
    # Two rows for one segment of audio must not write the same file at once.
    has_species = {segment: bool(row.species) for segment, row in rows}
    outcomes = attempts(lambda one: _decode(one, has_species[one], folder, sample_rate), has_species)
    decoded, problems = {}, dataset.problems + lacking_audio(dataset.recordings)
    for done, (segment, outcome) in enumerate(zip(has_species, outcomes, strict=True), 1):
        if isinstance(outcome, AudioError):
            problems.append(f"left out {outcome}")
        else:
            decoded[segment] = outcome
        progress(done, len(has_species))
    recordings = [
        msgspec.structs.replace(
            row, path=decoded[at], start_s=0.0, end_s=None, id=row.id or Path(at.path).stem
        )
        for at, row in rows
        if at in decoded
    ]
    if not recordings:
        raise BirdidError("\n".join(["none of the recordings could be read", *problems[:5]]))
    (folder / _MARKER).touch()
    write_manifest(folder / MANIFEST_NAME, recordings)
    return Dataset(recordings, problems, dataset.left_out + len(dataset.recordings) - len(recordings))


def describe(dataset: Dataset) -> list[str]:
    """What a prepared data set holds, as lines for people."""
    recordings = dataset.recordings
    species = Counter(r.species for r in recordings if r.species)
    splits = ", ".join(f"{count} {split}" for split, count in Counter(r.split for r in recordings).items())
    fewest, most = min(species.values(), default=0), max(species.values(), default=0)
    hours = sum(map(duration_of, recordings)) / 3600
    fields = {"date": "date", "time": "time", "position": "latitude", "elevation": "elevation"}
    known = (
        f"{name}: {sum(getattr(r.metadata, field) is not None for r in recordings)}"
        for name, field in fields.items()
    )
    return [
        f"{len(recordings)} recordings ({splits}), {hours:.2f} hours",
        f"{len(species)} species, with {fewest} to {most} recordings each; "
        f"{len(recordings) - species.total()} of no species",
        f"With {', '.join(known)}",
    ]
