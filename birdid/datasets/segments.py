"""From timed labels to labelled segments of audio, which train a model as short recordings do."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from birdid.audio.stream import open_audio
from birdid.datasets.annotations import Event
from birdid.datasets.recording import Dataset, Recording
from birdid.datasets.timed import Labelled, past_the_end
from birdid.errors import AudioError
from birdid.taxonomy.names import is_unidentified
from birdid.taxonomy.species import Species

SHORTEST_S = 3.0
LONGEST_S = 15.0
_FEWEST_QUIET = 8

Span = tuple[float, float]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start_s, end_s in sorted(spans):
        if merged and start_s <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end_s, merged[-1][1])
        else:
            merged.append((start_s, end_s))
    return merged


def _widened(event: Event, duration_s: float) -> Span:
    """A short call with the sound around it, within the file."""
    if event.end_s - event.start_s >= SHORTEST_S and event.start_s <= duration_s - SHORTEST_S:
        return event.start_s, min(event.end_s, duration_s)
    start_s = max(0, min((event.start_s + event.end_s - SHORTEST_S) / 2, duration_s - SHORTEST_S))
    return start_s, min(start_s + SHORTEST_S, duration_s)


def _pieces(spans: Iterable[Span]) -> list[Span]:
    pieces: list[Span] = []
    for start_s, end_s in spans:
        edges = np.linspace(start_s, end_s, math.ceil((end_s - start_s) / LONGEST_S) + 1).round(3).tolist()
        pieces += pairwise(edges)
    return pieces


def _quiet(sounds: Sequence[Event], duration_s: float, most: int) -> list[Span]:
    """Hours of quiet teach little more than minutes, so only some segments are taken, evenly spread."""
    edges = [
        0,
        *(min(edge, duration_s) for span in _merged(e[:2] for e in sounds) for edge in span),
        duration_s,
    ]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    pieces = _pieces(gap for gap in gaps if gap[1] - gap[0] >= min(SHORTEST_S, duration_s))
    return pieces[:: math.ceil(len(pieces) / most) or 1]


def segments(recording: Recording, events: Sequence[Event], duration_s: float) -> list[Recording]:
    """A segment around each bout of a species, with the others in it as background, and some of the quiet."""
    sounds = [event for event in events if event.species.kind != "noise" and event.start_s < duration_s]
    named = [event for event in sounds if not is_unidentified(event.species)]
    bouts: dict[Species, list[Span]] = defaultdict(list)
    for event in named:
        bouts[event.species].append(_widened(event, duration_s))
    starts, ends = np.array([event[:2] for event in named]).reshape(-1, 2).T
    labelled: list[tuple[Span, Species | None, tuple[Species, ...]]] = []
    for species, spans in bouts.items():
        for span in _pieces(_merged(spans)):
            heard = dict.fromkeys(
                named[at].species for at in np.flatnonzero((starts < span[1]) & (ends > span[0]))
            )
            labelled.append((span, species, tuple(other for other in heard if other != species)))
    labelled += [(span, None, ()) for span in _quiet(sounds, duration_s, max(_FEWEST_QUIET, len(labelled)))]
    return [
        msgspec.structs.replace(recording, start_s=span[0], end_s=span[1], species=species, background=others)
        for span, species, others in sorted(labelled, key=lambda entry: entry[0])
    ]


def duration_of(recording: Recording) -> float:
    with open_audio(recording.path or "") as audio:
        return audio.length_s()


def labelled_segments(labelled: Labelled) -> Dataset:
    recordings, problems, left_out = [], list(labelled.problems), labelled.left_out
    for index, events in labelled.events.items():
        recording = labelled.recordings[index]
        try:
            duration_s = duration_of(recording)
        except AudioError as error:
            problems.append(f"{error}; left out")
            left_out += 1
            continue
        problems += past_the_end(recording, events, duration_s)
        # Preparing gives each segment a file of its own; the group still holds them together.
        group = recording.group or (str(recording.path) if len(labelled.events) > 1 else "")
        recordings += segments(msgspec.structs.replace(recording, group=group), events, duration_s)
    return Dataset(recordings, problems, left_out)
