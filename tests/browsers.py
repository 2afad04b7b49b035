"""Real browsers for the tests of pages. Each is shared by a module's tests, and skips where it is absent."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def tab(browser):
    """A test fails if a script on its page does, or if a name was run as code."""
    tab, errors = browser.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    assert (errors, tab.evaluate("window.hacked")) == ([], None)
    tab.close()


@pytest.fixture(scope="module")
def firefox():
    """A selenium driver. Both programs are named, so selenium downloads neither."""
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("firefox or geckodriver is not on the PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as opened:
        opened.set_window_size(1366, 768)
        yield opened
