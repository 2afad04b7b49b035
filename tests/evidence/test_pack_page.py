"""The pack's page in headless Chromium, from its folder and with names full of markup."""

import shutil

import pytest

from birdid.taxonomy.species import HUMAN_SPEECH, Species
from tests import tones
from tests.evidence.conftest import ROBIN

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = '<img src=x onerror="window.hacked=1"></script>'
TIT = Species("Parus #major", f"Mésange {MARKUP}")


@pytest.fixture
def tab():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        page, errors = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert (errors, page.evaluate("window.hacked")) == ([], None)


def test_a_colleague_fills_the_queue_offline(survey_of, monkeypatch, tab, cli, evidence_of):
    monkeypatch.setitem(tones.HERTZ, TIT, 2000)
    survey = survey_of(TIT, HUMAN_SPEECH)
    heard = [(3 * place, TIT, 0.9 - place / 10) for place in range(4)]
    survey.add("=é, 1.wav", heard, samples=tones.tone(TIT, 15), site=MARKUP)
    survey.export("queue", "--per-species", "4")
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto((survey.out / "index.html").as_uri())
    expect(tab.locator("h1")).to_have_text(TIT.common_name)
    tab.wait_for_function("sound.duration === 4 && document.images[0].naturalWidth > 0")

    tab.get_by_label("Your name").fill("Zoë")
    tab.get_by_role("button", name="Right").dblclick()
    expect(tab.locator("#count")).to_have_text("Clip 2 of 4. 1 answered.")
    tab.get_by_label("Comment").fill('=far, "faint"')
    for key in ("Enter", "n", "o"):
        tab.keyboard.press(key)
    tab.keyboard.type("European Robin\n")
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.reload()
    expect(tab.locator("#count")).to_have_text("Clip 4 of 4. 3 answered.")
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save queue.csv").click()
    download.value.save_as(survey.root / "queue.csv")
    tab.set_viewport_size({"width": 320, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320
    assert all(url.startswith(("file:", "data:", "blob:")) for url in asked)

    assert cli("import", survey.folder, survey.root / "queue.csv").code == 0
    assert [(one.reviewer, one.verdict, one.heard, one.comment) for one in evidence_of(survey).labels()] == [
        ("Zoë", "right", TIT, ""),
        ("Zoë", "wrong", None, '=far, "faint"'),
        ("Zoë", "other", ROBIN, ""),
    ]
