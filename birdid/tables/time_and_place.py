"""When and where a sound was recorded."""

import datetime
from typing import NamedTuple


class Metadata(NamedTuple):
    """Any field may be missing. Date and time are those of the local clock."""

    date: datetime.date | None = None
    time: datetime.time | None = None
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
