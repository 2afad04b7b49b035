"""Drawing a chart as SVG that needs nothing else: plain shapes and text, which any editor takes."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from birdid.audio.find import as_unicode

COLOURS = {
    "paper": ("#ffffff", "#182326"),
    "ink": ("#17262b", "#e3eae8"),
    "axis": ("#7d8a8a", "#7d8a8a"),
    "grid": ("#dfe2dc", "#2b393d"),
    "bar": ("#1f7075", "#5bb5b3"),
    "effort": ("#97a5ad", "#66767e"),
    "unknown": ("#e6e3db", "#3b3a38"),
    "dawn": ("#fbe3b0", "#4d3b12"),
    "sunrise": ("#f0a000", "#f2ab38"),
    "sunset": ("#8a4a8f", "#d69adb"),
    "confirmed": ("#17785a", "#5cc79b"),
    "probable": ("#4a90d2", "#6aa6e2"),
    "unchecked": ("#9aa5a5", "#758384"),
    "shade0": ("#fcfefd", "#141d20"),
    "shade1": ("#dbeee9", "#1c383b"),
    "shade2": ("#a9d5cd", "#23585b"),
    "shade3": ("#66b0ab", "#338484"),
    "shade4": ("#277c81", "#5bb5b3"),
    "shade5": ("#12464f", "#b3e8e2"),
}
"""Light and dark. A chart holds the light ones, and the page swaps them in its dark theme."""

SHADES = 5
LINE_HEIGHT = 15

_FONTS = "Arial,Liberation Sans,sans-serif"
_FONT_SIZE = 11
_LETTER_WIDTH = 6.1
_MILLIMETRES = 0.22
"""In a unit of a drawing. It makes text 7 pt, and the widest chart 180 mm, as journals ask."""
_NOT_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


class Tick(NamedTuple):
    percent: float
    """From the left, or from the bottom."""
    label: str


class Axis(NamedTuple):
    title: str
    ticks: Sequence[Tick]


class Key(NamedTuple):
    """An entry of a legend."""

    colour: str
    label: str
    shape: Literal["box", "line"] = "box"


def round_step(span: float, most_steps: int) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on that covers `span` in so many steps."""
    power = 10.0 ** math.floor(math.log10(span / most_steps))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * most_steps >= span)


def ticks_between(low: float, high: float, most_steps: int) -> list[Tick]:
    step = round_step(high - low, most_steps)
    values = np.arange(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1) * step
    return [Tick(round((value - low) / (high - low) * 100, 2), f"{value:,.8g}") for value in values.tolist()]


def round_top(values: np.ndarray, most_steps: int) -> float:
    """Where an axis from zero should end."""
    highest = float(np.nan_to_num(values).max(initial=0)) or 1
    step = round_step(highest, most_steps)
    return math.ceil(highest / step) * step


def runs(flags: np.ndarray) -> Iterator[tuple[int, int]]:
    """The start and length of each stretch of true values."""
    start = 0
    for flag, group in groupby(flags.tolist()):
        length = len(list(group))
        if flag:
            yield start, length
        start += length


def line(across: np.ndarray, down: np.ndarray) -> str:
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))


def text_width(text: str) -> float:
    """An estimate: the reader's fonts are unknown."""
    return sum(_LETTER_WIDTH if letter < "\u2e80" else _FONT_SIZE for letter in text)


def _shortened(text: str, width: float) -> str:
    """Keeps the end, which is what tells one recorder from another."""
    if text_width(text) <= width:
        return text
    half = max(int(len(text) * width / text_width(text)) // 2 - 1, 1)
    return f"{text[:half]}…{text[-half:]}"


def _xml(text: str) -> str:
    return escape(_NOT_XML.sub(" ", as_unicode(text)))


def _box(x: float, y: float, width: float, height: float) -> str:
    return f"M{round(x, 1):g} {round(y, 1):g}h{width:.4g}v{height:.3g}h{-width:.4g}z"


class Drawing:
    """It grows downward: a title, then plots, then a legend."""

    def __init__(self, title: str, width: int) -> None:
        self.title, self.width, self.height = title, width, 0.0
        self._elements: list[str] = []
        for part in textwrap.wrap(title, int(width / _LETTER_WIDTH / 1.2)):
            self.height += LINE_HEIGHT
            self.text(2, self.height - 2, part, ' font-size="12" font-weight="bold"')

    def text(self, x: float, y: float, words: str, attributes: str = "") -> None:
        self._elements.append(f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{_xml(words)}</text>')

    def centred(self, x: float, y: float, words: str) -> None:
        """Further left if it would run off the drawing."""
        self.text(min(x, self.width - text_width(words) / 2), y, words, ' text-anchor="middle"')

    def fill(self, path: str, colour: str, crisp: bool = False) -> None:
        """`crisp` is for cells that touch, which would otherwise show seams."""
        if path:
            edges = ' shape-rendering="crispEdges"' * crisp
            self._elements.append(f'<path fill="{COLOURS[colour][0]}"{edges} d="{path}"/>')

    def stroke(self, path: str, colour: str, width: float = 1, dashed: bool = False) -> None:
        if path:
            style = (
                f'stroke="{COLOURS[colour][0]}" stroke-width="{width:g}"' + ' stroke-dasharray="3"' * dashed
            )
            self._elements.append(f'<path fill="none" {style} d="{path}"/>')

    def legend(self, keys: Sequence[Key], left: float = 2) -> None:
        x = math.inf
        for colour, label, shape in keys:
            width = 17 + text_width(label)
            if x + width > self.width:
                x, self.height = left, self.height + LINE_HEIGHT
            if shape == "line":
                self.stroke(f"M{x:.0f} {self.height - 4:.0f}h13", colour, 2)
            else:
                self.fill(_box(x, self.height - 9, 13, 10), colour)
                if colour == "shade0":
                    self.stroke(_box(x, self.height - 9, 13, 10), "axis", 0.5)
            self.text(x + 17, self.height, label)
            x += width + 8

    def svg(self) -> str:
        width, height = self.width, round(self.height) + 6
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
            f' width="{width * _MILLIMETRES:.1f}mm" height="{height * _MILLIMETRES:.1f}mm" role="img"'
            f' font-family="{_FONTS}" font-size="{_FONT_SIZE}" fill="{COLOURS["ink"][0]}">'
            f"<title>{_xml(self.title)}</title>"
            f'<rect width="{width}" height="{height}" fill="{COLOURS["paper"][0]}"/>'
            f"{''.join(self._elements)}</svg>"
        )


class Plot:
    """An area of a drawing. Marks are placed in the data's units: `across` of them fill its width."""

    def __init__(self, drawing: Drawing, height: float, across: float, left: float = 54) -> None:
        self._drawing, self.left, self.top = drawing, left, drawing.height + 12
        self.width, self.height = drawing.width - left - 16, height
        self.bottom = drawing.height = self.top + height
        self._unit = self.width / across

    def x(self, value: float) -> float:
        return self.left + value * self._unit

    def y(self, share: float) -> float:
        return self.bottom - share * self.height

    def bands(self, spans: Sequence[tuple[float, float]], colour: str) -> None:
        """Each with a start and a length, over the full height."""
        boxes = (_box(self.x(start), self.top, length * self._unit, self.height) for start, length in spans)
        self._drawing.fill("".join(boxes), colour)

    def grid(self, ticks: Sequence[Tick]) -> None:
        lines = (f"M{self.left:g} {self.y(tick.percent / 100):.0f}h{self.width:g}" for tick in ticks[1:])
        self._drawing.stroke("".join(lines), "grid")

    def bars(self, shares: np.ndarray, colour: str) -> None:
        """The smallest still shows."""
        strokes = (
            f"M{self.x(place + 0.5):.1f} {self.bottom:g}v-{max(share * self.height, 0.8):.3g}"
            for place, share in enumerate(shares.tolist())
            if share > 0
        )
        self._drawing.stroke("".join(strokes), colour, round(self._unit * 0.8, 2))

    def steps(self, across: np.ndarray, shares: np.ndarray, colour: str, width: float) -> None:
        """From the origin to the right edge."""
        corners = zip(across.tolist(), shares.tolist(), strict=True)
        path = "".join(f"H{self.x(x):.1f}V{self.y(share):.1f}" for x, share in corners)
        self._drawing.stroke(
            f"M{self.left:g} {self.bottom:g}{path}H{self.left + self.width:g}", colour, width
        )

    def cells(self, flags: np.ndarray, colour: str, thickness: float = 1) -> None:
        """The true cells of a grid that fills the plot, each over a part of its row's height."""
        row_height = self.height / len(flags)
        top = self.top + (1 - thickness) / 2 * row_height
        boxes = (
            _box(self.x(start), top + row * row_height, length * self._unit, thickness * row_height)
            for row, own in enumerate(flags)
            for start, length in runs(own)
        )
        self._drawing.fill("".join(boxes), colour, crisp=True)

    def levels(self, marks: Sequence[tuple[float, float]], colour: str) -> None:
        """A level stroke of one unit for each place and share of the height."""
        strokes = (f"M{self.x(x):.1f} {self.y(share):.1f}h{self._unit:.3g}" for x, share in marks)
        self._drawing.stroke("".join(strokes), colour, 2)

    def uprights(self, places: Sequence[float], colour: str, dashed: bool = False) -> None:
        lines = (f"M{self.x(x):.1f} {self.top:g}v{self.height:g}" for x in places)
        self._drawing.stroke("".join(lines), colour, dashed=dashed)

    def row_names(self, names: Sequence[str]) -> None:
        for row, name in enumerate(names):
            y = self.top + (row + 0.5) * self.height / len(names) + 4
            self._drawing.text(self.left - 6, y, _shortened(name, self.left - 8), ' text-anchor="end"')

    def axes(self, across: Axis | None, upward: Axis | None) -> None:
        """Last, so that they lie over the marks. `upward.title` may have two lines."""
        drawing, path = self._drawing, f"M{self.left:g} {self.top:g}V{self.bottom:g}h{self.width:g}"
        if upward:
            for percent, label in upward.ticks:
                path += f"M{self.left:g} {self.y(percent / 100):.0f}h-4"
                drawing.text(self.left - 6, self.y(percent / 100) + 4, label, ' text-anchor="end"')
            for number, part in enumerate(upward.title.splitlines()):
                turned = ' transform="rotate(-90)" text-anchor="middle"'
                drawing.text(-self.y(0.5), 10 + 12 * number, part, turned)
        if across:
            for percent, label in across.ticks:
                x = self.left + percent / 100 * self.width
                path += f"M{x:.0f} {self.bottom:g}v4"
                drawing.centred(x, self.bottom + LINE_HEIGHT, label)
            drawing.height += 2 * LINE_HEIGHT
            drawing.centred(self.left + self.width / 2, drawing.height, across.title)
            drawing.height += 3
        drawing.stroke(path, "axis")
