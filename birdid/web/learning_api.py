"""What works on the embeddings: finding more of a sound, the clips that teach most, and learning.

Fitting and analysis are imported where they are used: they would slow the workspace's start.
"""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import flask
import msgspec
from werkzeug.utils import secure_filename

from birdid.audio.stream import open_audio
from birdid.errors import AudioError, BirdidError, UsageError
from birdid.evidence import queues
from birdid.evidence.rows import Detection
from birdid.evidence.search import Example, search
from birdid.evidence.survey_windows import SurveyWindows
from birdid.progress import Progress
from birdid.store.learned import Effect
from birdid.taxonomy.species import Species
from birdid.web import payloads
from birdid.web.payloads import Json
from birdid.web.queue_api import AHEAD, QueueQuery, audible
from birdid.web.workspace import Workspace
from birdid.wording import counted

LARGEST_UPLOAD_BYTES = 200_000_000

_HITS = 300
_UNNAMED = Species("A similar sound")
_UPLOAD = "upload~"


class SearchQuery(QueueQuery, kw_only=True):
    like: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=50)]
    """Each is `start~end~recording id`, or what `add_example` returned."""


class Upload(msgspec.Struct):
    name: str


def add_example(workspace: Workspace, upload: Upload) -> Json:
    """The request's body is an audio file, which is kept until the workspace stops."""
    flask.request.max_content_length = LARGEST_UPLOAD_BYTES
    token = secrets.token_hex(4)
    path = workspace.uploads / f"{token}-{secure_filename(upload.name)[-80:]}"
    path.write_bytes(flask.request.get_data())
    try:
        with open_audio(path):
            workspace.uploaded[token] = path, upload.name
    except AudioError as error:
        path.unlink()
        raise UsageError(f"{upload.name}: {error.reason}") from None
    return {"example": _UPLOAD + token}


def _example(workspace: Workspace, text: str) -> tuple[Example, Json]:
    """For the search, and for the page."""
    if text.startswith(_UPLOAD):
        if (token := text.removeprefix(_UPLOAD)) not in workspace.uploaded:
            raise UsageError("That example was a file of an earlier sitting. Choose it again under Search.")
        path, name = workspace.uploaded[token]
        return Example(path), {"name": name}
    try:
        start, end, recording_id = text.split("~", 2)
        start_s, end_s = float(start), float(end)
    except ValueError:
        raise UsageError("This address names no example to search with.") from None
    return Example(recording_id, start_s, end_s), payloads.span(
        workspace.results.recording(recording_id), start_s, end_s
    )


def _tally(verdicts: list) -> Json:
    return {"right": verdicts.count("right"), "wrong": verdicts.count("wrong") + verdicts.count("other")}


def search_queue(workspace: Workspace, query: SearchQuery) -> Json:
    """The hits are ranked once, and those with a verdict drop out."""
    only = workspace.filter(query)._replace(species=None)
    examples, shown = zip(*(_example(workspace, text) for text in query.like), strict=True)
    windows = workspace.kept("windows", lambda: SurveyWindows(workspace.results))
    hits = workspace.kept(("hits", query.like, only), lambda: search(windows, examples, only, _HITS))
    species, skipped = workspace.species(query.species) if query.species else _UNNAMED, query.skipped_keys()
    # A hit that was skipped before the sound had a name stays skipped.
    passed = {key[:2] for key in skipped}
    clips: list[Detection] = []

    def find(reach: int) -> list[Detection]:
        """Looks up no more hits than it takes."""
        while True:
            waiting = [clip for clip in clips if not clip.verdict and clip.key[:2] not in passed]
            if len(waiting) >= AHEAD * reach or len(clips) == len(hits):
                return waiting
            spans = [hit[:3] for hit in hits[len(clips) :][: AHEAD * 2]]
            clips.extend(queues.windows(workspace.evidence, species, spans))

    heard, missing = audible(workspace, query, find)
    named = payloads.filtered_species(workspace, query)
    about = {clip.key: {"rank": at + 1, "similarity": hits[at].similarity} for at, clip in enumerate(clips)}
    return _tally([clip.verdict for clip in clips]) | {
        "clips": [payloads.clip(clip) | about[clip.key] | {"species": named} for clip in heard[:AHEAD]],
        "missing": missing,
        "species": named,
        "examples": shown,
    }


def learn_queue(workspace: Workspace, query: QueueQuery) -> Json:
    from birdid.training.transfer.questions import Questions

    evidence, species = workspace.evidence, workspace.species(query.species or "")
    only, skipped = workspace.filter(query)._replace(species=None), query.skipped_keys()
    questions = workspace.kept(("questions", only), lambda: Questions(evidence, only))

    def find(reach: int) -> list[Detection]:
        return queues.windows(
            evidence, species, [hit[:3] for hit in questions.next(species, AHEAD * reach, skipped)]
        )

    clips, missing = audible(workspace, query, find)
    tally = _tally([one.verdict for one in evidence.judgements([species])])
    return tally | {"clips": [payloads.clip(clip) for clip in clips[:AHEAD]], "missing": missing}


def _effect(effect: Effect) -> Json:
    tested = {"before": effect.before, "after": effect.after}
    outcome = {"applied": effect.applied, "new": effect.new, "reason": effect.reason}
    return outcome | {name: one and one._asdict() for name, one in tested.items()}


def state(workspace: Workspace) -> Json:
    """Each species with labels, and what the last learning did to it."""
    heads, labels = workspace.results.heads, workspace.evidence.presence()
    effects = {effect.species: effect for effect in (heads.accounts if heads else workspace.effects)}
    counts = Counter((label.species, label.verdict) for label in labels if label.species.kind == "wildlife")
    rows: list[Json] = []
    for species in sorted({one for one, _ in counts} | effects.keys(), key=lambda one: one.name.casefold()):
        effect = effects.get(species)
        right, wrong = counts[species, "right"], counts[species, "wrong"]
        if effect and not right + wrong:  # A call type, whose labels are those of its species.
            right, wrong = effect.right, effect.wrong
        row = {"species": payloads.species(species), "right": right, "wrong": wrong}
        rows.append(row | {"effect": effect and _effect(effect)})
    notes = list(workspace.learning_notes)
    if heads and (later := {label.id for label in labels if label.id > max(heads.label_ids, default=0)}):
        notes.append(f"{counted(len(later), 'label')} came after learning. Learn again to use them all.")
    rows.sort(key=lambda row: -row["right"] - row["wrong"])
    return {"rows": rows, "is_learned": heads is not None, "notes": notes}


@contextmanager
def _rescoring(workspace: Workspace) -> Iterator[None]:
    if not workspace.rescoring.acquire(blocking=False):
        raise BirdidError("The scores are being changed already. Wait for that to end.")
    try:
        yield
    finally:
        workspace.progress = 0
        workspace.refresh()
        workspace.rescoring.release()


def _progress_of(workspace: Workspace) -> Progress:
    def report(done: float, total: float) -> None:
        workspace.progress = done / total if total else 0

    return report


def progress(workspace: Workspace) -> Json:
    """Of `learn`, `forget` or `embed`, from 0 to 1."""
    return {"share": workspace.progress}


def learn(workspace: Workspace) -> Json:
    from birdid.survey.folder import rewrite_tables
    from birdid.training.transfer import learn as learning

    with _rescoring(workspace):
        learned = learning.learn(workspace.evidence, progress=_progress_of(workspace))
        problems = rewrite_tables(workspace.evidence)
        workspace.effects, workspace.learning_notes = learned.effects, [*learned.notes, *problems]
    return {"applied": sum(effect.applied for effect in learned.effects)}


def forget(workspace: Workspace) -> Json:
    from birdid.survey.folder import rewrite_tables
    from birdid.training.transfer import learn as learning

    with _rescoring(workspace):
        learning.forget(workspace.evidence, _progress_of(workspace))
        workspace.effects, workspace.learning_notes = (), rewrite_tables(workspace.evidence)
    return {}


def embed(workspace: Workspace) -> Json:
    """Makes the embeddings that recordings of an older results folder lack."""
    from birdid.survey.backfill import fill_embeddings

    with _rescoring(workspace):
        errors = fill_embeddings(workspace.results, progress=_progress_of(workspace))
    if errors:
        raise BirdidError(f"{counted(len(errors), 'recording')} could not be read, such as {errors[0]}")
    return {}
