"""Searching Xeno-canto's API v3, and reading its answers."""

import json
import math
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode, urljoin

import msgspec
import requests

from birdid.datasets.xeno_canto import session as xeno_canto_session
from birdid.errors import BirdidError
from birdid.fetch import DownloadError, fetch
from birdid.tables import values

PER_PAGE = 500
RATINGS = "ABCDE"
LICENSES = ("cc0", "by", "by-sa", "by-nc", "by-nc-sa", "by-nd", "by-nc-nd")

_ALLOW_DERIVATIVES = tuple(name for name in LICENSES if not name.endswith("-nd"))
_KM_PER_DEGREE = 111.2
_NOT_A_SPECIES = ("Mystery", "Sonus")  # the genera of unidentified sounds and of soundscapes


class CatalogueEntry(msgspec.Struct, frozen=True):
    """One recording of the catalogue. Date, time and position are as the recordist typed them."""

    id: str
    scientific_name: str
    common_name: str
    background: tuple[str, ...]
    recordist: str
    license: str
    quality: str
    length_s: float
    date: str
    time: str
    latitude: str
    longitude: str
    elevation: str
    url: str
    """Empty where Xeno-canto withholds the audio to protect the species."""
    suffix: str
    in_doubt: bool


def _entry(fields: dict[str, Any]) -> CatalogueEntry:
    def text(name: str) -> str:
        return "" if fields.get(name) is None else str(fields[name]).strip()

    try:
        length_s = values.parse_seconds(text("length"))
    except ValueError:
        length_s = 0
    withheld = "/" not in text("file") or "file" in ((fields.get("_meta") or {}).get("redacted_fields") or {})
    return CatalogueEntry(
        id=text("id"),
        scientific_name=f"{text('gen')} {text('sp')}",
        common_name=text("en"),
        background=tuple(str(name) for name in fields.get("also") or () if name),
        recordist=text("rec"),
        license=_license_name(text("lic")),
        quality=text("q"),
        length_s=length_s,
        date=text("date"),
        time=text("time"),
        latitude=text("lat"),
        longitude=text("lon"),
        elevation=text("alt"),
        url="" if withheld else urljoin(xeno_canto_session.API_URL, text("file")),
        suffix=Path(text("file-name")).suffix.lower(),
        in_doubt=text("status") not in ("", "identified") or text("gen") in _NOT_A_SPECIES,
    )


def _license_name(address: str) -> str:
    """`CC BY-NC-SA 4.0` or `CC0 1.0`."""
    if found := re.search(r"/(zero|by[a-z-]*)/(\d\.\d)", address):
        return f"CC0 {found[2]}" if found[1] == "zero" else f"CC {found[1].upper()} {found[2]}"
    return address


def _license_key(name: str) -> str:
    """Of `CC BY-NC-SA 4.0`, `cc-by-nc-sa` or `by_nc_sa`."""
    return "-".join(word for word in re.findall("cc0|[a-z]+", name.lower()) if word != "cc")


def tag(name: str, value: str) -> str:
    """The API has no way to escape a quotation mark."""
    return '{}:"{}"'.format(name, " ".join(value.replace('"', " ").split()))


def in_country(country: str) -> str:
    return tag("cnt", country)


def around(latitude: float, longitude: float, radius_km: float) -> list[str]:
    """The square around a place, as one box, or as two where it crosses the date line."""
    reach = radius_km / _KM_PER_DEGREE
    south, north = max(latitude - reach, -90), min(latitude + reach, 90)
    reach /= math.cos(math.radians(latitude))
    spans = [
        (max(longitude + turn - reach, -180), min(longitude + turn + reach, 180)) for turn in (0, 360, -360)
    ]
    spans = spans if reach < 180 else [(-180, 180)]
    return [f"box:{south:.3f},{west:.3f},{north:.3f},{east:.3f}" for west, east in spans if west < east]


class Filters(NamedTuple):
    quality: str | None = "B"
    """The lowest rating. None also admits unrated recordings."""
    min_length_s: float = 3
    max_length_s: float = 120
    licenses: tuple[str, ...] = _ALLOW_DERIVATIVES

    @classmethod
    def typed(cls, quality: str, min_length_s: float, max_length_s: float, licenses: Sequence[str]) -> Self:
        rating = quality.strip().upper()
        if rating not in (*RATINGS, "ANY"):
            raise ValueError(f"{quality!r} is not a quality: write A, B, C, D, E or any")
        if min_length_s > max_length_s:
            raise ValueError(
                f"the shortest length, {min_length_s:g} s, is above the longest, {max_length_s:g} s"
            )
        keys = tuple(_license_key(name) for text in licenses for name in text.split(","))
        if unknown := [key for key in keys if key not in LICENSES]:
            raise ValueError(f"{unknown[0]!r} is not a licence: choose from {', '.join(LICENSES)}")
        return cls(None if rating == "ANY" else rating, min_length_s, max_length_s, keys or cls().licenses)

    def tags(self) -> str:
        """As much as the server can do. `objection` has the last word."""
        length = f"len:{math.floor(self.min_length_s)}-{math.ceil(self.max_length_s)}"
        worse = RATINGS.partition(self.quality or "E")[2]
        return f'q:">{worse[0]}" {length}' if worse else length

    def objection(self, entry: CatalogueEntry) -> str:
        """Why a recording is of no use, or nothing."""
        if not entry.url:
            return "restricted by Xeno-canto to protect the species"
        if entry.in_doubt or not entry.id.isdecimal():
            return "identity unknown or questioned"
        if self.quality and not "A" <= entry.quality <= self.quality:
            return f"rated below {self.quality}"
        if not self.min_length_s <= entry.length_s <= self.max_length_s:
            return "too short or too long"
        if (key := _license_key(entry.license)) not in self.licenses:
            return f"licence {key if key in LICENSES else 'unknown'}"
        return ""


class Page(NamedTuple):
    number: int
    of: int
    entries: list[CatalogueEntry]
    total: int | None = None
    """How many recordings all pages hold."""


def search(session: requests.Session, query: str, note: Callable[[str], None]) -> Iterator[Page]:
    """Each page is asked for only when it is needed.

    Xeno-canto sometimes counts one page too many, so the number of recordings says when all have come.
    """
    page, seen = Page(0, 1, []), 0
    while page.number < page.of and (page.total is None or seen < page.total):
        number = page.number + 1
        page = _page(session, query, number)
        if _is_wanting(page):
            page = _page(session, query, number)
        if _is_wanting(page):
            note(f"Xeno-canto's page {number} of {page.of} for {query} is empty: some may be missing")
        seen += len(page.entries)
        yield page


def _is_wanting(page: Page) -> bool:
    """Whether it is empty though it should hold recordings."""
    if page.entries:
        return False
    return page.number < page.of if page.total is None else page.total > (page.number - 1) * PER_PAGE


def _page(session: requests.Session, query: str, number: int) -> Page:
    url = f"{xeno_canto_session.API_URL}?{urlencode({'query': query, 'page': number, 'per_page': PER_PAGE})}"
    with tempfile.TemporaryDirectory() as folder:
        try:
            fetch(url, Path(folder, "page"), session=session)
        except DownloadError as error:
            if error.status == 401:
                raise BirdidError(f"Xeno-canto refused the key. {xeno_canto_session.KEY_ADVICE}") from None
            raise
        text = Path(folder, "page").read_bytes()
    try:
        reply = json.loads(text)
        entries, total = [_entry(fields) for fields in reply["recordings"]], reply.get("numRecordings")
        return Page(number, int(reply["numPages"]), entries, None if total is None else int(total))
    except (ValueError, TypeError, KeyError, AttributeError):
        raise DownloadError(url, "the answer is not a list of recordings") from None
