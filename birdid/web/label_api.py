"""Giving, changing and taking back verdicts, and their history. Each change names its entry by id."""

from collections import defaultdict
from collections.abc import Callable

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from birdid.errors import UsageError
from birdid.store import queries
from birdid.store.labels import Label, Picked, Rejection, Verdict
from birdid.store.records import Filter
from birdid.web import payloads
from birdid.web.payloads import Json
from birdid.web.workspace import FilterQuery, Workspace

_EARLIER_SHOWN = 4


class NewLabel(msgspec.Struct):
    recording: str
    start_s: float
    end_s: float
    species: str
    verdict: Verdict
    picked: Picked
    other_species: str | None = None
    comment: str = ""
    call_type: str = ""
    low_hz: float | None = None
    high_hz: float | None = None


class LabelChange(msgspec.Struct):
    id: int
    verdict: Verdict | UnsetType = UNSET
    other_species: str | UnsetType = UNSET
    comment: str | UnsetType = UNSET
    call_type: str | UnsetType = UNSET


class NewRejection(msgspec.Struct):
    species: str
    site: str | None = None
    comment: str = ""


class EntryId(msgspec.Struct):
    id: int | None = None


class HistoryQuery(FilterQuery, kw_only=True):
    limit: int = 100
    including: int = 0
    """The `first_id` of an entry that the list must reach."""


def _saved(workspace: Workspace, write: Callable[[], Label | Rejection]) -> Json:
    """Saying the same again writes nothing, and leaves the page nothing to undo."""
    before = workspace.last_entry()
    entry = write()
    return payloads.entry(workspace, entry) | {"is_new": entry.id > before}


def add_label(workspace: Workspace, new: NewLabel) -> Json:
    fields = msgspec.structs.asdict(new)
    fields["recording_id"] = fields.pop("recording")
    fields["species"] = workspace.species(new.species)
    fields["other_species"] = workspace.species(new.other_species) if new.other_species else None
    return _saved(workspace, lambda: workspace.evidence.label(**fields))


def change_label(workspace: Workspace, change: LabelChange) -> Json:
    """Another reviewer's label stays theirs: this reviewer's answer is added beside it."""
    evidence, fields = workspace.evidence, msgspec.to_builtins(change)
    old = evidence.entry(fields.pop("id"))
    if change.other_species is not UNSET:
        fields["other_species"] = workspace.species(change.other_species)
    if isinstance(old, Label) and old.reviewer and old.reviewer != evidence.reviewer:
        if change.verdict is UNSET:
            raise UsageError(f"That label is by {old.reviewer}. Give a verdict of your own first.")
        span = old.recording_id, old.start_s, old.end_s, old.species
        fields |= {"picked": "browse", "low_hz": old.low_hz, "high_hz": old.high_hz}
        return _saved(workspace, lambda: evidence.label(*span, **fields)) | {"beside": old.reviewer}
    return _saved(workspace, lambda: evidence.change(old.id, **fields))


def withdraw(workspace: Workspace, which: EntryId) -> Json:
    return _saved(workspace, lambda: workspace.evidence.withdraw(which.id or 0))


def reject(workspace: Workspace, new: NewRejection) -> Json:
    return _saved(
        workspace, lambda: workspace.evidence.reject(workspace.species(new.species), new.site, new.comment)
    )


def undo(workspace: Workspace, which: EntryId) -> Json:
    """Without an id, it takes this reviewer's last verdict of an earlier sitting, which is no other tab's."""
    evidence, entry_id = workspace.evidence, which.id
    if entry_id is None:
        earlier = [
            label.id
            for label in evidence.labels()
            if label.id <= workspace.earlier_entries
            and label.reviewer == evidence.reviewer
            and not label.source
        ]
        if not earlier:
            raise UsageError("This tab has nothing to undo. Any verdict can be changed in the history.")
        entry_id = earlier[-1]
    return payloads.entry(workspace, evidence.undo(entry_id))


def history(workspace: Workspace, query: HistoryQuery) -> Json:
    """A row for each clip or rejection, placed by its first verdict, so that a change moves no row."""
    versions = defaultdict(list)
    for said in reversed(workspace.evidence.history()):
        versions[said.subject].append(said)
    only = workspace.filter(query)
    rows = [row for row in reversed(versions.values()) if _is_selected(workspace, row[-1], only)]
    reach = next((place + 1 for place, row in enumerate(rows) if row[0].id == query.including), 0)
    entries = [
        payloads.entry(workspace, latest)
        | {
            "first_id": (earlier or [latest])[0].id,
            "earlier": [payloads.statement(one) for one in earlier[::-1][:_EARLIER_SHOWN]],
        }
        for *earlier, latest in rows[: max(query.limit, reach)]
    ]
    return {"entries": entries, "total": len(rows), "species": payloads.filtered_species(workspace, query)}


def _is_selected(workspace: Workspace, said: Label | Rejection, only: Filter) -> bool:
    named = [said.species, said.other_species] if isinstance(said, Label) else [said.species]
    if only.species and set(named).isdisjoint(only.species):
        return False
    if isinstance(said, Rejection):
        return not only.sites or said.site is None or said.site in only.sites
    file = workspace.results.file_by_id.get(said.recording_id)
    if file is None or not queries.selects(file, only):
        return False
    return bool(queries.in_period([file], np.array([0]), np.array([said.start_s]), only)[0])
