"""The page in real browsers and on paper, with names full of markup and accents."""

import io
from xml.etree import ElementTree

import pytest

from birdid.taxonomy.names import identify
from birdid.taxonomy.species import Species
from tests import tones
from tests.report.conftest import MARKUP, TIT

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

CUT_OFF = """[...document.querySelectorAll('nav *, table:not(.matrix) td, .badge, svg, h1, h2')]
    .filter(one => !one.closest('.clips') && one.getBoundingClientRect().right > innerWidth)
    .map(one => one.outerHTML.slice(0, 80))"""


@pytest.fixture
def address(marked_up, report):
    marked_up.judge("right", "wrong")
    report(marked_up, "--title", MARKUP, "--figures", marked_up.out)
    return (marked_up.folder / "report.html").as_uri()


def test_the_report_works_offline_by_keyboard(address, tab):
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto(address)
    names = tab.locator("#species tbody tr:visible .common")
    expect(tab.locator("h1")).to_have_text(MARKUP)
    expect(names).to_have_text([TIT.common_name, "Eurasian Blackbird"])

    tab.locator("#species th button").first.press("Enter")
    expect(names).to_have_text(["Eurasian Blackbird", TIT.common_name])
    tab.locator("#find").press_sequentially("MESAN")
    expect(names).to_have_text([TIT.common_name])
    tab.locator("#species tbody a:visible").press("Enter")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(tab.locator(":target .clip.playing")).to_have_count(1)
    assert tab.locator(".clip audio").first.evaluate("audio => audio.duration") == pytest.approx(3, abs=0.2)
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [480] * 5
    assert [url for url in asked if not url.startswith("data:")] == [address]


def test_search_takes_part_of_any_name_in_any_spelling(survey_of, report, tab, monkeypatch):
    birds = [tones.BLACKBIRD, identify("Ardea cinerea"), identify("Accipiter gentilis")]
    for bird in birds[1:]:
        monkeypatch.setitem(tones.HERTZ, bird, 2500)
    survey = survey_of(*birds)
    survey.add("a.wav", [(0, bird, 0.9) for bird in birds])
    report(survey, "--clips", "0")
    tab.goto((survey.folder / "report.html").as_uri())
    typed = {
        "Blackbird": ["black-bird", "common blackb", "eurbla", "MERULA", "Turdus merula_Eurasian Blackbird"],
        "Heron": ["grey her", "Gray Heron", "gre", "héron"],
        "Goshawk": ["accipiter", "astur gent"],
    }
    for name, texts in typed.items():
        for text in texts:
            tab.fill("#find", text)
            assert [name in row for row in tab.locator("#sites tbody tr:visible").all_inner_texts()] == [
                True
            ], text
    tab.fill("#find", "dodo")
    expect(tab.get_by_role("status")).to_have_text("No species in this report matches “dodo”.")
    tab.fill("#find", "")
    expect(tab.locator("#sites tbody tr:visible")).to_have_count(3)


def test_a_chart_is_saved_as_the_folder_has_it_also_from_a_dark_phone(address, marked_up, tab):
    tab.emulate_media(color_scheme="dark")
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(address)
    for kind, read in (
        ("SVG", lambda path: ElementTree.canonicalize(from_file=path)),
        ("CSV", lambda path: path.read_bytes()),
    ):
        with tab.expect_download() as saved:
            tab.get_by_label(f"Save as {kind}: Sound from each recorder").click()
        assert read(saved.value.path()) == read(marked_up.out / saved.value.suggested_filename)


@pytest.mark.parametrize(("width", "theme"), [(1200, "light"), (390, "dark"), (320, "light")])
def test_it_is_accessible_and_nothing_is_cut_off(address, tab, width, theme):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    tab.emulate_media(color_scheme=theme)
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto(address)
    tab.add_style_tag(content=".account { content-visibility: visible }")
    tab.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    found = axe.run(tab)
    assert not found.violations_count, found.generate_report()
    assert tab.evaluate(CUT_OFF) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    red = tab.evaluate("getComputedStyle(document.querySelector('svg rect')).fill.match(/\\d+/)[0]")
    assert (int(red) < 50) == (theme == "dark")


def test_paper_has_every_site_heading_and_row_whatever_is_closed_or_filtered(
    survey_of, report, tab, monkeypatch
):
    pypdf = pytest.importorskip("pypdf")
    birds = [Species(f"Avis ficta{number}", f"Bird{number:03}") for number in range(90)]
    for bird in birds:
        monkeypatch.setitem(tones.HERTZ, bird, 2500)
    survey, sites = survey_of(*birds), [f"Meadow{number:02}" for number in range(20)]
    for site in sites:
        survey.add(
            f"{site}.wav", [(0, bird, 0.9) for bird in birds[: 90 if site == sites[-1] else 1]], site=site
        )
        survey.add(f"{site}-broken.wav", status="failed", reason="not audio", site=site)
    report(survey, "--clips", "0")
    tab.goto((survey.folder / "report.html").as_uri())
    tab.fill("#find", "Bird001")
    pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(tab.pdf(format="A4"))).pages]
    text = "\n".join(pages)
    compared = text[text.index("The sites compared") : text.index("All species")]
    assert all(site in compared and f"Species at {site}" in text for site in sites)
    assert all(f"{site}-broken.wav" in text for site in sites)
    assert text.count("Bird089") == 4  # Its site's list, the comparison, all species, and its account.
    assert text.count(f"Species at {sites[-1]}") > 1
    assert sum("Threshold" in page for page in pages) > 1


def test_it_works_in_firefox(address, firefox):
    firefox.get(address)
    firefox.find_element("id", "find").send_keys("blackb")
    rows = firefox.find_elements("css selector", "#species tbody .common")
    assert [row.text for row in rows if row.is_displayed()] == ["Eurasian Blackbird"]
    assert firefox.find_element("css selector", ".chart svg").size["height"] > 100
    assert firefox.execute_script("return window.hacked") is None
