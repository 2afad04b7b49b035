"""Of the files that hold the same sound, which ones count. A recording counts once."""

import os
from collections import defaultdict

from birdid.audio.find import natural_key
from birdid.audio.metadata.record import SourceMetadata
from birdid.store.scores import Entry, Store

_LOSSLESS = (".wav", ".w64", ".aif", ".aiff", ".flac")


def mark_duplicates(store: Store) -> list[tuple[str, str]]:
    """The choice rests on the files alone, not on the order in which they came. Call it in a transaction.

    Returns the pairs of paths that both count only because they are of different sites.
    """
    at_two_sites = []
    groups: dict[str, list[int]] = defaultdict(list)
    for entry in store.entries():
        if entry.sound:
            groups[entry.sound].append(entry.id)
    for ids in groups.values():
        counted: list[Entry] = []
        for entry in sorted(store.entries(ids), key=_preference):
            original = next((one for one in counted if could_be_one(one, entry)), None)
            if original is None:
                at_two_sites += [(one.path, entry.path) for one in counted[:1] if same_source(one, entry)]
                counted.append(entry)
            if original and os.path.lexists(original.path) and not os.path.lexists(entry.path):
                original.former_ids = tuple(
                    sorted({*original.former_ids, entry.recording_id, *entry.former_ids})
                )
                store.save(original)
                store.forget(entry.id)
            elif entry.duplicate_of != (original_id := original.id if original else 0):
                entry.duplicate_of = original_id
                store.save(entry)
    return at_two_sites


def could_be_one(first: Entry, second: Entry) -> bool:
    """Files that sound alike are still two recordings if their sites, times or recorders differ."""
    return _agree(first.context.site, second.context.site) and same_source(first, second)


def same_source(first: Entry, second: Entry) -> bool:
    """Whether their headers and names, as far as both say anything, give one recorder and one time."""
    one, other = first.metadata, second.metadata
    shorter, longer = sorted((one.name.recorder_id.casefold(), other.name.recorder_id.casefold()), key=len)
    return (
        _agree(one.header.recorder_id, other.header.recorder_id)
        and _agree(clock_reading(one.header), clock_reading(other.header))
        and _agree(clock_reading(one.name), clock_reading(other.name))
        and longer.endswith(shorter)  # As "Copy of" does.
    )


def _agree(one: str, other: str) -> bool:
    return one == other or not (one and other)


def is_soundless(entry: Entry) -> bool:
    return entry.has_fault("silent") or entry.has_fault("never_triggered")


def clock_reading(source: SourceMetadata) -> str:
    """Without the zone, which a file's name may have taken from a header that its conversion lacks."""
    return source.start.replace(tzinfo=None, microsecond=0).isoformat() if source.start else ""


def _preference(entry: Entry) -> tuple:
    """First comes the file that has the most to say, and then the one with the plainest path."""
    stem, suffix = os.path.splitext(entry.path)  # noqa: PTH122
    closeness = _LOSSLESS.index(suffix.lower()) if suffix.lower() in _LOSSLESS else len(_LOSSLESS)
    context = entry.context
    return (
        -round(entry.duration_s),
        not context.site,
        not os.path.lexists(entry.path),
        not entry.metadata.header.start,
        not context.start,
        context.latitude is None,
        closeness,
        -entry.sample_rate,
        len(stem),
        natural_key(entry.path),
    )
