"""What date and place say about each species."""

import datetime
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from birdid.models.card import Card, Encoding, PlaceMember
from birdid.models.encoding import COLUMNS, columns_of, encode, raw_values
from birdid.models.graph import Graph
from birdid.models.logits import log_odds, log_sum_exp, sigmoid, spread
from birdid.tables.time_and_place import Metadata

# In log-odds. Being common at a place must not turn a faint match into a detection.
MAX_BOOST = 1.0
OUT_OF_RANGE_LOGIT = -4.0
WEEKS = range(1, 49)


class Prior(NamedTuple):
    """Each array has a row for each place and a column for each of the card's species."""

    logits: np.ndarray
    """To add to a recording's logits before ranking its species."""
    expected: np.ndarray
    boost: np.ndarray
    """Log-odds for `boosted`. Never negative: place sets a detection apart, but cannot drop it."""
    occurrence: np.ndarray
    """The place model's own probability; NaN where it has no opinion."""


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


def prior(card: Card, graph: Callable[[str], Graph], places: Sequence[Metadata]) -> Prior:
    raw = raw_values(places)
    located = ~np.isnan(raw[:, COLUMNS["location"]]).any(axis=1)
    classes = len(card.species)
    logits = np.zeros((len(places), classes), np.float32)
    occurrence = np.full_like(logits, np.nan)
    favoured = np.zeros_like(logits, bool)
    for member in card.place:
        opinion = np.full_like(logits, np.nan)
        if member.encoding:
            shares = _log_shares(graph(member.graph), member, member.encoding, raw)
            logits += member.weight * spread(member, shares, classes, 0)
            threshold = member.threshold / shares.shape[1]
            if "location" in member.encoding.fields:
                opinion[located] = spread(member, np.exp(shares[located]) / shares.shape[1], classes, np.nan)
        else:
            threshold = member.threshold
            for row in np.flatnonzero(located).tolist():
                probabilities = _range_probabilities(graph(member.graph), member, places[row])
                opinion[row] = spread(member, probabilities, classes, np.nan)
            logits += np.float32(member.weight * OUT_OF_RANGE_LOGIT) * (opinion < threshold)
        favoured |= opinion >= threshold
        occurrence = np.fmax(occurrence, opinion)
    # A species is unexpected only if every member with an opinion says so.
    wildlife = np.array([species.kind == "wildlife" for species in card.species])
    expected = favoured | np.isnan(occurrence) | ~wildlife
    logits *= wildlife
    boost = np.clip(logits, 0, MAX_BOOST) * (expected & located[:, None])
    return Prior(logits, expected, boost, occurrence)
