"""What was learned from labels: a linear head for each species, on the embeddings of one model.

`training/transfer/learned_model.py` builds the same arithmetic into a model file.
"""

import hashlib
import io
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from birdid.errors import BirdidError
from birdid.models.logits import log_odds, sigmoid
from birdid.taxonomy.species import Species

FORMAT_VERSION = 1
SLOPE_UNDER_SUPPORT = 0.15
LEAST_LENGTH = 1e-6
_CACHED_WINDOWS = 256


class Tested(NamedTuple):
    """How labels fare under scores that were not fitted to them."""

    right: int
    found: int
    """Right labels that reach the model's threshold."""
    wrong: int
    false_alarms: int
    """Wrong labels that do."""
    average_precision: float | None
    """Of right labels over wrong ones; None without both."""


class Effect(msgspec.Struct, frozen=True, kw_only=True):
    """What learning does to one species."""

    species: Species
    new: bool
    """Whether the model lacks it."""
    right: int
    wrong: int
    before: Tested | None = None
    after: Tested | None = None
    """Cross-validated. None if the labels are too few to hold any back."""
    applied: bool = True
    reason: str = ""
    """Why it was left alone."""


class Layer(NamedTuple):
    """A column for each head, or one head's vector and numbers."""

    weights: np.ndarray
    """From a window's features to the shift of its logit."""
    least_shift: np.ndarray
    most_shift: np.ndarray
    support: np.ndarray
    """The shift that it takes to lift a window over the threshold."""

    def shifted(self, logits: np.ndarray, shift: np.ndarray, threshold_logit: float) -> np.ndarray:
        """Any sound is shifted a little by chance, which must not turn a near miss into a false alarm."""
        shift = np.clip(shift, self.least_shift, self.most_shift)
        surplus = shift - self.support
        ceiling = threshold_logit + np.maximum(surplus, SLOPE_UNDER_SUPPORT * surplus)
        # A soft minimum, so that windows under the ceiling keep their order.
        raised = -np.logaddexp(-logits - shift, -ceiling)
        return np.maximum(raised, logits + np.minimum(shift, 0))


class Readout(NamedTuple):
    """The model's own logits under the store's floor, as a linear function of the embedding."""

    weights: np.ndarray
    bias: np.ndarray
    floor: float

    @property
    def floor_logit(self) -> float:
        return float(log_odds(np.array(float(self.floor))))

    def estimate(self, codes: np.ndarray, scale: np.ndarray) -> np.ndarray:
        products = np.zeros((len(codes), len(self.bias)), np.float32)
        if self.weights.any():
            for rows, block in _float_blocks(codes):
                np.matmul(block * np.abs(block), self.weights, out=products[rows])
        return products * scale[:, None] ** 2 + self.bias

    def logits(self, codes: np.ndarray, scale: np.ndarray, own: np.ndarray) -> np.ndarray:
        """`own` holds the stored confidences, and 0 where none was kept."""
        logits = np.minimum(self.estimate(codes, scale), self.floor_logit)
        logits[own > 0] = log_odds(own[own > 0])
        return logits


def _float_blocks(codes: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Small enough to stay in the processor's cache."""
    for first in range(0, len(codes), _CACHED_WINDOWS):
        rows = slice(first, first + _CACHED_WINDOWS)
        yield rows, codes[rows].astype(np.float32)


def project(codes: np.ndarray, scale: np.ndarray, centre: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """features @ weights, where a window's features are `codes * scale - centre` at unit length.

    The features are never formed, which makes it quick enough to scan a whole season.
    """
    columns = np.column_stack([weights, centre]).astype(np.float32)
    products = np.empty((len(codes), columns.shape[1]), np.float32)
    squares = np.empty(len(codes), np.float32)
    for rows, block in _float_blocks(codes):
        np.matmul(block, columns, out=products[rows])
        squares[rows] = np.vecdot(block, block)
    products *= scale[:, None]
    squared_length = squares * scale**2 - 2 * products[:, -1] + centre @ centre
    return (products[:, :-1] - centre @ weights) / np.sqrt(squared_length.clip(LEAST_LENGTH**2))[:, None]


class Heads(msgspec.Struct, frozen=True, kw_only=True, eq=False, dict=True):
    format: int = FORMAT_VERSION
    species: tuple[Species, ...]
    sources: tuple[int, ...]
    """For each species, the model's class that it corrects, or -1 for a new class."""
    centre: np.ndarray
    layer: Layer
    readout: Readout
    threshold_logit: float
    accounts: tuple[Effect, ...] = ()
    """For every species with labels, also those left alone."""
    label_ids: tuple[int, ...] = ()
    """The labels that the heads were fitted on."""
    learned_on: str = ""
    """An ISO date."""

    @cached_property
    def id(self) -> str:
        """The same for heads that give the same scores."""
        scoring = (self.species, self.sources, self.centre, self.layer, self.readout, self.threshold_logit)
        return hashlib.sha256(msgspec.msgpack.encode(scoring, enc_hook=_array_bytes)).hexdigest()[:16]

    def confidence(self, codes: np.ndarray, scale: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(window, head), from quantised embeddings and the stored confidences, 0 where none was kept."""
        logits = self.readout.logits(codes, scale, own)
        shift = project(codes, scale, self.centre, self.layer.weights)
        learned = sigmoid(self.layer.shifted(logits, shift, self.threshold_logit))
        silent = scale == 0
        return np.where(silent[:, None], 0, learned).astype(np.float32)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self, enc_hook=_array_bytes)

    @staticmethod
    def decode(content: bytes) -> "Heads":
        heads = msgspec.msgpack.decode(content, type=Heads, dec_hook=_bytes_array)
        if heads.format > FORMAT_VERSION:
            raise BirdidError(f"what was learned has format {heads.format}, which needs a newer birdid")
        return heads


def _array_bytes(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()


def _bytes_array(_: type, content: Any) -> np.ndarray:
    return np.load(io.BytesIO(content), allow_pickle=False)
