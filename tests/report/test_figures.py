from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.report.charts import Drawing
from birdid.report.figures import in_parts
from tests.report.conftest import MARKUP
from tests.tones import BLACKBIRD, GREAT_TIT

SVG = "{http://www.w3.org/2000/svg}"


def texts(path):
    return [text.text for text in ElementTree.parse(path).iter(f"{SVG}text")]


@pytest.fixture
def spring(survey):
    """An hour on 1, 2 and 4 May. The files' names are not in order of time."""
    survey.add("c.wav", [(900, BLACKBIRD, 0.9), (903, BLACKBIRD, 0.9)], 3600, "2026-05-01T05:00", site="Wood")
    survey.add("b.wav", [(1800, GREAT_TIT, 0.9)], 3600, "2026-05-02T06:00", site="Wood")
    survey.add("a.wav", [(0, BLACKBIRD, 0.9), (9, GREAT_TIT, 0.9)], 3600, "2026-05-04T05:00", site="Wood")
    survey.add("d.wav", [(60, GREAT_TIT, 0.9)], 1800, "2026-05-04T05:00", site="Yard")
    survey.judge("right")
    return survey


def test_the_numbers_of_the_figures(spring, report):
    report(spring, "--clips", "0", "--figures", spring.out)
    assert spring.rows(
        "accumulation-wood.csv", "hours_of_sound", "date", "species", "confirmed_or_probable"
    ) == [
        ("0.25", "2026-05-01", "1", "1"),
        ("1.5", "2026-05-02", "2", "1"),
        ("3.0", "", "2", "1"),
    ]
    assert spring.rows("accumulation-yard.csv", "hours_of_sound", "species") == [
        ("0.0167", "1"),
        ("0.5", "1"),
    ]
    assert spring.rows("seasons.csv", "scientific_name", "status", "first", "last", "days_detected") == [
        ("Turdus merula", "confirmed", "2026-05-01", "2026-05-04", "2"),
        ("Parus major", "unchecked", "2026-05-02", "2026-05-04", "2"),
    ]
    assert spring.rows("activity-turdus-merula-by-date.csv", "date", "detections", "detections_per_hour") == [
        ("2026-05-01", "2", "2.0"),
        ("2026-05-02", "0", "0.0"),
        ("2026-05-03", "", ""),
        ("2026-05-04", "1", "0.667"),
    ]
    assert spring.rows("activity-by-hour.csv", "hour", "hours_of_sound", "detections")[4:7] == [
        ("4", "0.0", ""),
        ("5", "2.5", "5"),
        ("6", "1.0", "1"),
    ]


def test_every_chart_of_the_page_is_written_with_axes_units_and_a_legend(spring, report):
    html = report(spring, "--clips", "0", "--figures", spring.out)
    charts = sorted(spring.out.glob("*.svg"))
    assert len(charts) == html.count('<figure class="chart">') == 11
    for path in charts:
        assert path.read_text("utf-8") in html
        assert path.with_suffix(".csv").is_file()
        assert ElementTree.parse(path).find(f"{SVG}rect").get("fill") == "#ffffff"
    assert {"Detections per", "hour of sound", "Date in 2026", "detections", "not recorded"} <= {
        *texts(spring.out / "activity-parus-major-by-date.svg")
    }
    assert {"Hours of sound", "Number of species", "all detected"} <= {*texts(charts[0])}


def test_outdated_figures_go_unless_somebody_edited_them(spring, report):
    report(spring, "--clips", "0", "--figures", spring.out)
    (spring.out / "activity-parus-major-by-hour.svg").write_text("edited")
    spring.judge(None, "wrong", "wrong", None, None, "wrong")
    report(spring, "--clips", "0", "--figures", spring.out)
    assert spring.written("*parus*") == ["activity-parus-major-by-hour.svg"]


def test_an_edited_figure_is_not_overwritten(spring, report, cli):
    report(spring, "--clips", "0", "--figures", spring.out)
    edited = spring.out / "activity-parus-major-by-hour.svg"
    edited.write_text("edited")
    again = cli("report", spring.folder, "--clips", "0", "--figures", spring.out)
    assert (again.code, edited.read_text()) == (1, "edited")
    assert edited.name in again.err


def test_users_text_stays_text(marked_up, report):
    marked_up.add("c.wav", [(0, BLACKBIRD, 0.9)], site="=1-1")
    report(marked_up, "--clips", "0", "--figures", marked_up.out)
    assert {"'=1+1", "'=1-1", f"Süd {MARKUP}"} == {
        site for (site,) in marked_up.rows("species-by-site.csv", "site")
    }
    assert marked_up.written("accumulation-1*.svg") == ["accumulation-1-1.svg", "accumulation-1-1_2.svg"]
    assert f"Süd {MARKUP}"[:12] in "".join(texts(marked_up.out / "recorders.svg"))


def test_the_figures_need_a_folder(survey, cli):
    assert cli("report", survey.folder, "--figures", survey.folder / "scores.sqlite").code == 2


@given(st.text(st.characters(exclude_categories=["Cs"]) | st.just("\udce9")))
def test_any_title_gives_valid_xml(title):
    assert ElementTree.fromstring(Drawing(title, 300).svg().encode()).tag == f"{SVG}svg"


@given(st.integers(0, 200), st.integers(1, 50))
def test_parts_hold_everything_in_as_few_as_fit(length, most):
    parts = in_parts(range(length), most)
    assert [item for part in parts for item in part] == list(range(length))
    assert len(parts) == -(-length // most)
    assert all(len(part) <= most for part in parts)
