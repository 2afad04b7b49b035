"""What each file's time and place make of its scores and of its ranking."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from birdid.models.card import Card
from birdid.models.model import Model
from birdid.models.prior import Prior, birdnet_week, boosted
from birdid.sites.context import RecordingContext
from birdid.tables.time_and_place import Metadata

_PLACES_AT_ONCE = 64


class ContextPriors:
    def __init__(self, card: Card, load_model: Callable[[], Model]) -> None:
        """The model is loaded only once a file has a position."""
        self._card, model = card, cache(load_model)
        self._fields = {name for member in card.place if member.encoding for name in member.encoding.fields}
        # Neighbouring files share their site and their week, and a range model is slow.
        self._prior = lru_cache(maxsize=8)(lambda places: model().prior(places))

    def adjusted(self, scores: np.ndarray, context: RecordingContext) -> np.ndarray:
        """SCORE records in order of time, with the confidence and range score of their local minute."""
        scores = scores.copy()
        scores["confidence"], scores["range_score"] = scores["raw"], np.nan
        if not self._card.place or context.latitude is None:
            return scores
        known = np.flatnonzero(scores["species"] < len(self._card.species))  # Not those that were learned.
        minutes = scores["start_ms"][known] // 60_000 * ("time" in self._fields)
        distinct = minutes[np.flatnonzero(np.diff(minutes, prepend=-1))]
        for first in range(0, len(distinct), _PLACES_AT_ONCE):
            some = distinct[first : first + _PLACES_AT_ONCE]
            prior = self._prior(tuple(self._query(context, 60 * minute) for minute in some.tolist()))
            part = slice(minutes.searchsorted(some[0]), minutes.searchsorted(some[-1], "right"))
            rows = known[part]
            cells = (some.searchsorted(minutes[part]), scores["species"][rows])
            scores["confidence"][rows] = boosted(scores["raw"][rows], prior.boost[cells])
            scores["range_score"][rows] = prior.range_score[cells]
        return scores

    def of_recording(self, context: RecordingContext) -> Prior:
        return self._prior((self._query(context, 0),))

    def _query(self, context: RecordingContext, offset_s: float) -> Metadata:
        """Without what the model would ignore, so that more queries are the same."""
        date, time, latitude, longitude, elevation = context.metadata_at(offset_s)
        if date and "date" not in self._fields:
            date = date.replace(2001, day=1 + (birdnet_week(date) - 1) % 4 * 7)
        time = time if "time" in self._fields else None
        return Metadata(date, time, latitude, longitude, elevation if "elevation" in self._fields else None)
