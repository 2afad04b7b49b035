"""What date and place say about each species."""

import datetime
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from birdid.errors import UsageError
from birdid.models.card import Card, Encoding, PlaceMember
from birdid.models.encoding import COLUMNS, columns_of, encode, raw_values
from birdid.models.graph import Graph
from birdid.models.logits import log_odds, log_sum_exp, sigmoid, spread
from birdid.tables.time_and_place import Metadata

RANGE_THRESHOLD = 0.03
# Range models are built from birdwatchers' daytime lists, on which owls, nightjars and rails are rare even
# where they live. So a clear call is also expected where a species is merely uncommon.
CLEAR_CALL = 0.7
UNCOMMON_THRESHOLD = 0.001
# A class that stays under this probability everywhere on Earth counts as uncommon everywhere.
_UNMAPPED_BELOW = 0.01
_UNMAPPED_SCORE = 2 * UNCOMMON_THRESHOLD
# In log-odds. Being common at a place must not turn a faint match into a detection.
MAX_BOOST = 1.0
OUT_OF_RANGE_LOGIT = -4.0
WEEKS = range(1, 49)


class Prior(NamedTuple):
    """Each array has a row for each place and a column for each of the card's species."""

    logits: np.ndarray
    """To add to a recording's logits before ranking its species."""
    range_score: np.ndarray
    """For `is_expected`, on the scale of the range threshold; NaN where no place model has an opinion."""
    boost: np.ndarray
    """Log-odds for `boosted`. Never negative: place sets a detection apart, but cannot drop it."""
    occurrence: np.ndarray
    """The place model's own probability; NaN where it has no opinion."""


def is_expected(
    confidence: np.ndarray | float,
    range_score: np.ndarray,
    range_threshold: float = RANGE_THRESHOLD,
    listed: np.ndarray | bool = False,
) -> np.ndarray:
    """Whether scores suit their place and season. A species that the user has `listed` always does."""
    uncommon_but_clear = (range_score >= UNCOMMON_THRESHOLD) & (np.asarray(confidence) >= CLEAR_CALL)
    return np.isnan(range_score) | (range_score >= range_threshold) | uncommon_but_clear | listed


def check_range_threshold(range_threshold: float) -> None:
    if not 0 <= range_threshold <= 1:
        raise UsageError(f"`range_threshold=` must be from 0 to 1, not {range_threshold:g}")


def boosted(confidence: np.ndarray, boost: np.ndarray) -> np.ndarray:
    confidence = np.asarray(confidence)
    return np.where(boost > 0, sigmoid(log_odds(confidence) + boost), confidence)


def birdnet_week(date: datetime.date) -> int:
    """Four weeks to a month, the last of them from day 22 on."""
    return 4 * (date.month - 1) + min((date.day - 1) // 7, 3) + 1


def _range_probabilities(graph: Graph, member: PlaceMember, place: Metadata) -> np.ndarray:
    weeks = [birdnet_week(place.date)] if place.date else WEEKS
    queries = np.array([[place.latitude, place.longitude, week] for week in weeks])
    return graph.run(queries, member.output)[0].max(axis=0)


def _log_shares(graph: Graph, member: PlaceMember, encoding: Encoding, raw: np.ndarray) -> np.ndarray:
    """The log of each species' probability over an even share; 0 where no field is known."""
    logits = graph.run(encode(raw, encoding), member.output)[0]
    shares = logits - log_sum_exp(logits, 1)[:, None] + np.float32(np.log(logits.shape[1]))
    shares[np.isnan(raw[:, columns_of(encoding)]).all(axis=1)] = 0
    return shares


@lru_cache(maxsize=4)
def _unmapped(graph: Graph, output: str) -> np.ndarray:
    """Which classes a range model has no data on, such as frogs and some island birds."""
    whole_year = -1
    highest = []
    for latitude in range(-56, 76, 5):
        queries = np.array([[latitude, longitude, whole_year] for longitude in range(-180, 180, 5)])
        highest.append(graph.run(queries, output)[0].max(axis=0))
    return np.max(highest, axis=0) < _UNMAPPED_BELOW


def prior(card: Card, graph: Callable[[str], Graph], places: Sequence[Metadata]) -> Prior:
    raw = raw_values(places)
    located = ~np.isnan(raw[:, COLUMNS["location"]]).any(axis=1)
    classes = len(card.species)
    logits = np.zeros((len(places), classes), np.float32)
    occurrence, range_score = np.full((2, *logits.shape), np.nan, np.float32)
    for member in card.place:
        opinion = np.full_like(logits, np.nan)
        if member.encoding:
            shares = _log_shares(graph(member.graph), member, member.encoding, raw)
            logits += member.weight * spread(member, shares, classes, 0)
            if "location" in member.encoding.fields:
                opinion[located] = spread(member, np.exp(shares[located]), classes, np.nan)
            occurrence = np.fmax(occurrence, opinion / shares.shape[1])
        elif located.any():
            for row in np.flatnonzero(located).tolist():
                probabilities = _range_probabilities(graph(member.graph), member, places[row])
                opinion[row] = spread(member, probabilities, classes, np.nan)
            logits += np.float32(member.weight * OUT_OF_RANGE_LOGIT) * (opinion < member.threshold)
            occurrence = np.fmax(occurrence, opinion)
            unmapped = spread(member, _unmapped(graph(member.graph), member.output), classes, False)
            opinion[:, unmapped] = np.maximum(opinion[:, unmapped], _UNMAPPED_SCORE)
        # A species is unexpected only if every member with an opinion says so.
        range_score = np.fmax(range_score, opinion * np.float32(RANGE_THRESHOLD / member.threshold))
    wildlife = np.array([species.kind == "wildlife" for species in card.species])
    range_score[:, ~wildlife] = np.nan
    logits *= wildlife
    boost = np.clip(logits, 0, MAX_BOOST) * (is_expected(0, range_score) & located[:, None])
    return Prior(logits, range_score, boost, occurrence)
