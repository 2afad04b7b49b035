import datetime
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.tables import values

PARSERS = [getattr(values, name) for name in dir(values) if name.startswith("parse_")]
PARSERS.remove(values.parse_option)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "14:20") for text in ("14:20", "14.20", "14h20", "2:20pm", "14:20pm", "1420", "2:20 P.M.")),
        ("11am", "11:00"),
        ("12pm", "12:00"),
        ("12am", "00:00"),
    ],
)
def test_times_of_the_errata(text, expected):
    assert values.parse_time(text) == datetime.time.fromisoformat(expected)


@pytest.mark.parametrize(
    ("text", "metres"),
    {
        "300-400": 400,
        "1.270m": 1270,
        "to 1100 m": 1100,
        "12.5": 12.5,
        "-5": -5,
        "1,200": 1200,
        "500 ft": 152,
    }.items(),
)
def test_elevations_of_the_errata(text, metres):
    assert values.parse_elevation(text) == metres


@pytest.mark.parametrize(
    ("parser", "text"),
    [
        *((values.parse_time, text) for text in ("morning", "PM", "6-7", "25:00")),
        *((values.parse_date, text) for text in ("", "03/04/2024", "2024-02-30", "May 2024")),
        (values.parse_latitude, "95"),
        (values.parse_number, "1,234"),
        (values.parse_seconds, "-1"),
    ],
)
def test_what_is_wrong_or_in_doubt_is_refused(parser, text):
    with pytest.raises(ValueError, match=text or "not a date"):
        parser(text)


@given(
    st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%d-%b-%Y"]),
)
def test_dates_in_any_clear_spelling(date, spelling):
    assert values.parse_date(date.strftime(spelling)) == date


@given(st.integers(0, 89), st.integers(0, 59), st.integers(0, 59))
def test_degrees_minutes_and_seconds(degrees, minutes, seconds):
    expected = degrees + minutes / 60 + seconds / 3600
    assert values.parse_latitude(f"{degrees}°{minutes}'{seconds}\"S") == pytest.approx(-expected)


@given(st.floats(0, 1e6))
def test_seconds_with_either_decimal_mark(seconds):
    text = f"{seconds:.3f}"
    assert values.parse_seconds(text) == values.parse_seconds(text.replace(".", ","), ",") == float(text)


@given(st.text("0123456789.,:-/ hmsapNW°'e%May²", max_size=14) | st.text(max_size=8))
def test_a_parser_fails_only_with_a_value_error(text):
    for parser in PARSERS:
        with suppress(ValueError):
            assert parser(text) is not None
