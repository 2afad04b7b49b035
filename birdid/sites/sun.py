"""Sunrise and sunset on the clock that the recordings' times are given in."""

import datetime
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from astral import Observer, sun

from birdid.sites.context import RecordingContext
from birdid.sites.zones import zone_at, zone_named


class Daylight(NamedTuple):
    """Each is None without a position, and in polar day or night."""

    sunrise: datetime.datetime | None = None
    sunset: datetime.datetime | None = None


class Sun(NamedTuple):
    rises: set[tuple[int, float]]
    """Days as ordinals, each with the hour at one of the places that were recorded then."""
    sets: set[tuple[int, float]]
    assumed_zones: list[str]
    """Found from the position, for recordings that were stored without a zone."""


def daylight(context: RecordingContext, day: datetime.date, decimals: int = 1) -> Daylight:
    """On a local day, at the recording's rounded position. A tenth of a degree moves it by under a minute."""
    latitude, longitude = context.latitude, context.longitude
    if latitude is None or longitude is None:
        return Daylight()
    zone = _own_zone(context) or zone_named(zone_at(latitude, longitude))
    return _daylight(round(latitude, decimals), round(longitude, decimals), zone, day)


def _own_zone(context: RecordingContext) -> datetime.tzinfo | None:
    return zone_named(context.zone) or (context.start.tzinfo if context.start else None)


@lru_cache(maxsize=1 << 16)
def _daylight(latitude: float, longitude: float, zone: datetime.tzinfo, day: datetime.date) -> Daylight:
    moments: dict[str, datetime.datetime] = {}
    for name, event in {"sunrise": sun.sunrise, "sunset": sun.sunset}.items():
        with suppress(ValueError):
            moments[name] = event(Observer(latitude, longitude), day, zone)
    return Daylight(**moments)


def sun_times(recordings: Iterable[tuple[RecordingContext, float]], decimals: int = 1) -> Sun:
    """For all the days of the recordings, each given with its length in seconds."""
    rises, sets, assumed = set[tuple[int, float]](), set[tuple[int, float]](), set()
    for context, duration_s in recordings:
        if context.start is None or context.latitude is None or context.longitude is None:
            continue
        if _own_zone(context) is None:
            assumed.add(zone_at(context.latitude, context.longitude))
        last = context.date_at(duration_s) or context.start
        for day in range(context.start.toordinal(), last.toordinal() + 1):
            moments = daylight(context, datetime.date.fromordinal(day), decimals)
            for moment, found in zip(moments, (rises, sets), strict=True):
                if moment:
                    found.add((day, moment.hour + moment.minute / 60))
    return Sun(rises, sets, sorted(assumed))
