"""The next few clips of the queues that evidence orders: confirm, sample and disagreements."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from birdid.errors import AudioError, UsageError
from birdid.evidence import queues
from birdid.evidence.cells import Cell
from birdid.evidence.rows import Detection
from birdid.store.labels import SampledWindow
from birdid.store.records import Filter
from birdid.web import payloads
from birdid.web.payloads import Json
from birdid.web.workspace import FilterQuery, Workspace

AHEAD = 6
_EACH_GROUP = 2
"""A cell's clip and the one that follows a no. After a yes comes the next cell's."""
_REACHES = (1, 8, 64)


class QueueQuery(FilterQuery, kw_only=True):
    skipped: list[str] = []  # noqa: RUF012  # msgspec copies it
    look_again: bool = False
    """For audio that was missing, and may be back somewhere else."""

    def skipped_keys(self) -> set[SampledWindow]:
        try:
            parts = (key.split("\t", 2) for key in self.skipped)
            return {(recording_id, int(start_ms), name) for recording_id, start_ms, name in parts}
        except ValueError:
            raise UsageError("That is not the key of a clip.") from None


class ConfirmQuery(QueueQuery, kw_only=True):
    per: Literal["site", "day"] = "site"
    order: Literal["best", "earliest"] = "best"
    at_site: str = ""
    at_species: str = ""
    """The cell at which the queue begins."""
    step: Literal[-1, 0, 1] = 0
    """Begin at the open cell before or after that one."""


def audible(
    workspace: Workspace, query: QueueQuery, find: Callable[[int], list[Detection]]
) -> tuple[list[Detection], str]:
    """The clips whose audio is there, and why the first of the others is not.

    `find` takes how many times further than usual to look. Nothing is remembered, so audio may come back.
    """
    if query.look_again and workspace.results.audio_has_moved:
        workspace.refresh()
    problems: dict[int, str] = {}
    for reach in _REACHES:
        clips = find(reach)
        for file in {clip.file.id: clip.file for clip in clips if clip.file.id not in problems}.values():
            try:
                workspace.results.audio_path(file)
                problems[file.id] = ""
            except AudioError as error:
                problems[file.id] = str(error)
        heard = [clip for clip in clips if not problems[clip.file.id]]
        if len(heard) >= min(AHEAD, len(clips)):
            break
    return heard, next(filter(None, problems.values()), "")


def _from_cell(cells: list[Cell], query: ConfirmQuery) -> tuple[list[Cell], int]:
    """The open cells from the query's on, wrapping round, and the place of the first among `cells`."""
    names = [(cell.site, cell.species.scientific_name) for cell in cells]
    at = names.index(name) if (name := (query.at_site, query.at_species)) in names else 0
    at += query.step == 1
    places = [*range(at, len(cells)), *range(at)]
    places = [place for place in places if queues.is_open(cells[place], query.per, query.order)]
    if query.step == -1:
        places = places[-1:] + places[:-1]
    return [cells[place] for place in places], places[0] if places else len(cells)


def confirm(workspace: Workspace, query: ConfirmQuery) -> Json:
    """Site by site. Unexpected species, which are mostly wrong, come after all the others."""
    only, skipped = workspace.filter(query), query.skipped_keys()
    cells = sorted(workspace.cells(query), key=lambda cell: cell.only_unexpected)
    waiting, position = _from_cell(cells, query)

    def find(reach: int) -> list[Detection]:
        each, limit = _EACH_GROUP * reach, AHEAD * reach**2
        return queues.confirm(workspace.evidence, only, query.per, query.order, each, limit, skipped, waiting)

    found, missing = audible(workspace, query, find)
    cell_of = {(cell.site, cell.species): cell for cell in waiting}
    clips: list[Json] = []
    taken = Counter[str]()
    for clip in found:
        cell = cell_of[clip.file.site_or_folder, clip.species]
        group = f"{cell.site}\t{cell.species.scientific_name}\t{clip.date if query.per == 'day' else ''}"
        taken[group] += 1
        if taken[group] <= _EACH_GROUP and len(clips) < AHEAD:
            clips.append(payloads.clip(clip) | {"group": group, "cell": payloads.cell(cell)})
    # Otherwise a confirmed cell may still have days or earlier calls to ask about, which only a scan tells.
    is_countable = (query.per, query.order) == ("site", "best")
    return {
        "clips": clips,
        "missing": missing,
        "species": payloads.filtered_species(workspace, query),
        "left": len(waiting) if is_countable else None,
        "position": position if clips else len(cells),
        "total": len(cells),
    }


def sample(workspace: Workspace, query: QueueQuery) -> Json:
    evidence, species = workspace.evidence, workspace.species(query.species or "")
    only, skipped = Filter(min_confidence=workspace.min_confidence), query.skipped_keys()
    calibration = evidence.calibration(species, workspace.precision)
    clips, missing = audible(
        workspace, query, lambda reach: queues.sample(evidence, species, AHEAD * reach**2, only, skipped)
    )
    return {
        "clips": [payloads.clip(clip) for clip in clips[:AHEAD]],
        "missing": missing,
        "species": payloads.species(species),
        "calibration": payloads.calibration(calibration) | payloads.calibration_plot(calibration),
    }


def disagreements(workspace: Workspace, query: QueueQuery) -> Json:
    evidence, skipped = workspace.evidence, query.skipped_keys()
    disputed = queues.disagreements(evidence)
    waiting = [clip for clip in disputed if clip.key not in skipped]
    clips, missing = audible(workspace, query, lambda reach: waiting[: AHEAD * reach**2])

    def labels_on(clip: Detection) -> list[Json]:
        return [
            payloads.statement(vote.label)
            for judgement in evidence.judgements([clip.species])
            if (judgement.file, judgement.start_s) == (evidence.file_number(clip.file), clip.start_s)
            for vote in judgement.votes
        ]

    shown = [payloads.clip(clip) | {"labels": labels_on(clip)} for clip in clips[:AHEAD]]
    return {"clips": shown, "missing": missing, "left": len(disputed)}
