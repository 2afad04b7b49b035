"""Metadata as the input of a network (Schlüter 2018, section 3.1), for training and prediction alike."""

from collections.abc import Iterable

import numpy as np

from birdid.models.card import Encoding
from birdid.tables.time_and_place import Metadata

DAY, MINUTE, LATITUDE, LONGITUDE, ELEVATION = range(5)
COLUMNS = {"date": [DAY], "time": [MINUTE], "location": [LATITUDE, LONGITUDE], "elevation": [ELEVATION]}
_PERIODS = {DAY: 365, MINUTE: 1440}
_DIRECTIONS = np.pi * np.arange(4) / 4


def raw_values(metadata: Iterable[Metadata]) -> np.ndarray:
    """Day of a year without leap days, minute, latitude, longitude and elevation; NaN where missing."""
    rows = [
        (
            None if m.date is None else m.date.replace(2001, day=1).timetuple().tm_yday + m.date.day - 1,
            None if m.time is None else m.time.hour * 60 + m.time.minute + m.time.second / 60,
            m.latitude,
            m.longitude,
            m.elevation,
        )
        for m in metadata
    ]
    return np.array(rows, np.float32).reshape(-1, 5)


def columns_of(encoding: Encoding) -> list[int]:
    return sorted(column for field in encoding.fields for column in COLUMNS[field])


def _waves(raw: np.ndarray, field: str, periods: tuple[float, ...]) -> list[np.ndarray]:
    """Waves let a small network draw sharp ranges. Over position they run in four directions."""
    values = raw[:, COLUMNS[field]].astype(np.float64)
    if field == "location":
        values = values @ [np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)]
    return [wave(2 * np.pi * values / period) for period in periods for wave in (np.sin, np.cos)]


def encode(raw: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Presence flags, phase-shifted sinusoids of date and time, the standardised others, and waves."""
    columns = columns_of(encoding)
    phases = np.pi * np.arange(encoding.phases) / encoding.phases
    features = [~np.isnan(raw[:, columns])]
    for column in columns:
        values = raw[:, [column]]
        if column in _PERIODS:
            features.append(np.sqrt(2) * np.sin(2 * np.pi * values / _PERIODS[column] + phases))
        else:
            index = column - LATITUDE
            features.append((values - encoding.mean[index]) / encoding.deviation[index])
    for field, periods in encoding.periods.items():
        features += _waves(raw, field, periods)
    return np.nan_to_num(np.concatenate(features, axis=1, dtype=np.float32))
