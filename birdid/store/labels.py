"""What people said of a survey: labels on spans of time, and decisions to reject a species."""

from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from birdid.taxonomy.species import Species

Verdict = Literal["right", "wrong", "unsure", "other"]
Picked = Literal["sample", "confirm", "learn", "search", "browse", "drawn", "imported"]
"""How the clip came before the reviewer. Only a "sample" is random."""


class Statement(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    species: Species
    reviewer: str = ""
    comment: str = ""
    withdrawn: bool = False
    """It takes back the one that it replaces, and says nothing itself."""
    id: int = 0
    """The log counts from 1."""
    replaces: int = 0
    with_previous: bool = False
    """It and the one before it are one act, as when a label is moved, and are undone together."""
    given_at: str = ""

    def says_the_same(self, other: "Statement") -> bool:
        bookkeeping = {name: getattr(other, name) for name in ("id", "replaces", "with_previous", "given_at")}
        return replace(self, **bookkeeping) == other


class Label(Statement, frozen=True, kw_only=True, tag="label"):
    """Whether `species` can be heard in a span of a recording. It needs no detection."""

    recording_id: str
    start_s: float
    end_s: float
    verdict: Verdict
    other_species: Species | None = None
    """What it really was, with the verdict "other"."""
    picked: Picked
    call_type: str = ""
    low_hz: float | None = None
    high_hz: float | None = None
    confidence: float = 0.0
    """The score of `species` there when the label was given, or 0 if none was kept."""
    heads: str = ""
    """The id of the learned heads that gave that score, if any did."""
    source: str = ""
    """A checksum of what it was imported from."""

    @property
    def heard(self) -> Species | None:
        return self.species if self.verdict == "right" else self.other_species

    @property
    def absent(self) -> Species | None:
        return self.species if self.verdict in ("wrong", "other") else None

    @property
    def subject(self) -> tuple:
        """A later statement on the same subject replaces this one."""
        return self.recording_id, self.start_s, self.end_s, self.species.scientific_name, self.reviewer


class Rejection(Statement, frozen=True, kw_only=True, tag="rejection"):
    """A decision that the model's detections of a species do not count."""

    site: str | None = None
    """None for everywhere."""

    @property
    def subject(self) -> tuple:
        return self.species.scientific_name, self.site


Said = TypeVar("Said", bound=Label | Rejection)
SampledWindow = tuple[str, int, str]
"""A recording's id, a start in milliseconds and a scientific name."""
