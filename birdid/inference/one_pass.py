"""A whole recording through a fully convolutional network, in pieces that together equal one pass."""

import math

import numpy as np
import soxr

from birdid.inference.pooling import Attention, LogMeanExp
from birdid.inference.windows import Chunk, Windower
from birdid.models.card import Frontend, Geometry
from birdid.models.frontends import network_input
from birdid.models.graph import Graph

LOCAL_OUTPUT = "local"
SHORTEST_S = 3
STEPS_PER_PIECE = 128


class OnePass:
    def __init__(self, graph: Graph, frontend: Frontend, geometry: Geometry, sample_rate: int) -> None:
        self._graph, self._frontend = graph, frontend
        self._resampler = soxr.ResampleStream(sample_rate, frontend.sample_rate, 1)
        self._pool = Attention(geometry.attention_heads) if geometry.attention_heads else LogMeanExp()
        # A piece's first steps see the network's zero padding where one pass would see audio.
        self._spoilt = math.ceil(geometry.padding / geometry.stride)
        self._fewest_frames = geometry.receptive_field - 2 * geometry.padding
        frames = (STEPS_PER_PIECE + self._spoilt - 1) * geometry.stride + geometry.receptive_field
        self._pieces = Windower(
            size=(frames - 1) * frontend.hop + frontend.fft_size,
            step=STEPS_PER_PIECE * geometry.stride * frontend.hop,
            per_chunk=1,
        )

    def _add(self, piece: Chunk) -> None:
        samples = piece.samples
        if piece.offset == 0 and len(samples) < SHORTEST_S * self._frontend.sample_rate:
            samples = np.resize(samples, SHORTEST_S * self._frontend.sample_rate)  # loops
        spectrogram = network_input(samples[None], self._frontend)
        if spectrogram.shape[1] >= self._fewest_frames:
            steps = self._graph.run(spectrogram, LOCAL_OUTPUT)[0][0].T
            first = self._spoilt if piece.offset else 0
            self._pool.add(steps[first : None if piece.last else self._spoilt + STEPS_PER_PIECE])

    def push(self, samples: np.ndarray, last: bool = False) -> None:
        for piece in self._pieces.push(self._resampler.resample_chunk(np.ascontiguousarray(samples), last)):
            self._add(piece)

    def finish(self) -> np.ndarray:
        self.push(np.zeros(0, np.float32), last=True)
        for piece in self._pieces.finish():
            self._add(piece)
        return self._pool.result()
