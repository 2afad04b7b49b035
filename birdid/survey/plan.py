"""Which of a run's files the store knows already, where they were or elsewhere, and which need analysis."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from birdid.audio.metadata.read import read_metadata
from birdid.errors import UsageError
from birdid.files import fingerprint
from birdid.sites.resolve import Resolver
from birdid.store.duplicates import is_soundless
from birdid.store.locate import Locator, shared_tail
from birdid.store.scores import Entry, Store
from birdid.survey.analysis import FileJob, storable_metadata

# A FAT card holds local times, so all of them shift when the computer's clocks change.
_ZONE_STEP_NS = 900 * 10**9

_Clues = set[tuple[int, str | int]]
"""Sizes, each with a name or a modification time."""


@dataclass
class RunCounts:
    """How many files a run found in each state."""

    analysed: int = 0
    analysed_s: float = 0.0
    failed: int = 0
    replaced: int = 0
    reused: int = 0
    moved: int = 0
    earlier: int = 0
    """Those of earlier runs that this one does not name. They stay in the results."""

    def add(self, job: FileJob) -> None:
        self.analysed += 1
        self.analysed_s += job.entry.duration_s
        self.failed += job.entry.status == "failed"
        self.replaced += bool(job.earlier and _is_finished(job.earlier))


@dataclass
class Plan:
    jobs: deque[FileJob] = field(default_factory=deque)
    reused: list[int] = field(default_factory=list)
    """The ids of this run's files that need no analysis."""
    moved: dict[int, Entry] = field(default_factory=dict)
    """By id, with their new paths."""
    forgotten: list[int] = field(default_factory=list)
    """Unreadable files that have since been removed or moved."""
    counts: RunCounts = field(default_factory=RunCounts)


def make_plan(paths: list[str], store: Store, resolver: Resolver) -> Plan:
    """It writes nothing."""
    plan, unnamed = Plan(), dict[int, Entry]()
    wanted: dict[str, Entry | None] = dict.fromkeys(paths)
    for entry in _followed(store, plan):
        if entry.path not in wanted:
            unnamed[entry.id] = _without_details(entry)
        elif _is_finished(entry) and _is_unchanged(entry, entry_now(entry.path)):
            plan.reused.append(entry.id)
            del wanted[entry.path]
        else:
            _check_same_recorder(entry)
            wanted[entry.path] = entry
    jobs = [FileJob(entry_now(path), earlier) for path, earlier in wanted.items()]
    new = {(job.entry.size, clue) for job in jobs for clue in _clues(job.entry)} if unnamed else set()
    elsewhere = _Elsewhere(unnamed.values(), new)
    for job in jobs:
        for candidate in () if job.earlier else elsewhere.like(job.entry):
            if candidate.id in unnamed and (
                moved := _as_moved(store.entry(candidate.id), job.entry, resolver)
            ):
                plan.moved[moved.id] = moved
                plan.reused.append(moved.id)
                del unnamed[moved.id]
                break
        else:
            plan.jobs.append(job)
    plan.forgotten = [entry.id for entry in unnamed.values() if _is_obsolete(entry, new)]
    plan.counts = RunCounts(
        reused=len(plan.reused), moved=len(plan.moved), earlier=len(unnamed) - len(plan.forgotten)
    )
    return plan


def entry_now(path: str) -> Entry:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would double the time)
    except OSError:
        return Entry(0, path)
    return Entry(0, path, status.st_size, status.st_mtime_ns)


def _without_details(entry: Entry) -> Entry:
    """It takes a third of the memory."""
    return Entry(entry.id, entry.path, entry.size, entry.modified_ns, entry.fingerprint, status=entry.status)


def _is_finished(entry: Entry) -> bool:
    """A disk that failed or was unplugged half way through a file may do better this time."""
    return entry.status != "failed" and not entry.has_fault("disk_error")


def _is_unchanged(before: Entry, now: Entry) -> bool:
    if not (now.size or now.modified_ns):
        return True  # A link to a drive that is unplugged: that must not cost the file its scores.
    shift = now.modified_ns - before.modified_ns
    if now.size != before.size or shift % _ZONE_STEP_NS:
        return False
    return not shift or fingerprint(now.path) == before.fingerprint


def _check_same_recorder(before: Entry) -> None:
    """Recorders on one schedule give their files the same names, and each card mounts at the same place."""
    path, was = before.path, before.metadata.header.recorder_id if before.status != "failed" else ""
    if was and (now := read_metadata(path).header.recorder_id) not in ("", was):
        raise UsageError(
            f"{path} is from recorder {now}, but the results hold a file from recorder {was} at that path."
            " Give each card a folder of its own, so that neither takes the place of the other"
        )


def _followed(store: Store, plan: Plan) -> Iterator[Entry]:
    """The store's entries, with the new paths of those that have moved along with the results."""
    locator = Locator(store.home(), store.folder)
    taken = {entry.path for entry in store.entries()} if locator.has_moved else set()
    for entry in store.entries():
        path = locator.locate(entry)
        if path != entry.path and path not in taken and fingerprint(path) == entry.fingerprint:
            taken.add(path)
            entry.path, entry.modified_ns = path, entry_now(path).modified_ns
            plan.moved[entry.id] = entry
        yield entry


def _as_moved(stored: Entry, new: Entry, resolver: Resolver) -> Entry | None:
    """The stored file at the path of a new one with the same bytes, unless they are two."""
    metadata = storable_metadata(new.path)
    if Path(stored.path).exists() and not Path(stored.path).samefile(new.path):
        # Only a copy of its folder stands for a file that is still there.
        sites = {stored.context.site, resolver.resolve(new.path, metadata).site} - {""}
        if shared_tail(stored.path, new.path) < 2 or len(sites) > 1 or is_soundless(stored):
            return None
    stored.path, stored.modified_ns, stored.metadata = new.path, new.modified_ns, metadata
    return stored


def _is_obsolete(entry: Entry, new: _Clues) -> bool:
    """A failed file on a card that is merely unplugged must stay accounted for."""
    if entry.status != "failed":
        return False
    path = Path(entry.path)
    if os.path.lexists(path):
        return path.is_dir() and os.access(path, os.R_OK | os.X_OK)  # A folder that could not be listed then.
    return path.parent.is_dir() or (entry.size, path.name) in new


class _Elsewhere:
    """The stored files that this run does not name, among which a file that seems new may be."""

    def __init__(self, entries: Iterable[Entry], new: _Clues) -> None:
        self._by_content: dict[tuple[str, str | int], list[Entry]] = defaultdict(list)
        self._worth_reading: _Clues = set()
        for entry in entries:
            for clue in _clues(entry) if entry.status != "failed" else ():
                if (entry.size, clue) in new:
                    self._by_content[entry.fingerprint, clue].append(entry)
                    self._worth_reading.add((entry.size, clue))

    def like(self, new: Entry) -> Iterator[Entry]:
        """Those with the same bytes, the likeliest first."""
        clues = [clue for clue in _clues(new) if (new.size, clue) in self._worth_reading]
        content = fingerprint(new.path) if clues else ""
        for clue in clues:
            same = self._by_content.get((content, clue), ())
            yield from sorted(same, key=lambda entry: shared_tail(entry.path, new.path), reverse=True)


def _clues(entry: Entry) -> tuple[str, int]:
    """A copy keeps the name, and a renamed file its modification time."""
    return os.path.split(entry.path)[1], entry.modified_ns
