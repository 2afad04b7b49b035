"""Dividing recordings so that no recordist or site is on both sides."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import msgspec

from birdid.datasets.recording import Recording
from birdid.taxonomy.species import Species

VALIDATION_SHARE = 0.2


def independent_groups(recordings: Sequence[Recording], least: int) -> list[list[int]]:
    """Indices by recordist or site. If that gives fewer than `least` groups, by file, or else by minute."""
    files = [recording.path or index for index, recording in enumerate(recordings)]
    levels: list[Sequence[Hashable]] = [
        [recording.group or file for recording, file in zip(recordings, files, strict=True)],
        files,
        [(file, recording.start_s // 60) for recording, file in zip(recordings, files, strict=True)],
    ]
    groups = defaultdict(list)
    for index, key in enumerate(next((keys for keys in levels if len(set(keys)) >= least), levels[-1])):
        groups[key].append(index)
    return list(groups.values())


def _groups(recordings: Sequence[Recording], seed: int, least: int) -> list[list[int]]:
    shuffled = independent_groups(recordings, least)
    random.Random(seed).shuffle(shuffled)
    return shuffled


def _species_counts(recordings: Sequence[Recording], members: Sequence[int]) -> Counter[Species | None]:
    return Counter(recordings[index].species for index in members)


def folds(recordings: Sequence[Recording], k: int, seed: int = 0) -> list[int]:
    """Each recording's fold, 0 to k - 1. Groups stay whole, and each species is spread evenly."""
    totals = _species_counts(recordings, range(len(recordings)))
    held: list[Counter[Species | None]] = [Counter() for _ in range(k)]
    sizes = [0] * k
    assigned = [0] * len(recordings)
    for members in sorted(_groups(recordings, seed, least=k), key=len, reverse=True):
        counts = _species_counts(recordings, members)
        crowding = [
            sum(n * fold[species] / totals[species] for species, n in counts.items()) for fold in held
        ]
        _, _, best = min(zip(crowding, sizes, range(k), strict=True))
        held[best].update(counts)
        sizes[best] += len(members)
        for index in members:
            assigned[index] = best
    return assigned


def with_splits(recordings: Sequence[Recording], seed: int = 0) -> list[Recording]:
    """Hold back about a fifth as `valid`, in whole groups, but never the last recording of a species."""
    totals = _species_counts(recordings, range(len(recordings)))
    held: Counter[Species | None] = Counter()
    valid: set[int] = set()
    too_large = []
    for members in _groups(recordings, seed, least=2):
        counts = _species_counts(recordings, members)
        if any(held[species] + n == totals[species] for species, n in counts.items() if species):
            continue
        wanted = {species: max(1.0, VALIDATION_SHARE * totals[species]) - held[species] for species in counts}
        nearer = sum(abs(wanted[species]) - abs(wanted[species] - n) for species, n in counts.items())
        if nearer > 0:
            held.update(counts)
            valid.update(members)
        elif any(species is not None for species in counts):
            too_large.append(members)
    holds_a_species = any(species is not None for species in held)
    if too_large and not holds_a_species:  # With two or three sites, a fifth is not to be had.
        smallest = min(too_large, key=len)
        valid.update(smallest)
    return [
        msgspec.structs.replace(recording, split="valid" if index in valid else "train")
        for index, recording in enumerate(recordings)
    ]
