"""Sunrise and sunset on the clock that the recordings' times are given in."""

import datetime
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import tzfpy
from astral import Observer, sun

from birdid.sites.context import zone_named
from birdid.store.reader import SurveyFile


class Sun(NamedTuple):
    rises: set[tuple[int, float]]
    """Days as ordinals, each with the hour at one of the places that were recorded then."""
    sets: set[tuple[int, float]]
    assumed_zones: list[str]
    """Found from the position, for recorders whose clock has no known zone."""


@cache
def _zone_at(latitude: float, longitude: float) -> str:
    return tzfpy.get_tz(longitude, latitude)


def sun_times(files: list[SurveyFile]) -> Sun:
    occasions, assumed = set(), set()
    for file in files:
        placement = file.placement
        start, latitude, longitude = placement.start, placement.latitude, placement.longitude
        if start is None or latitude is None or longitude is None:
            continue
        zone = zone_named(placement.zone) or start.tzinfo
        if zone is None:
            assumed.add(name := _zone_at(latitude, longitude))
            zone = zone_named(name)
        # A tenth of a degree moves the sun by under a minute.
        place = round(latitude, 1), round(longitude, 1)
        last = placement.date_at(file.duration_s) or start
        if zone is not None:
            occasions |= {(place, zone, day) for day in range(start.toordinal(), last.toordinal() + 1)}
    times = Sun(set(), set(), sorted(filter(None, assumed)))
    for place, zone, day in occasions:
        for event, found in ((sun.sunrise, times.rises), (sun.sunset, times.sets)):
            with suppress(ValueError):  # Polar day or night.
                moment = event(Observer(*place), datetime.date.fromordinal(day), zone)
                found.add((day, moment.hour + moment.minute / 60))
    return times
