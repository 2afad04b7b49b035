"""The workspace in Chromium, mostly by keyboard, with names full of markup."""

import re

import pytest

from birdid.evidence.rule import open_evidence
from birdid.taxonomy.species import Species
from tests.tones import BLACKBIRD, GREAT_TIT, tone
from tests.web.conftest import SOUTH, WREN, said

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

LISTEN_MS = 350


def on_clip(tab, name, at=""):
    """Waits until that clip is on show, and has been for long enough to be judged."""
    expect(tab.locator(".clip-heading .common")).to_have_text(name)
    expect(tab.locator(".where")).to_contain_text(at)
    expect(tab.locator(".clip-panel")).to_have_attribute("aria-busy", "false")
    tab.wait_for_timeout(LISTEN_MS)


def press(tab, key, message):
    tab.keyboard.press(key)
    expect(tab.locator("#message")).to_contain_text(message)


def open_view(tab, key, title):
    tab.keyboard.press(key)
    expect(tab.locator("main:not([inert]) h1")).to_have_text(title)


def choose(tab, typed, first):
    expect(tab.get_by_role("combobox", name="Part of any name")).to_be_focused()
    tab.keyboard.type(typed)
    expect(tab.locator("[role=option][aria-selected=true]")).to_contain_text(first)
    tab.keyboard.press("Enter")


def test_a_whole_list_is_made_from_the_keyboard(birds, serve, tab):
    tab.goto(serve(birds.folder)[1])
    expect(tab.locator(".tile.unchecked b")).to_have_text("5")
    open_view(tab, "Enter", "Confirm")
    on_clip(tab, BLACKBIRD.name, "n2.wav")
    expect(tab.locator(".viewer.playing")).to_have_count(1)
    press(tab, "n", "The model's score was 0.90")
    on_clip(tab, BLACKBIRD.name, "n1.wav")
    expect(tab.locator(".candidates")).to_contain_text(WREN.name)
    press(tab, "y", "Eurasian Blackbird: right")
    on_clip(tab, GREAT_TIT.name)
    tab.keyboard.press("o")
    choose(tab, "wren", WREN.name)
    on_clip(tab, BLACKBIRD.name, SOUTH)
    expect(tab.locator(".thumbnail")).to_have_count(1)
    press(tab, "s", "Skipped")
    on_clip(tab, WREN.name)
    tab.reload()
    on_clip(tab, WREN.name)
    press(tab, "u", "unsure")
    on_clip(tab, "Northern Cardinal")
    tab.keyboard.press("x")
    press(tab, "Enter", "rejected at North")
    on_clip(tab, BLACKBIRD.name, SOUTH)
    press(tab, "y", "right")
    expect(tab.locator(".empty")).to_contain_text("Nothing is left")
    open_view(tab, "Enter", "Species by site")
    expect(tab.locator(".tile b")).to_have_text(["3", "0", "1", "2"])
    for key in ("ArrowDown", "ArrowRight"):
        tab.keyboard.press(key)
    open_view(tab, "Enter", re.compile("Eurasian Blackbird"))
    assert said(birds.folder)[:3] == [(BLACKBIRD, "wrong"), (BLACKBIRD, "right"), (GREAT_TIT, WREN)]


def test_a_double_click_or_a_bouncing_key_is_one_verdict(birds, serve, tab):
    tab.goto(serve(birds.folder)[1] + "#/confirm")
    on_clip(tab, BLACKBIRD.name)
    tab.get_by_role("button", name="Right").hover()
    for count in (1, 2):  # As slow as a double click can be: the next clip is there for the second.
        tab.mouse.down(click_count=count)
        tab.mouse.up(click_count=count)
        on_clip(tab, GREAT_TIT.name)
    tab.evaluate("""() => {
        const key = {key: "y", bubbles: true};
        const press = () => document.body.dispatchEvent(new KeyboardEvent("keydown", key));
        const shown = new MutationObserver(() => { shown.disconnect(); press(); });
        shown.observe(document.querySelector(".clip-heading"), {childList: true});
        press();
        press();
    }""")
    on_clip(tab, BLACKBIRD.name, SOUTH)
    assert said(birds.folder) == [(BLACKBIRD, "right"), (GREAT_TIT, "right")]


def test_each_tab_undoes_and_redoes_its_own_and_the_history_changes_any(birds, serve, browser, tab):
    _, url = serve(birds.folder)
    tab.goto(url + "#/confirm")
    on_clip(tab, BLACKBIRD.name)
    press(tab, "y", "Saved")
    with browser.new_page() as other:
        other.goto(url + "#/confirm")
        on_clip(other, GREAT_TIT.name)
        press(other, "n", "Saved")
    press(tab, "z", "Undone")
    on_clip(tab, BLACKBIRD.name, "n2.wav")
    tab.keyboard.press("z")
    expect(tab.locator("#failure")).to_contain_text("nothing to undo")
    assert said(birds.folder) == [(GREAT_TIT, "wrong")]
    press(tab, "Shift+Z", "Redone")

    open_view(tab, "7", "History")
    tab.keyboard.press("j")
    on_clip(tab, BLACKBIRD.name)
    press(tab, "u", "unsure")
    expect(tab.locator(".items .badge")).to_have_text(["wrong", "unsure"])
    press(tab, "Delete", "Withdrawn")
    assert said(birds.folder) == [(GREAT_TIT, "wrong")]


def test_a_slow_or_failed_save_shows_and_the_clip_stays(birds, serve, tab):
    process, url = serve(birds.folder)
    tab.goto(url + "#/confirm")
    on_clip(tab, BLACKBIRD.name)
    held = []
    tab.route("**/api/labels", lambda route: held.append(route), times=1)
    press(tab, "y", "Saving…")
    held[0].continue_()
    on_clip(tab, GREAT_TIT.name)
    process.kill()
    process.wait()
    tab.keyboard.press("y")
    expect(tab.locator("#failure")).to_contain_text("Not saved")
    on_clip(tab, GREAT_TIT.name)


def test_audio_that_comes_back_is_found_without_a_reload(birds, serve, tab):
    audio = birds.root / "audio"
    away = audio.rename(birds.root / "away")
    tab.goto(serve(birds.folder)[1] + "#/confirm")
    expect(tab.locator(".empty")).to_contain_text("Waiting for the audio")
    away.rename(audio)
    on_clip(tab, BLACKBIRD.name)

    audio.rename(away)
    tab.keyboard.press("c")
    expect(tab.locator(".problem")).to_contain_text("not found")
    tab.wait_for_timeout(LISTEN_MS)
    press(tab, "y", "takes no verdict")
    away.rename(audio)
    expect(tab.locator(".viewer canvas")).to_be_visible()


def test_the_filter_is_in_the_address_and_a_search_without_a_match_says_so(birds, serve, tab):
    tab.goto(serve(birds.folder)[1])
    expect(tab.locator(".cell")).to_have_count(5)
    tab.keyboard.press("/")
    tab.keyboard.type("zzz\n")
    expect(tab.locator("dialog")).to_contain_text("No species of this survey matches “zzz”")
    tab.keyboard.press("Control+a")
    choose(tab, "merula", BLACKBIRD.name)
    expect(tab.locator(".cell")).to_have_count(2)
    tab.keyboard.press("q")
    tab.get_by_label("From the time of day").fill("20:00")
    tab.keyboard.press("Enter")
    expect(tab.locator(".cell")).to_have_count(1)
    tab.reload()
    expect(tab.locator(".chip")).to_have_text(["Eurasian Blackbird ×", "After 20:00 ×"])  # noqa: RUF001
    tab.go_back()
    expect(tab.locator(".cell")).to_have_count(2)


def test_a_sample_gives_a_threshold_on_the_page(survey, serve, tab):
    survey.add("a.wav", [(12 * n, BLACKBIRD, 0.3 + n / 80) for n in range(50)], samples=tone(BLACKBIRD, 600))
    survey.judge(*["right"] * 49)
    tab.goto(serve(survey.folder)[1] + "#/sample")
    expect(tab.locator("tbody")).to_contain_text("fitted, not yet in use")
    press(tab, "t", "Saved 1 fitted threshold")
    tab.goto(tab.url + "?species=Turdus+merula")
    on_clip(tab, BLACKBIRD.name)
    press(tab, "n", "Saved")
    expect(tab.locator("aside")).to_contain_text("49 right, 1 wrong")
    expect(tab.locator(".calibration .curve")).to_have_count(1)


def test_from_one_drawn_call_to_a_learned_species_and_back(frogs, serve, tab):
    tab.goto(serve(frogs)[1] + "#/recordings")
    expect(tab.locator("tbody tr")).to_have_count(4)
    tab.keyboard.press("ArrowDown")
    open_view(tab, "Enter", "20260501_220000.wav")
    expect(tab.locator(".viewer canvas")).to_be_visible()
    box = tab.locator(".sheet").bounding_box()
    for seconds, hertz, button in ((3, 5500, tab.mouse.down), (6, 4500, tab.mouse.up)):
        tab.mouse.move(box["x"] + box["width"] * seconds / 24, box["y"] + box["height"] * (1 - hertz / 8000))
        button()
    tab.keyboard.press("l")
    tab.keyboard.type("Pond frog\n")
    expect(tab.locator("dialog")).to_contain_text("No species matches")
    tab.keyboard.press("ArrowDown")
    tab.keyboard.press("Enter")
    expect(tab.get_by_label("Call type")).to_be_focused()
    tab.keyboard.type("chorus\n")
    expect(tab.locator(".label-box.current")).to_have_text("Pond frog, chorus")
    with open_evidence(frogs) as evidence:
        [label] = evidence.labels()
    assert (label.species, label.call_type) == (Species("Pond frog"), "chorus")
    assert (label.start_s, label.end_s, label.low_hz) == pytest.approx((3, 6, 4500), rel=0.02)

    open_view(tab, "f", "Search")
    for count in (1, 2, 3):
        on_clip(tab, "Pond frog")
        assert round(float(tab.locator(".where small").inner_text()[-4:])) % 12 == 3
        tab.keyboard.press("y")
        expect(tab.locator(".standing")).to_contain_text(re.compile(f"[{count}{count + 1}] right"))
    tab.get_by_role("link", name="Teach it").click()
    expect(tab.locator("h1")).to_have_text("Teach")
    on_clip(tab, "Pond frog")
    press(tab, "u", "Saved")
    open_view(tab, "l", "Learn from your labels")
    press(tab, "l", "rescored the survey")
    expect(tab.locator("tbody")).to_contain_text("learned, new")
    open_view(tab, "1", "Species by site")
    expect(tab.locator(".cell.confirmed")).to_have_text(re.compile("1[23]"))
    open_view(tab, "6", "Learn from your labels")
    press(tab, "x", "the model's own again")
    expect(tab.locator("tbody")).to_contain_text("not learned yet")


def test_browsing_and_labelling_need_no_mouse(birds, serve, tab):
    tab.goto(serve(birds.folder)[1] + "#/browse?recording=n1.wav")
    expect(tab.locator(".tag")).to_have_text([BLACKBIRD.name, GREAT_TIT.name])
    tab.keyboard.press("j")
    press(tab, "n", "Eurasian Blackbird: wrong")
    expect(tab.locator(".tag.bad")).to_have_count(1)
    for text, key in (("9", "["), ("0:10.5", "]")):
        tab.keyboard.press("t")
        tab.keyboard.type(f"{text}\n")
        expect(tab.locator("dialog")).to_have_count(0)
        tab.keyboard.press(key)
    expect(tab.locator(".chosen")).to_contain_text("0:09.00 to 0:10.50")
    tab.keyboard.press("+")
    expect(tab).to_have_url(re.compile(r"span=6\.00"))
    tab.keyboard.press("ArrowDown")
    expect(tab.get_by_label("Band")).to_have_value("4000")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1366), ("dark", 390)])
def test_every_view_is_accessible_and_fits(frogs, serve, tab, scheme, width):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    with open_evidence(frogs) as evidence:
        first, second, *_ = evidence.detections()
        evidence.reject(GREAT_TIT, "pond")
        for reviewer, verdict, one in (("A", "right", first), ("B", "wrong", first), ("A", "right", second)):
            evidence.label(
                one.file.recording_id,
                one.start_s,
                one.end_s,
                one.species,
                verdict,
                picked="sample",
                reviewer=reviewer,
            )
    recording, url = first.file.recording_id, serve(frogs)[1]
    views = [
        *(
            "overview",
            "confirm?per=day",
            "sample",
            "recordings",
            "search",
            "learn",
            "history",
            "team",
            "nowhere",
        ),
        *(f"{view}?species=Turdus+merula" for view in ("species", "sample", "learn")),
        *(f"browse?recording={recording}", f"search?like=3~6~{recording}", "team?queue=disagreements"),
    ]
    tab.emulate_media(color_scheme=scheme)
    tab.set_viewport_size({"width": width, "height": 700})
    tab.goto(url)
    tab.evaluate(axe.axe_script)
    run_axe = "axe.run({resultTypes: ['violations']}).then(({violations}) => violations)"
    tab.evaluate("document.body.append(document.createElement('input'))")
    assert "label" in [one["id"] for one in tab.evaluate(run_axe)]
    tab.evaluate("document.body.lastChild.remove()")
    faults = {}

    def check(name):
        faults[name] = [(one["id"], one["nodes"][0]["html"]) for one in tab.evaluate(run_axe)]
        if tab.evaluate("document.documentElement.scrollWidth") > width:
            faults[name].append("too wide")

    for view in views:
        tab.locator("main:not([inert]) h1").evaluate("heading => heading.remove()")
        tab.goto(f"{url}#/{view}")
        expect(tab.locator("main:not([inert]) h1")).to_have_count(1)
        assert (tab.title() == "Problem · birdid") == (view == "nowhere"), tab.inner_text("main")
        expect(tab.locator(".clip-panel[aria-busy=true]:visible")).to_have_count(0)
        check(view)
    on_clip(tab, first.species.name)
    for key in "?om":
        tab.keyboard.press(key)
        expect(tab.locator("dialog :is(dd, [role=option], label)").first).to_be_visible()
        check(key)
        tab.keyboard.press("Escape")
    assert {name: found for name, found in faults.items() if found} == {}
