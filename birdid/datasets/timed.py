"""Long recordings with timed labels: which labels belong to which recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from birdid.audio.find import find_audio
from birdid.audio.metadata.neighbours import NameReader
from birdid.datasets.annotations import Event, LabelFile, read_labels
from birdid.datasets.file_index import FileIndex, FileMatch
from birdid.datasets.recording import Recording
from birdid.datasets.sidecars import describe
from birdid.errors import BirdidError, UsageError
from birdid.tables.source import TABLE_SUFFIXES
from birdid.taxonomy.names import one_record_each

_RARITIES = ("rarities", "rarities.csv")  # What HawkEars sets apart, as birdid does in unexpected.csv.


@dataclass
class Labelled:
    recordings: Sequence[Recording]
    events: dict[int, list[Event]] = field(default_factory=dict)
    """For each of the recordings that the labels speak of, by its index. An empty list is a quiet file."""
    sites: dict[int, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    left_out: int = 0
    """How many rows or files of labels could not be read."""
    spoilt: set[int] = field(default_factory=set)
    """The recordings whose only file of labels could not be read: they are not known to be quiet."""
    partly_heard: set[int] = field(default_factory=set)
    """The recordings whose labels are verdicts on detections: the sound between those is not known."""
    strangers: list[str] = field(default_factory=list)
    """A message for each recording that the labels name, and that is not among `recordings`."""


def _read_folder(
    folder: Path, detections: bool, timed: bool, problems: list[str]
) -> tuple[list[LabelFile], list[Path]]:
    """The files of labels, and those that could not be read."""
    if detections and (folder / "detections.csv").is_file():
        return [read_labels(folder / "detections.csv", detections, timed)], []
    files, failed = [], []
    for path in sorted(folder.rglob("[!.~]*")):  # Excel keeps a `~$` file beside an open workbook.
        is_set_apart = detections and path.relative_to(folder).parts[0] in _RARITIES
        if path.suffix.lower() in TABLE_SUFFIXES and path.is_file() and not is_set_apart:
            try:
                files.append(read_labels(path, detections, timed))
            except BirdidError as error:
                problems.append(f"{error}; left out")
                failed.append(path)
    # People's labels and a tool's detections often lie side by side. Only the tool's have confidences.
    wanted = [file for file in files if (file.scored if detections else file.reviewed or not file.scored)]
    labelling = [sum(any(file.events.values()) for file in some) for some in (wanted, files)]
    if 0 < labelling[0] < labelling[1]:
        kind = "no confidences" if detections else "confidences, as detections do,"
        problems.append(f"{folder}: the files that have {kind} are not read")
        files = wanted
    return files, failed


def _matches(
    files: Sequence[LabelFile], source: Path, index: FileIndex, only_one: bool
) -> Iterator[tuple[LabelFile, str, FileMatch]]:
    is_folder = source.is_dir()
    for file in files:
        own = index.beside(file.path, source if is_folder else source.parent)
        if only_one and not is_folder:
            own = FileMatch([0])
        for name in file.events:
            match = index.named(name, file.path.parent) if name else own
            yield file, name, own if own.found and set(own.found) < set(match.found) else match


def attach_labels(
    recordings: Sequence[Recording], source: Path, detections: bool = False, timed: bool = True
) -> Labelled:
    """`source` is one file for all of the recordings, or a folder with a file for each."""
    if not source.exists():
        raise UsageError(f"{source}: no such file or folder")
    result, index = Labelled(recordings), FileIndex(recordings)
    if source.is_dir():
        files, failed = _read_folder(source, detections, timed, result.problems)
    else:
        files, failed = [read_labels(source, detections, timed)], []
    unread = [problem for file in files for problem in file.problems]
    matches = list(_matches(files, source, index, len(recordings) == 1))
    # Recorders give their files the same names at every site: `a/1.wav` must not get the labels of `b/1.wav`.
    claims = defaultdict(set)
    for _, _, match in matches:
        claims[tuple(match.found)].add(match.spare)
    for file, name, (found, spare) in matches:
        closest = sorted(claims[tuple(found)], key=len)
        if not found or len(spare) > len(closest[0]):
            if name or file.events[name]:
                what = name or "it has no column file, and a recording of its own name"
                result.strangers.append(f"{file.path}: {what} is not among the recordings; left out")
        elif index.in_doubt(found):
            both = " or ".join(str(recordings[at].path) for at in found[:2])
            unread.append(f"{file.path}: {name or 'its name'} could mean {both}; left out")
        elif len(closest) > 1 and len(closest[1]) == len(spare):
            unread.append(
                f"{file.path}: several folders have labels for a file {name or 'of its name'}; left out"
            )
        else:
            for at in found:
                result.events.setdefault(at, []).extend(file.events[name])
                result.sites[at] = file.sites.get(name, "")
            result.partly_heard.update(found if file.reviewed and file.scored else ())
    result.problems += unread + [note for file in files for note in file.notes]
    # Folders also hold notes and settings. Only a file with a recording's name was meant as its labels.
    result.spoilt = {at for path in failed for at in index.beside(path, source).found} - set(result.events)
    result.left_out = len(unread) + len(result.spoilt)
    same = one_record_each([event.species for events in result.events.values() for event in events])
    result.events = {
        # A tool may have written the same detections in several formats.
        at: list(dict.fromkeys(event._replace(species=same[event.species]) for event in events))
        for at, events in sorted(result.events.items())
    }
    return result


def read_soundscapes(audio: Path, annotations: Path, all_labelled: bool = False) -> Labelled:
    """The recordings under `audio` that have labels. With `all_labelled`, the others count as quiet."""
    paths, names = find_audio([audio]), NameReader()
    if not paths:
        raise UsageError(f"{audio}: holds no recording")
    found = attach_labels([describe(path, names) for path in paths], annotations)
    # Labels for a whole season may well be used with one of its files.
    problems = found.problems + (found.strangers if audio.is_dir() or not found.events else [])
    if not found.events:
        raise BirdidError(
            "\n".join([f"{annotations}: has no labels for a recording in {audio}", *problems[:5]])
        )
    unnamed = [at for at in range(len(paths)) if at not in found.events and at not in found.spoilt]
    if unnamed and not all_labelled:
        problems.append(
            f"Not used, as the labels do not name them: {len(unnamed)} files, such as {paths[unnamed[0]]}"
        )
    kept = sorted([*found.events, *unnamed] if all_labelled else found.events)
    recordings = [
        msgspec.structs.replace(found.recordings[at], group=found.sites.get(at) or found.recordings[at].group)
        for at in kept
    ]
    events = {position: found.events.get(at, []) for position, at in enumerate(kept)}
    partly_heard = {position for position, at in enumerate(kept) if at in found.partly_heard}
    return Labelled(recordings, events, problems=problems, left_out=found.left_out, partly_heard=partly_heard)


def past_the_end(recording: Recording, events: Sequence[Event], duration_s: float) -> list[str]:
    late = sum(event.start_s >= duration_s for event in events)
    if not late:
        return []
    return [f"{recording.path}: {late} labels start after its end at {duration_s:.1f} s; left out"]
