"""When and where a sound was recorded."""

import datetime
from typing import NamedTuple

from birdid.errors import UsageError
from birdid.tables import values


class Metadata(NamedTuple):
    """Any field may be missing. Date and time are those of the local clock."""

    date: datetime.date | None = None
    time: datetime.time | None = None
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None


def typed_metadata(
    lat: object = None, lon: object = None, date: object = None, time: object = None, elevation: object = None
) -> Metadata:
    """From the options of these names, each as text or as the value itself.

    A `datetime` or `pandas.Timestamp` as `date` also gives the time, unless it is midnight.
    """
    if (lat is None) != (lon is None):
        given, missing = ("lon", "lat") if lat is None else ("lat", "lon")
        raise UsageError(f"`{given}=` needs `{missing}=`: a position has both a latitude and a longitude")
    if isinstance(date, datetime.datetime) and values.text_of(date):
        time = date if time is None and date.time() != datetime.time() else time
        date = date.date()
    if ":" in values.text_of(date):
        raise UsageError(f"`date=` takes only a date, not {date}. Give the time of day with `time=`")
    if isinstance(time, datetime.datetime) and values.text_of(time):
        if time.tzinfo is not None:
            raise UsageError(f"Give {time} on the site's clock without a zone, and the zone as `timezone=`")
        time = time.time()
    # As text, three decimals would be read as thousands.
    elevation = round(elevation, 2) if isinstance(elevation, float) else elevation
    return Metadata(
        values.parse_option("`date=`", date, values.parse_date),
        values.parse_option("`time=`", time, values.parse_time),
        values.parse_option("`lat=`", lat, values.parse_latitude),
        values.parse_option("`lon=`", lon, values.parse_longitude),
        values.parse_option("`elevation=`", elevation, values.parse_elevation),
    )
