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
from birdid.taxonomy.groups import is_unidentified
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


def _rejected(events: Sequence[Event], sounds: Sequence[Event], duration_s: float) -> list[Span]:
    """The spans that somebody heard and found no species in."""
    spans = (_widened(event, duration_s) for event in events if event.species.kind == "noise")
    clear = (span for span in spans if not any(e.start_s < span[1] and e.end_s > span[0] for e in sounds))
    return _pieces(_merged(clear))


def segments(
    recording: Recording, events: Sequence[Event], duration_s: float, partly_heard: bool = False
) -> list[Recording]:
    """A segment around each bout of a species, with the others in it as background, and some of the quiet."""
    events = [event for event in events if event.start_s < duration_s]
    sounds = [event for event in events if event.species.kind != "noise"]
    bouts: dict[tuple[Species, str], list[Span]] = defaultdict(list)
    for event in sounds:
        if not is_unidentified(event.species):
            bouts[event.species, event.call_type].append(_widened(event, duration_s))
    starts, ends = np.array([event[:2] for event in sounds]).reshape(-1, 2).T
    labelled = []
    for (species, call_type), spans in bouts.items():
        for start_s, end_s in _pieces(_merged(spans)):
            heard = dict.fromkeys(
                sounds[at].species for at in np.flatnonzero((starts < end_s) & (ends > start_s))
            )
            labelled.append(
                msgspec.structs.replace(
                    recording,
                    start_s=start_s,
                    end_s=end_s,
                    species=species,
                    call_type=call_type,
                    background=tuple(one for one in heard if one != species and not is_unidentified(one)),
                    unidentified=tuple(filter(is_unidentified, heard)),
                )
            )
    if partly_heard:
        quiet = _rejected(events, sounds, duration_s)
    else:
        quiet = _quiet(sounds, duration_s, max(_FEWEST_QUIET, len(labelled)))
    labelled += [msgspec.structs.replace(recording, start_s=start_s, end_s=end_s) for start_s, end_s in quiet]
    return sorted(labelled, key=lambda one: (one.start_s, one.end_s))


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
        grouped = msgspec.structs.replace(recording, group=group)
        recordings += segments(grouped, events, duration_s, index in labelled.partly_heard)
    return Dataset(recordings, problems, left_out)
