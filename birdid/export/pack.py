"""A queue for a colleague who has no birdid: queue.csv, clips, and a page that works offline."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from birdid.audio.find import CLIPS_MARKER
from birdid.errors import AudioError, BirdidError, UsageError
from birdid.evidence import media, queues
from birdid.evidence.clips import SpeechScreen, read_clip
from birdid.evidence.public_names import shareable_name, without_position
from birdid.evidence.rows import Detection
from birdid.export.clip_files import speech_screen
from birdid.export.job import Job
from birdid.files import safe_name
from birdid.parallel import in_order
from birdid.tables.writing import write_csv
from birdid.taxonomy.species import Species
from birdid.wording import counted, quoted

COLUMNS = (
    *("file", "start_s", "end_s", "scientific_name", "verdict", "other_species", "comment"),
    *("reviewer", "common_name", "clip", "site", "start_time", "recording_id"),
)
PAGE_NAME = "index.html"
MOST_CLIPS = 20_000

_CLIPS_FOLDER = "clips"
_SPARE = 3
"""So many candidates are taken for each clip, as some will hold speech or be unreadable."""
_CLIPS_OF_A_SUSPECT = 5


class Purpose(NamedTuple):
    candidates: Callable[[Job, int | None], Iterable[list[Detection]]]
    """Lists of at most so many, best first. Each list gives `per_species` clips."""
    per_species: int


def _to_confirm(job: Job, most: int | None) -> Iterator[list[Detection]]:
    clips = queues.confirm(job.evidence, job.only, each=most)
    return (list(own) for _, own in groupby(clips, lambda one: (one.file.site_or_folder, one.species)))


def _to_calibrate(job: Job, most: int | None) -> Iterator[list[Detection]]:
    for species in _species(job):
        if job.only.species or not job.evidence.calibration(species).fit.enough:
            yield queues.sample(job.evidence, species, most, job.only)


def _to_learn(job: Job, most: int | None) -> Iterator[list[Detection]]:
    from birdid.training.transfer.questions import Questions, species_to_ask

    questions = Questions(job.evidence, job.only._replace(species=None))
    found, suspected = (job.only.species, []) if job.only.species else species_to_ask(job.evidence, job.only)
    most = most or MOST_CLIPS
    counts = dict.fromkeys(found, most) | dict.fromkeys(suspected, min(most, _CLIPS_OF_A_SUSPECT))
    for species, count in counts.items():
        yield queues.windows(job.evidence, species, questions.next(species, count))


def _to_settle(job: Job, most: int | None) -> Iterator[list[Detection]]:
    clips = queues.disagreements(job.evidence, job.only)
    return (list(own)[:most] for _, own in groupby(clips, lambda one: one.species))


def _species(job: Job) -> list[Species]:
    found = job.only.species or {cell.species for cell in job.evidence.cells(job.only) if cell.unjudged}
    known = [one for one in found if one.scientific_name in job.results.species_index]
    return sorted(known, key=lambda one: one.name.casefold())


PURPOSES = {
    "confirm": Purpose(_to_confirm, 3),
    "calibrate": Purpose(_to_calibrate, 40),
    "learn": Purpose(_to_learn, 20),
    "disagreements": Purpose(_to_settle, 100),
}


class _Packed(NamedTuple):
    detection: Detection
    name: str
    """Of its sound and its picture, without the suffix."""
    before_s: float
    length_s: float
    top_hz: float


@dataclass
class _Group:
    packed: list[_Packed] = field(default_factory=list)
    withheld: int = 0
    failures: list[str] = field(default_factory=list)


def write_pack(job: Job, path: Path) -> None:
    purpose_name = job.options.purpose or "confirm"
    if purpose_name not in PURPOSES:
        raise UsageError(f"a queue is for {', '.join(PURPOSES)}, and not for '{purpose_name}'")
    purpose, asked = PURPOSES[purpose_name], job.options.per_species
    each = purpose.per_species if asked is None else asked or None
    screen = speech_screen(job)
    given = job.options.clips
    candidates = (
        [list(given)] if given else list(filter(None, purpose.candidates(job, each and each * _SPARE)))
    )
    total = sum(len(own[:each]) for own in candidates)
    if total > MOST_CLIPS:
        raise UsageError(f"a pack holds at most {MOST_CLIPS:,} clips, not {total:,}. Lower `per_species=`")

    (path.parent / _CLIPS_FOLDER).mkdir()
    (path.parent / _CLIPS_FOLDER / CLIPS_MARKER).touch()
    whole = _Group()
    for done, group in enumerate(in_order(partial(_pack, job, screen, path.parent, each), candidates)):
        job.progress(done, len(candidates))
        whole.packed += group.packed
        whole.withheld += group.withheld
        whole.failures += group.failures
    if whole.failures and not whole.packed:
        raise BirdidError(
            f"no clip could be read. If the audio has moved, give `audio=`. {whole.failures[0]}"
        )

    rows = [_row(one) for one in whole.packed]
    write_csv(path, COLUMNS, rows)
    path.with_name(PAGE_NAME).write_text(_page(whole.packed, rows), "utf-8", errors="replace")
    if purpose_name == "calibrate" and whole.packed:
        heads_of = {one.detection.key: job.evidence.heads_of(one.detection.species) for one in whole.packed}
        job.evidence.log.note_sent_samples(heads_of)
    _account_for(job, whole)


def _account_for(job: Job, whole: _Group) -> None:
    summary = job.summary
    summary.rows = len(whole.packed)
    summary.failures += dict.fromkeys(whole.failures)
    if whole.withheld:
        summary.notes.append(
            f"{counted(whole.withheld, 'clip')} withheld, because people can be heard in them"
        )
    if whole.packed:
        summary.notes.append(
            f"Send that folder. Your colleague opens {PAGE_NAME}, and sends back the queue.csv that it saves."
            f" Then: birdid import {quoted(job.results.folder)} queue.csv"
        )
    elif not whole.withheld:
        summary.notes.append("Nothing is left to check for that")


def _pack(
    job: Job, screen: SpeechScreen | None, folder: Path, each: int | None, own: list[Detection]
) -> _Group:
    group = _Group()
    for detection in own:
        if len(group.packed) == each:
            break
        try:
            clip = read_clip(job.results, detection, queues.CONTEXT_S)
        except AudioError as error:
            group.failures.append(str(error))
            continue
        if screen and screen.holds_speech(clip):
            group.withheld += 1
            continue
        digest = hashlib.sha256(ascii(detection.key).encode()).hexdigest()[:10]
        name = f"{_CLIPS_FOLDER}/{safe_name(detection.species.scientific_name)}_{digest}"
        (folder / f"{name}.wav").write_bytes(media.wav(clip))
        (folder / f"{name}.webp").write_bytes(media.spectrogram(clip, width=900, quality=70))
        before_s, length_s = detection.start_s - clip.start_s, clip.end_s - clip.start_s
        group.packed.append(_Packed(detection, name, before_s, length_s, media.top_hz(clip)))
    return group


def _row(packed: _Packed) -> tuple:
    file, start_s, end_s, species, *_ = packed.detection
    return (
        *(shareable_name(file), start_s, end_s, species.scientific_name),
        *("", "", "", "", species.common_name, f"{packed.name}.wav"),
        *(without_position(file.site), file.context.iso_at(start_s), queues.ID_PREFIX + file.recording_id),
    )


def _page(packed: list[_Packed], rows: list[tuple]) -> str:
    clips = [
        {"row": dict(zip(COLUMNS, row, strict=True)), "picture": f"{one.name}.webp"}
        | {"before_s": one.before_s, "length_s": one.length_s, "top_hz": one.top_hz}
        for one, row in zip(packed, rows, strict=True)
    ]
    pack = {
        "id": hashlib.sha256(ascii(rows).encode()).hexdigest()[:16],
        "columns": COLUMNS,
        "clips": clips,
        "names": sorted({one.detection.species.name for one in packed}),
    }
    template = Path(__file__).with_name("pack.html").read_text(encoding="utf-8")
    return template.replace("PACK_AS_JSON", json.dumps(pack).replace("<", "\\u003c"))
