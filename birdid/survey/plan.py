"""Which of a run's files the store knows already, where they were or elsewhere, and which need analysis."""

import hashlib
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from birdid.audio.metadata.read import read_metadata
from birdid.audio.stream import DISK_ERROR
from birdid.errors import UsageError
from birdid.files import fingerprint
from birdid.store.locate import Locator, shared_length
from birdid.store.scores import Entry, Store
from birdid.survey.analysis import Job, stamps_bytes, stamps_of

# A FAT card holds local times, so all of them shift when the computer's clocks change.
_ZONE_STEP_NS = 900 * 10**9

_Marks = set[tuple[int, str | int]]
"""Sizes, each with a name or a modification time."""


@dataclass
class Account:
    """How many files a run found in each state."""

    analysed: int = 0
    analysed_s: float = 0.0
    failed: int = 0
    replaced: int = 0
    reused: int = 0
    moved: int = 0
    earlier: int = 0
    """Those of earlier runs that this one does not name. They stay in the results."""

    def add(self, job: Job) -> None:
        self.analysed += 1
        self.analysed_s += job.entry.duration_s
        self.failed += job.entry.status == "failed"
        self.replaced += bool(job.earlier and _is_finished(job.earlier))


@dataclass
class Plan:
    jobs: deque[Job] = field(default_factory=deque)
    reused: list[int] = field(default_factory=list)
    """The ids of this run's files that need no analysis."""
    moved: dict[int, Entry] = field(default_factory=dict)
    """By id, with their new paths."""
    forgotten: list[Entry] = field(default_factory=list)
    """Unreadable files that have since been removed or moved."""
    account: Account = field(default_factory=Account)


def make_plan(paths: list[str], store: Store) -> Plan:
    """It writes nothing."""
    plan, unnamed = Plan(), dict[int, Entry]()
    wanted: dict[str, Entry | None] = dict.fromkeys(paths)
    for number, entry in _followed(store, plan):
        if entry.path not in wanted:
            unnamed[number] = msgspec.structs.replace(entry, stamps=b"", placement=b"")  # Half its memory.
        elif _is_finished(entry) and _is_unchanged(entry, entry_now(entry.path)):
            plan.reused.append(number)
            del wanted[entry.path]
        else:
            _check_same_recorder(entry)
            wanted[entry.path] = entry
    jobs = [Job(entry_now(path), earlier) for path, earlier in wanted.items()]
    new = {(job.entry.size, mark) for job in jobs for mark in _marks(job.entry)} if unnamed else set()
    elsewhere = _Elsewhere(unnamed.values(), new)
    for job in jobs:
        if job.earlier or not (number := elsewhere.claim(job.entry)):
            plan.jobs.append(job)
            continue
        [[entry]] = store.pages([number])
        entry.path, entry.modified_ns = job.entry.path, job.entry.modified_ns
        entry.stamps = stamps_bytes(entry.path)
        plan.moved[number] = entry
        plan.reused.append(number)
        del unnamed[number]
    plan.forgotten = [entry for entry in unnamed.values() if _is_obsolete(entry, new)]
    plan.account = Account(
        reused=len(plan.reused), moved=len(plan.moved), earlier=len(unnamed) - len(plan.forgotten)
    )
    return plan


def key_of(job: Job) -> str:
    """The same audio keeps its key, and with it its verdicts; other audio at the same path does not."""
    entry, earlier = job.entry, job.earlier
    if entry.status == "failed":
        return ""
    audio = (entry.audio_checksum, entry.duration_s)
    if earlier and earlier.key and (earlier.audio_checksum, earlier.duration_s) == audio:
        return earlier.key
    return hashlib.sha256(os.fsencode(f"{entry.path} {audio}")).hexdigest()[:20]


def entry_now(path: str) -> Entry:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would double the time)
    except OSError:
        return Entry(None, path)
    return Entry(None, path, status.st_size, status.st_mtime_ns)


def _is_finished(entry: Entry) -> bool:
    """A disk that failed or was unplugged half way through a file may do better this time."""
    return entry.status != "failed" and DISK_ERROR not in entry.reason


def _is_unchanged(before: Entry, now: Entry) -> bool:
    if not (now.size or now.modified_ns):
        return True  # A link to a drive that is unplugged: that must not cost the file its scores.
    shift = now.modified_ns - before.modified_ns
    if now.size != before.size or shift % _ZONE_STEP_NS:
        return False
    return not shift or fingerprint(now.path) == before.fingerprint


def _check_same_recorder(before: Entry) -> None:
    """Recorders on one schedule give their files the same names, and each card mounts at the same place."""
    path, was = before.path, stamps_of(before).header.recorder_id if before.status != "failed" else ""
    if was and (now := read_metadata(path).header.recorder_id) not in ("", was):
        raise UsageError(
            f"{path} is from recorder {now}, but the results hold a file from recorder {was} at that path."
            " Give each card a folder of its own, so that neither takes the place of the other"
        )


def _followed(store: Store, plan: Plan) -> Iterator[tuple[int, Entry]]:
    """The store's entries, with the new paths of those that have moved along with the results."""
    locator = Locator(store.home(), store.folder)
    taken = {path for _, path, _ in store.paths()} if locator.has_moved else set()
    for entry in store.entries():
        number, path = entry.id or 0, locator.locate(entry.path, entry.size)
        if path != entry.path and path not in taken and fingerprint(path) == entry.fingerprint:
            taken.add(path)
            entry.path, entry.modified_ns = path, entry_now(path).modified_ns
            plan.moved[number] = entry
        yield number, entry


def _is_obsolete(entry: Entry, new: _Marks) -> bool:
    """A failed file on a card that is merely unplugged must stay accounted for."""
    if entry.status != "failed":
        return False
    path = Path(entry.path)
    if os.path.lexists(path):
        return path.is_dir() and os.access(path, os.R_OK | os.X_OK)  # A folder that could not be listed then.
    return path.parent.is_dir() or (entry.size, path.name) in new


class _Elsewhere:
    """The stored files that this run does not name, among which a file that seems new may be."""

    def __init__(self, entries: Iterable[Entry], new: _Marks) -> None:
        self._by_content: dict[tuple[str, str | int], list[Entry]] = defaultdict(list)
        self._worth_reading: _Marks = set()
        self._claimed: set[int | None] = set()
        for entry in entries:
            for mark in _marks(entry) if entry.status != "failed" else ():
                if (entry.size, mark) in new:
                    self._by_content[entry.fingerprint, mark].append(entry)
                    self._worth_reading.add((entry.size, mark))

    def claim(self, new: Entry) -> int:
        """The id of the stored file that it is, or else 0."""
        marks = [mark for mark in _marks(new) if (new.size, mark) in self._worth_reading]
        if not marks:
            return 0
        content, backwards = fingerprint(new.path), new.path.split(os.sep)[::-1]  # noqa: PTH206

        def likeness(entry: Entry) -> int:
            return shared_length(backwards, entry.path.split(os.sep)[::-1])  # noqa: PTH206

        for mark in marks:
            for entry in sorted(self._by_content.get((content, mark), ()), key=likeness, reverse=True):
                # If the old file is still there, only a copy in a folder of the same name stands for it.
                if entry.id not in self._claimed and (likeness(entry) > 1 or not os.path.lexists(entry.path)):
                    self._claimed.add(entry.id)
                    return entry.id or 0
        return 0


def _marks(entry: Entry) -> tuple[str, int]:
    """A copy keeps the name, and a renamed file its modification time."""
    return os.path.split(entry.path)[1], entry.modified_ns
