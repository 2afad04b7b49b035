"""Options as people type them, on the command line or in Python. A mistake is wrong usage."""

from collections.abc import Callable
from typing import TypeVar

from birdid.errors import UsageError
from birdid.tables import values
from birdid.tables.time_and_place import Metadata

Value = TypeVar("Value")


def parse_option(option: str, value: object, parser: Callable[[str], Value]) -> Value | None:
    """`value` through a parser of `values`, or None if the option was not given."""
    try:
        return None if value is None else parser(str(value))
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def typed_metadata(
    lat: object = None, lon: object = None, date: object = None, time: object = None, elevation: object = None
) -> Metadata:
    """From the options of these names, each as text or as the value itself."""
    if (lat is None) != (lon is None):
        given, missing = ("--lon", "--lat") if lat is None else ("--lat", "--lon")
        raise UsageError(f"{given} needs {missing}: a position has both a latitude and a longitude")
    # As text, three decimals would be read as thousands.
    elevation = round(elevation) if isinstance(elevation, float) else elevation
    return Metadata(
        parse_option("--date", date, values.parse_date),
        parse_option("--time", time, values.parse_time),
        parse_option("--lat", lat, values.parse_latitude),
        parse_option("--lon", lon, values.parse_longitude),
        parse_option("--elevation", elevation, values.parse_elevation),
    )
