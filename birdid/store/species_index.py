"""A second copy of the scores, by species, so that one species is read without the rest.

It holds nothing of its own. Files that it does not cover, or whose chunk is damaged, are read one by one.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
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
_ROW_SCORES = 1024
_PIECE_SCORES = 50_000
_CLASSES = 1 << 16
_BANDS = np.array([0.05, 0.095, 0.2], np.float32)
"""Most scores are faint and most queries are not, so scores are sorted by these bands of confidence first."""


class IndexChunk(NamedTuple):
    """The index of the files with these ids: their scores, sorted by band and species, and cut into rows."""

    first: int
    last: int
    lowest: list[int]
    """For each row, the least of `band * _CLASSES + species`."""
    highest: list[int]

    def key(self, row: int) -> int:
        return self.first << 32 | row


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


def read_chunks(store: Store) -> list[IndexChunk]:
    return [
        msgspec.json.decode(value, type=IndexChunk) for value in store.chunks.get_many(store.chunks.keys())
    ]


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
    slots = _BANDS.searchsorted(scores["confidence"], "right") * _CLASSES + scores["species"]
    order = np.argsort(slots, kind="stable")
    chunk = IndexChunk(first, last, [], [])
    store.by_species.delete(first << 32, ((last + 1) << 32) - 1)
    for row, start in enumerate(range(0, len(order), _ROW_SCORES)):
        some = order[start : start + _ROW_SCORES]
        store.by_species.put(chunk.key(row), scores.take(some).tobytes())
        chunk.lowest.append(int(slots[some[0]]))
        chunk.highest.append(int(slots[some[-1]]))
    store.chunks.put(last << 32 | first, msgspec.json.encode(chunk))


def read_scores(store: Store, ids: np.ndarray, cutoffs: np.ndarray) -> Iterator[np.ndarray]:
    """FILED_SCORE records, among them all of these files that reach their species' cutoff, each once."""
    band, species = np.nonzero(cutoffs < np.append(_BANDS, 1)[:, None] + 1e-3)
    wanted = band * _CLASSES + species
    ids = np.sort(ids)
    is_read = np.zeros(len(ids), bool)
    with suppress(DamageError):  # Also a chunk that a run has just replaced.
        for chunk in read_chunks(store):
            inside = slice(*ids.searchsorted([chunk.first, chunk.last + 1]))
            rows = np.flatnonzero(
                wanted.searchsorted(chunk.lowest) < wanted.searchsorted(chunk.highest, "right")
            )
            share_of_files = (inside.stop - inside.start) / (chunk.last + 1 - chunk.first)
            if len(rows) < 2 * share_of_files * len(chunk.lowest):  # Or else the files are quicker to read.
                packed = store.by_species.get_many([chunk.key(row) for row in rows.tolist()])
                yield np.frombuffer(b"".join(packed), FILED_SCORE)
                is_read[inside] = True
    yield from (scores for _, scores in filed_scores(store, ids[~is_read].tolist()))
