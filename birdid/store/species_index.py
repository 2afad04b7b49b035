"""A second copy of the scores, by species, so that one species is read without the rest.

It holds nothing of its own. Files that it does not cover, or whose chunk is damaged, are read one by one.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from birdid.store.database import DamageError
from birdid.store.scores import OVERRULED, SCORE, Store

FILED_SCORE = np.dtype(
    [
        ("file", "<u4"),
        ("start_ms", "<u4"),
        ("end_ms", "<u4"),
        ("species", "<u4"),
        ("confidence", "<f4"),
        ("range_score", "<f4"),
    ]
)

_CHUNK_SCORES = 250_000
_PIECE_SCORES = 50_000
_FAINT = 0.09
"""Most scores are under it, and most queries over it, so the two kinds have rows of their own."""
_SLOTS = 1 << 20


class Chunk(NamedTuple):
    """The index of the files with these ids."""

    first: int
    last: int
    slots: list[int]
    """Which rows it has: twice the species, plus 1 for the scores that are not faint."""

    def keys(self, slots: Iterable[int]) -> list[int]:
        return [self.first * _SLOTS + slot for slot in slots]


def filed_scores(
    store: Store, ids: Sequence[int], most: int = _PIECE_SCORES
) -> Iterator[tuple[int, np.ndarray]]:
    """Pieces of about `most` FILED_SCORE records, of whole files, each with how many files it covers."""
    packed: list[bytes] = []
    size = done = 0
    for value in store.packed_scores(ids):
        packed.append(value)
        size += len(value) + SCORE.itemsize
        if size >= most * SCORE.itemsize or done + len(packed) == len(ids):
            # Joining the bytes is ten times as fast as concatenating many small record arrays.
            scores = np.frombuffer(b"".join(packed), SCORE)
            filed = np.empty(len(scores), FILED_SCORE)
            counts = [len(one) // SCORE.itemsize for one in packed]
            filed["file"] = np.repeat(ids[done : done + len(packed)], counts)
            for field in ("start_ms", "end_ms", "species", "confidence", "range_score"):
                filed[field] = scores[field]
            yield len(packed), filed.compress(scores["source"] != OVERRULED)
            packed, size, done = [], 0, done + len(packed)


def read_chunks(store: Store) -> list[Chunk]:
    return [msgspec.json.decode(value, type=Chunk) for value in store.chunks.get_many(store.chunks.keys())]


def update_index(store: Store) -> None:
    """Indexes the files that are new or have new scores. A kill costs only the chunk in hand."""
    bounds = [(0, 0), *(chunk[:2] for chunk in read_chunks(store)), (store.state().files + 1, 0)]
    for (_, before), (after, _) in pairwise(bounds):
        first = before + 1
        for count, scores in filed_scores(store, range(first, after), _CHUNK_SCORES):
            with store.transaction():
                _write_chunk(store, first, first + count - 1, scores)
            first += count


def _write_chunk(store: Store, first: int, last: int, scores: np.ndarray) -> None:
    slots = 2 * scores["species"] + (scores["confidence"] >= _FAINT)
    order = np.argsort(slots.astype(np.min_scalar_type(slots.max(initial=0))), kind="stable")
    present, starts = np.unique(slots[order], return_index=True)
    chunk = Chunk(first, last, present.tolist())
    store.by_species.delete(first * _SLOTS, (last + 1) * _SLOTS - 1)
    for key, piece in zip(chunk.keys(chunk.slots), np.split(scores.take(order), starts[1:]), strict=False):
        store.by_species.put(key, piece.tobytes())
    store.chunks.put(last << 32 | first, msgspec.json.encode(chunk))


def read_scores(store: Store, ids: np.ndarray, cutoffs: np.ndarray) -> Iterator[np.ndarray]:
    """FILED_SCORE records, among them all of these files that reach their species' cutoff, each once."""
    wanted = np.stack([cutoffs <= _FAINT + 1e-3, np.isfinite(cutoffs)], axis=1).ravel()
    ids = np.sort(ids)
    is_read = np.zeros(len(ids), bool)
    try:
        for chunk in read_chunks(store):
            inside = slice(*ids.searchsorted([chunk.first, chunk.last + 1]))
            slots = [slot for slot in chunk.slots if slot < len(wanted) and wanted[slot]]
            share_of_files = (inside.stop - inside.start) / (chunk.last + 1 - chunk.first)
            if len(slots) < 4 * share_of_files * len(
                chunk.slots
            ):  # Or else the files themselves are less to read.
                yield np.frombuffer(b"".join(store.by_species.get_many(chunk.keys(slots))), FILED_SCORE)
                is_read[inside] = True
    except DamageError:
        pass  # Also a chunk that a run has just replaced.
    yield from (scores for _, scores in filed_scores(store, ids[~is_read].tolist()))
