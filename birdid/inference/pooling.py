"""One logit a class for a whole recording, pooled piece by piece in constant memory."""

import math

import numpy as np
import soxr

from birdid.inference.windows import WindowChunk, Windower
from birdid.models.card import Frontend, Geometry
from birdid.models.frontends import network_input
from birdid.models.graph import Graph
from birdid.models.logits import SILENCE_LOGIT, log_mean_exp, log_sum_exp

LOCAL_OUTPUT = "local"
SHORTEST_S = 3
STEPS_PER_PIECE = 128


class LogMeanExp:
    def __init__(self) -> None:
        self._mean: np.ndarray = np.array(SILENCE_LOGIT)
        self._steps = 0

    def add(self, logits: np.ndarray) -> None:
        """Take (step, class) logits."""
        earlier = self._mean + np.log(self._steps) if self._steps else -np.inf
        added = log_mean_exp(logits, 0) + np.log(len(logits))
        self._steps += len(logits)
        self._mean = np.logaddexp(earlier, added) - np.log(self._steps)

    def result(self) -> np.ndarray:
        return self._mean.astype(np.float32)


class Attention:
    def __init__(self, heads: int) -> None:
        self._heads = heads
        self._mass = np.full(heads, -np.inf)
        self._means = np.zeros((heads, 1))

    def add(self, outputs: np.ndarray) -> None:
        """Take (step, class + head) outputs."""
        logits, scores = np.split(outputs.astype(np.float64), [-self._heads], axis=1)
        mass = np.logaddexp(self._mass, log_sum_exp(scores, 0))
        self._means = self._means * np.exp(self._mass - mass)[:, None] + np.exp(scores - mass).T @ logits
        self._mass = mass

    def result(self) -> np.ndarray:
        return self._means.mean(axis=0).astype(np.float32)


class OnePass:
    """A recording through a fully convolutional network, in pieces that together equal one pass."""

    def __init__(self, graph: Graph, frontend: Frontend, geometry: Geometry, sample_rate: int) -> None:
        self._graph, self._frontend = graph, frontend
        self._resampler = soxr.ResampleStream(sample_rate, frontend.sample_rate, 1)
        self._pool = Attention(geometry.attention_heads) if geometry.attention_heads else LogMeanExp()
        # A piece's first steps see the network's zero padding where one pass would see audio.
        self._padded_steps = math.ceil(geometry.padding / geometry.stride)
        self._fewest_frames = geometry.receptive_field - 2 * geometry.padding
        frames = (STEPS_PER_PIECE + self._padded_steps - 1) * geometry.stride + geometry.receptive_field
        self._pieces = Windower(
            size=(frames - 1) * frontend.hop + frontend.fft_size,
            step=STEPS_PER_PIECE * geometry.stride * frontend.hop,
            per_chunk=1,
        )

    def _add(self, piece: WindowChunk) -> None:
        samples = piece.samples
        if piece.offset == 0 and len(samples) < SHORTEST_S * self._frontend.sample_rate:
            samples = np.resize(samples, SHORTEST_S * self._frontend.sample_rate)  # loops
        spectrogram = network_input(samples[None], self._frontend)
        if spectrogram.shape[1] >= self._fewest_frames:
            steps = self._graph.run(spectrogram, LOCAL_OUTPUT)[0][0].T
            first = self._padded_steps if piece.offset else 0
            self._pool.add(steps[first : None if piece.last else self._padded_steps + STEPS_PER_PIECE])

    def push(self, samples: np.ndarray, last: bool = False) -> None:
        for piece in self._pieces.push(self._resampler.resample_chunk(np.ascontiguousarray(samples), last)):
            self._add(piece)

    def finish(self) -> np.ndarray:
        self.push(np.zeros(0, np.float32), last=True)
        for piece in self._pieces.finish():
            self._add(piece)
        return self._pool.result()
