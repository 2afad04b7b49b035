"""The workspace in Firefox: every kind of view, and what browsers do differently, such as keys and drags."""

import time

import pytest

from birdid.taxonomy.species import Species
from tests.tones import BLACKBIRD, GREAT_TIT
from tests.web.conftest import WREN, said

webdriver = pytest.importorskip("selenium.webdriver")


def test_confirming_labelling_and_undoing(birds, serve, firefox):
    from selenium.webdriver.support.wait import WebDriverWait

    def see(selector, text=""):
        script = "return document.querySelector(arguments[0])?.textContent.includes(arguments[1])"
        WebDriverWait(firefox, 60, 0.1).until(
            lambda _: firefox.execute_script(script, selector, text), selector
        )

    def keys(text, then, shows=""):
        webdriver.ActionChains(firefox).send_keys(text).perform()
        see(then, shows)

    def listen(name):
        see(".clip-panel[aria-busy=false] .common", name)
        time.sleep(0.35)

    enter, down = webdriver.Keys.ENTER, webdriver.Keys.DOWN
    firefox.get(serve(birds.folder)[1])
    see(".tile.unchecked b", "5")
    keys(enter, "h1", "Confirm")
    listen(BLACKBIRD.name)
    pixels = "document.querySelector('canvas').getContext('2d').getImageData(0, 0, 1200, 257).data"
    assert firefox.execute_script(f"return new Set({pixels}).size") > 10
    keys("y", "#message", "Saved")
    listen(GREAT_TIT.name)
    keys("o", "[role=option]")
    keys("wren", "[aria-selected=true]", WREN.name)
    keys(enter, "#message", "it was")
    listen(BLACKBIRD.name)
    keys("n", "#message", "wrong")
    keys("z", "#message", "Undone")

    listen(BLACKBIRD.name)
    keys("b", ".browsing canvas:not([hidden])")
    sheet = firefox.find_element("css selector", ".sheet")
    webdriver.ActionChains(firefox).click_and_hold(sheet).move_by_offset(90, 60).release().perform()
    keys("l", "[role=option]")
    keys("Pond frog", "dialog", "No species matches")
    keys(down + enter, "dialog", "Call type")
    keys(enter, ".label-box", "Pond frog")
    for key, title in zip("3478", ("Sample for thresholds", "Recordings", "History", "Team"), strict=True):
        keys(key, "main:not([inert]) h1", title)
    assert said(birds.folder) == [(BLACKBIRD, "right"), (GREAT_TIT, WREN), (Species("Pond frog"), "right")]
    assert firefox.execute_script("return [window.hacked, failure.textContent]") == [None, ""]
