"""What each file's time and place make of its scores and of its ranking."""

from functools import lru_cache

import numpy as np

from birdid.models.model import Model
from birdid.models.prior import Prior, birdnet_week, boosted, is_expected
from birdid.sites.context import RecordingContext
from birdid.store.scores import PLACED
from birdid.tables.time_and_place import Metadata

_PLACES_AT_ONCE = 64


class Priors:
    def __init__(self, model: Model) -> None:
        self._fields = {
            name for member in model.card.place if member.encoding for name in member.encoding.fields
        }
        self._has_range = any(not member.encoding for member in model.card.place)
        # Neighbouring files share their site and their week, and a range model is slow.
        self._prior = lru_cache(maxsize=8)(model.prior)

    def placed(self, scores: np.ndarray, placement: RecordingContext) -> np.ndarray | None:
        """A PLACED record for each score, from the local time of its minute. None if they change nothing."""
        if not len(scores) or not (self._fields or self._has_range) or placement.latitude is None:
            return None
        minutes = scores["start_ms"] // 60_000 * ("time" in self._fields)
        distinct = minutes[np.flatnonzero(np.diff(minutes, prepend=-1))]
        placed = np.empty(len(scores), PLACED)
        for first in range(0, len(distinct), _PLACES_AT_ONCE):
            some = distinct[first : first + _PLACES_AT_ONCE]
            prior = self._prior(tuple(self._question(placement, 60 * minute) for minute in some.tolist()))
            part = slice(minutes.searchsorted(some[0]), minutes.searchsorted(some[-1], "right"))
            cells = (some.searchsorted(minutes[part]), scores["species"][part])
            placed["confidence"][part] = boosted(scores["confidence"][part], prior.boost[cells])
            placed["expected"][part] = is_expected(placed["confidence"][part], prior.range_score[cells])
        return placed

    def of_recording(self, placement: RecordingContext) -> Prior:
        return self._prior((self._question(placement, 0),))

    def _question(self, placement: RecordingContext, offset_s: float) -> Metadata:
        """Without what the model would ignore, so that more questions are the same."""
        date, time, latitude, longitude, elevation = placement.metadata_at(offset_s)
        if date and "date" not in self._fields:
            date = date.replace(2001, day=1 + (birdnet_week(date) - 1) % 4 * 7)
        time = time if "time" in self._fields else None
        return Metadata(date, time, latitude, longitude, elevation if "elevation" in self._fields else None)
