"""A newcomer can find anything by its name alone."""

import re
from collections import Counter
from pathlib import Path

MODULES = [path for path in (Path(__file__).parents[1] / "birdid").rglob("*.py") if path.stem != "__init__"]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_modules_share_a_name():
    assert len(MODULES) > 100
    assert repeated(path.stem for path in MODULES) == []


def test_no_two_public_classes_share_a_name():
    source = "\n".join(path.read_text("utf-8") for path in MODULES)
    assert repeated(re.findall(r"^class ([A-Z]\w*)", source, re.MULTILINE)) == []
