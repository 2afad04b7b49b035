"""A survey's stored windows under one numbering, for search and learning."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from birdid.errors import BirdidError
from birdid.evidence.features import FeatureSpace
from birdid.inference.embeddings import Quantised
from birdid.parallel import available_cores, in_order
from birdid.store import queries
from birdid.store.embedding_file import EmbeddingBlock
from birdid.store.reader import Results
from birdid.store.records import Filter, SurveyFile
from birdid.wording import quoted

_BACKGROUND_WINDOWS = 4096
_MOST_THREADS = 4
_BOUT_S = 3600
_RANKED_FOR_EACH = 50


class SurveyWindows:
    """Windows count from 0, through the files that have embeddings."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.files = [file for file in results.files if file.has_embeddings]
        if not self.files:
            raise BirdidError(_without_embeddings(results))
        self._places = {file.id: place for place, file in enumerate(self.files)}
        self._firsts = np.cumsum([0, *(len(file.embedding_rows) for file in self.files)])
        self.step_s = results.card.window_s - results.settings.overlap_s

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def place_of(self, file: SurveyFile) -> int | None:
        """Its index in `files`."""
        return self._places.get(file.id)

    def file_of(self, numbers: np.ndarray) -> np.ndarray:
        return self._firsts.searchsorted(numbers, "right") - 1

    def near(self, file: SurveyFile, start_s: float, end_s: float) -> np.ndarray:
        """The numbers of the windows that reach into a span, and of a few on either side."""
        place, margin_s = self._places[file.id], 2 * self.results.card.window_s
        first = max(math.floor((start_s - margin_s) / self.step_s), 0)
        end = min(math.ceil((end_s + margin_s) / self.step_s), len(file.embedding_rows))
        return self._firsts[place] + np.arange(first, end)

    def read(self, numbers: np.ndarray) -> EmbeddingBlock:
        """At least one window, in ascending order. The block's `file` indexes `files`."""
        places = self.file_of(numbers)
        firsts = np.flatnonzero(np.r_[True, (np.diff(numbers) != 1) | (np.diff(places) != 0)])
        counts, offsets = np.diff(firsts, append=len(numbers)), numbers - self._firsts[places]
        runs = []
        for place, offset, count in np.column_stack([places[firsts], offsets[firsts], counts]).tolist():
            file = self.files[place]
            runs.append(replace(file, embedding_rows=file.embedding_rows[offset : offset + count]))
        parts = [(block.start_s, block.end_s, *block.vectors) for block in self.results.embeddings(runs)]
        start_s, end_s, codes, scale = map(np.concatenate, zip(*parts, strict=True))
        return EmbeddingBlock(places, start_s, end_s, Quantised(codes, scale))

    @cached_property
    def background(self) -> np.ndarray:
        """The square roots of the embeddings of a random sample, which is the same each time."""
        rng = np.random.default_rng(0)
        numbers = rng.choice(len(self), min(len(self), _BACKGROUND_WINDOWS), replace=False)
        vectors = self.read(np.sort(numbers)).vectors
        if not vectors.scale.any():
            raise BirdidError(f"{self.results.folder}: its recordings are silent")
        return vectors.roots()[vectors.scale > 0]

    @cached_property
    def space(self) -> FeatureSpace:
        return FeatureSpace(self.background)

    def scan(self, score: Callable[[EmbeddingBlock], np.ndarray], only: Filter) -> np.ndarray:
        """A score for each window. It is -inf for the silent, and outside the filter's sites and times."""
        scores = np.full(len(self), -np.inf, np.float32)

        def fill(places: np.ndarray) -> None:
            numbers, done = np.concatenate([np.arange(*self._firsts[at : at + 2]) for at in places]), 0
            for block in self.results.embeddings([self.files[place] for place in places.tolist()]):
                block = block._replace(file=places[block.file])
                wanted = (block.vectors.scale > 0) & queries.in_period(
                    self.files, block.file, block.start_s, only
                )
                if wanted.any():
                    scores[numbers[done : done + len(wanted)]] = np.where(wanted, score(block), -np.inf)
                done += len(wanted)

        chosen = np.flatnonzero([queries.selects(file, only) for file in self.files])
        shares = np.array_split(chosen, min(available_cores(), _MOST_THREADS))
        list(in_order(fill, [share for share in shares if len(share)]))
        return scores

    def best(self, numbers: np.ndarray, scores: np.ndarray, count: int, penalty: float) -> np.ndarray:
        """Indices of the best `count` of some windows. Each loses `penalty` per better one in its bout."""
        order = np.flatnonzero(np.isfinite(scores))
        if len(order) > (ranked := _RANKED_FOR_EACH * count):
            order = order[np.argpartition(-scores[order], ranked)[:ranked]]
        bouts = self._bouts(numbers[order])
        by_bout = np.lexsort((-scores[order], bouts))
        order, bouts = order[by_bout], bouts[by_bout]
        better = np.arange(len(order)) - bouts.searchsorted(bouts)
        return order[np.argsort(penalty * better - scores[order], kind="stable")[:count]]

    def _bouts(self, numbers: np.ndarray) -> np.ndarray:
        """The same number for the windows of one hour at one site or, without a clock, in one file."""
        places = self.file_of(numbers)
        distinct, of_window = np.unique(places, return_inverse=True)
        sources: dict[str | int, int] = {}
        origins = np.zeros((len(distinct), 2), np.int64)
        for origin, place in zip(origins, distinct.tolist(), strict=True):
            file = self.files[place]
            origin[0] = sources.setdefault(file.site_or_folder if file.start_time else place, len(sources))
            if start := file.start_time:
                origin[1] = ((start.toordinal() * 24 + start.hour) * 60 + start.minute) * 60
        source, second = origins[of_window].T
        hour = (second + (numbers - self._firsts[places]) * self.step_s) // _BOUT_S
        return source << 32 | hour.astype(np.int64)


def covering(block: EmbeddingBlock, start_s: float, end_s: float) -> np.ndarray:
    """Which windows hold a sound in that span: those with most of it or filled by it, or else the nearest."""
    overlap = np.minimum(block.end_s, end_s) - np.maximum(block.start_s, start_s)
    same = (abs(block.start_s - start_s) < 0.1) & (abs(block.end_s - end_s) < 0.1)
    most = overlap > np.minimum(block.end_s - block.start_s, end_s - start_s) / 2
    chosen = same if same.any() else most if most.any() else (overlap == overlap.max()) & (overlap > 0)
    return chosen & (block.vectors.scale > 0)


def _without_embeddings(results: Results) -> str:
    folder, card = results.folder, results.card
    if not card.gives_embeddings:
        return (
            f"{folder} holds the scores of {card.name}, which gives no embeddings. Analyse the recordings"
            " with a model that does: birdid predict RECORDINGS --model birdnet-2.4 -o NEW_FOLDER"
        )
    return (
        f"{folder} holds no embeddings, and they can only be made from the recordings."
        f" Connect their disk, or say where they are now: birdid predict RECORDINGS -o {quoted(folder)}"
    )
