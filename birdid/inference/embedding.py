"""The embeddings of whole recordings, on all cores."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.audio.stream import open_audio
from birdid.errors import AudioError
from birdid.inference.channels import Channel
from birdid.inference.scorer import Hearing
from birdid.models.model import Model
from birdid.parallel import each_recording


class Embedded(NamedTuple):
    path: Path
    start_s: np.ndarray
    end_s: np.ndarray
    embeddings: np.ndarray
    """(window, feature)"""
    notes: list[str]
    """What was wrong with the file, such as being cut off."""


def embed(
    paths: Iterable[Path], model: Model, overlap_s: float = 0.0, channel: Channel = "auto"
) -> Iterator[Embedded | AudioError]:
    def work(path: Path, pool: Executor) -> Embedded:
        hearing = Hearing(model, overlap_s, channel, pool, embeddings=True)
        with open_audio(path) as audio:
            heard = hearing.listen(audio.blocks(), audio.sample_rate)
            parts = [(windows.start_s, windows.end_s, windows.embeddings) for windows in heard]
        start_s, end_s, embeddings = map(np.concatenate, zip(*parts, strict=True))
        return Embedded(path, start_s, end_s, embeddings, audio.notes)

    return each_recording(work, paths)
