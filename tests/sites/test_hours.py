import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.sites.context import RecordingContext
from birdid.sites.hours import WHOLE_NIGHT, Hours, parse_hours

AMSTERDAM = {"zone": "Europe/Amsterdam", "latitude": 52.37, "longitude": 4.9}
REYKJAVIK = {"zone": "Atlantic/Reykjavik", "latitude": 64.15, "longitude": -21.94}
SVALBARD = {"zone": "Arctic/Longyearbyen", "latitude": 78.2, "longitude": 15.6}


def recording(start, **place):
    start = datetime.datetime.fromisoformat(start)
    return RecordingContext(start=start, date=start.date(), **place)


@pytest.mark.parametrize(
    ("text", "place", "hours"),
    [
        ("20:00-04:00", AMSTERDAM, [8, 16]),
        ("8pm to 4am", AMSTERDAM, [8, 16]),
        ("20-24", AMSTERDAM, [8, 12]),
        ("Sunset .. sunrise", AMSTERDAM, [10.1, 17.3]),
        ("sunset-04:00", AMSTERDAM, [10.1, 16]),
        ("sunrise-30min-sunrise+1h30m", AMSTERDAM, [16.8, 18.8]),
        ("06:00..sunrise", AMSTERDAM, []),
        ("sunset..sunrise", REYKJAVIK, [14.05, 16.9]),  # The sun sets after midnight.
        ("sunset..sunrise", SVALBARD, []),
    ],
)
def test_windows_from_one_midsummer_noon_to_the_next(text, place, hours):
    spans = parse_hours(text).spans(recording("2024-06-21T12:00+02:00", **place), 86_400)
    assert [edge / 3600 for span in spans for edge in span[:2]] == pytest.approx(hours, abs=0.1)


@pytest.mark.parametrize(
    "text", ["", "dawn", "sunrise", "sunrise-1", "sunset-1h", "sunset-1h30", "4-25", "sunset+13h..4"]
)
def test_what_is_no_window_is_refused(text):
    with pytest.raises(ValueError, match=r"is not|at most"):
        parse_hours(text)


@given(st.integers(0, 23), st.integers(1, 23), st.integers(0, 200_000), st.integers(1, 300_000))
def test_a_window_and_its_opposite_share_a_recording_while_the_clocks_change(
    hour, length, delay_s, duration_s
):
    start = datetime.datetime.fromisoformat("2024-10-24T12:00+02:00") + datetime.timedelta(seconds=delay_s)
    context, window = recording(start.isoformat(), **AMSTERDAM), parse_hours(f"{hour}-{(hour + length) % 24}")
    for windows in ([window, Hours(window.end, window.start)], [WHOLE_NIGHT]):
        spans = sorted(span for one in windows for span in one.spans(context, duration_s))
        assert [0, *(span.end_s for span in spans)] == [*(span.start_s for span in spans), duration_s]
