"""Filling the templates. Everything is escaped unless it is one of our own static files."""

import base64
import datetime
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from birdid.evidence.precision import ASSURANCE
from birdid.files import replacing
from birdid.wording import counted

STATIC = Path(__file__).with_name("static")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def day_text(day: datetime.date | None, year: bool = True) -> str:
    if not day:
        return ""
    return f"{day.day} {MONTHS[day.month - 1]}" + (f" {day.year}" if year else "")


def duration_text(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.{0 if seconds >= 36_000 else 1}f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"


def percent_text(share: float) -> str:
    return f"{share * 100:.3g}%"


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("birdid.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        # A file's name need not be valid text.
        finalize=lambda value: value.encode(errors="replace").decode() if type(value) is str else value,
    )
    templates.globals["inline"] = lambda name: Markup((STATIC / name).read_text(encoding="utf-8"))
    templates.globals["assurance"] = ASSURANCE
    templates.filters |= {
        "day": day_text,
        "duration": duration_text,
        "counted": counted,
        "number": "{:,}".format,
        "short": "{:g}".format,
        "percent": percent_text,
        "data_url": lambda data, kind: f"data:{kind};base64,{base64.b64encode(data).decode()}",
    }
    return templates


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)


def write_page(path: Path, page: str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(page.encode(errors="replace"))
