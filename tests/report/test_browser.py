"""The pages in headless Chromium, by keyboard, with names full of markup and accents."""

import pytest

from tests.report.conftest import MARKUP, TIT

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


def fits_a_phone(tab):
    tab.set_viewport_size({"width": 360, "height": 740})
    return tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_report_works_offline(marked_up, report, tab):
    report(marked_up, "--title", MARKUP)
    address, asked = (marked_up.folder / "report.html").as_uri(), []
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
    assert fits_a_phone(tab)
