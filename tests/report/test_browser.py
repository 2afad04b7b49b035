"""The pages in headless Chromium, by keyboard, with names full of markup and accents."""

import pytest

from birdid.store.reader import open_results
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


def test_reviewing_by_keyboard(marked_up, serve, tab):
    process, url = serve(marked_up.folder)
    clip, message = tab.locator("#stage .clip"), tab.locator("#message")

    def press(key, checked):
        tab.keyboard.press(key)
        expect(tab.locator(".standing")).to_contain_text(checked)

    # The tits are the clips from 2 on: while the first is on show, the second is fetched.
    with tab.expect_response("**/clips/3.wav"), tab.expect_response("**/clips/3.webp"):
        tab.goto(url)
        expect(tab.locator("h1 .common")).to_have_text(TIT.common_name)
    first = clip.get_attribute("data-number")
    press("n", "1 of 4 checked: 0 right, 1 wrong")
    press("z", "0 of 4 checked")
    expect(clip).to_have_attribute("data-number", first)
    press("Y", "1 of 4 checked: 1 right")
    expect(tab.locator(".playing")).to_have_count(1)
    tab.keyboard.press("Space")
    expect(tab.locator(".playing")).to_have_count(0)
    press("u", "2 of 4 checked")

    tab.keyboard.press("o")
    tab.keyboard.type("Turdus merul\n")
    expect(tab.locator("#problem")).to_contain_text("did you mean Turdus merula")
    tab.keyboard.type("a")
    press("Enter", "3 of 4 checked")
    expect(message).to_contain_text("it was Eurasian Blackbird")
    press("j", "0 of 2 checked")
    press("n", "1 of 2 checked")
    assert fits_a_phone(tab)
    with open_results(marked_up.folder) as results:
        assert [one.answer for one in results.verdicts()] == ["right", "unsure", "other", "wrong"]

    process.kill()
    process.wait()
    press("y", "1 of 2 checked")
    expect(message).to_contain_text("Not saved")
