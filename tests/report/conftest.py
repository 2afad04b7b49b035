import re
from html import unescape

import pytest

from birdid.taxonomy.species import HUMAN_SPEECH, Species
from tests import tones

MARKUP = '<img src=x onerror="window.hacked=1"></script>{{ 7*7 }}'
TIT = Species("Parus <i>major</i>", f"Mésange {MARKUP}")


def text_of(page):
    """What a reader sees, with a single space between any two pieces."""
    page = re.sub(r"<(style|script|svg)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def section(page, name):
    return text_of(re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0])


@pytest.fixture
def report(cli):
    def write(made, *options, code=0):
        outcome = cli("report", made.folder, *options)
        assert outcome.code == code, outcome.err
        return (made.folder / "report.html").read_text(encoding="utf-8")

    return write


@pytest.fixture
def marked_up(survey_of, monkeypatch):
    """Four tits and two blackbirds, at sites whose names are markup and formulas."""
    monkeypatch.setitem(tones.HERTZ, TIT, 2000)
    made = survey_of(tones.BLACKBIRD, TIT, HUMAN_SPEECH)
    heard = [(0, TIT, 0.9), (3, TIT, 0.7), (6, tones.BLACKBIRD, 0.8)]
    for day, site in ((1, f"Süd {MARKUP}"), (3, "=1+1")):
        start = f"2026-05-0{day}T0{day}:00:00+02:00"
        made.add(f"é & {day}.wav", heard, samples=tones.tone(TIT, 9), start=start, site=site)
    made.add("bad.wav", status="failed", reason=MARKUP, site="=1+1")
    return made
