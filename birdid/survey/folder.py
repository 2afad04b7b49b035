"""Taking a results folder for one run: nobody else writes to it, and its scores are never mixed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec

from birdid.errors import BirdidError, UsageError
from birdid.evidence.rule import Evidence
from birdid.files import checksum_of, explaining_writes
from birdid.lock import LOCK_NAME, locked
from birdid.models.model import Model
from birdid.store.context_priors import ContextPriors
from birdid.store.label_log import LABELS_NAME
from birdid.store.registry import REGISTRY_NAME
from birdid.store.repair import open_repaired
from birdid.store.scores import Settings, Store, has_store
from birdid.survey.outputs import RANKING, TABLE_NAMES, write_detections_and_files
from birdid.survey.ranking import RANKING_COLUMNS, ranked, ranking_rows
from birdid.tables.writing import write_csv


@contextmanager
def reserved(folder: Path | None, problems: list[str]) -> Iterator[Store]:
    """The folder's store, checked and up to date. It stays open afterwards, unless the block fails."""
    if folder and not has_store(folder) and not (folder / LOCK_NAME).exists():
        for name in TABLE_NAMES:
            if (folder / name).exists() and not _is_results_folder(folder):
                raise UsageError(f"{folder} has a {name} that would be overwritten. Choose another folder")
    with locked(folder):
        store = open_repaired(folder, problems) if folder else Store(None)
        try:
            yield store
        except BaseException:
            store.close()
            raise


def _is_results_folder(folder: Path) -> bool:
    return any((folder / name).exists() for name in (LABELS_NAME, REGISTRY_NAME))


@contextmanager
def _keeping_edits(store: Store, folder: Path, problems: list[str]) -> Iterator[None]:
    """Around the writing of the tables. People add notes to them in a spreadsheet, which must not be lost."""
    for name, written in store.state().tables.items():
        path = folder / name
        with explaining_writes(path, path):
            if name not in TABLE_NAMES or checksum_of(path) in (None, written):
                continue
            copies = (path.with_suffix(f".edited-{number}.csv") for number in count(1))
            copy = path.rename(next(one for one in copies if not one.exists()))
            problems.append(f"{name} was edited since birdid wrote it. Your version is now {copy}")
    try:
        yield
    finally:
        # Also after a failure, which may have replaced some of them. It must not hide that failure's cause.
        with suppress(BirdidError, OSError), store.transaction() as state:
            state.tables = {
                name: checksum for name in TABLE_NAMES if (checksum := checksum_of(folder / name))
            }


def write_tables(evidence: Evidence, priors: ContextPriors, problems: list[str]) -> None:
    """All the tables of a folder that this process has locked."""
    results = evidence.results
    assert results.folder
    with _keeping_edits(results.store, results.folder, problems):
        write_detections_and_files(evidence, results.folder)
        path = results.folder / RANKING
        if top := results.settings.top:
            rows = ranking_rows(ranked(evidence, priors, top, results.stream_files()))
            write_csv(path, RANKING_COLUMNS, rows)
        else:
            with explaining_writes(path, path):
                path.unlink(missing_ok=True)  # It would be out of date.


def rewrite_tables(evidence: Evidence) -> list[str]:
    """After verdicts, thresholds or scores have changed without a run. Returns what the user should know."""
    results, problems = evidence.results, list[str]()
    if not results.folder:
        return problems
    try:
        with locked(results.folder):
            write_tables(evidence, ContextPriors(results.card, results.model), problems)
    except (BirdidError, OSError) as error:
        problems.append(f"The tables in {results.folder} are not up to date. {error}.")
    return problems


def is_begun(store: Store) -> bool:
    """Whether it holds scores, which bind it to their model and options."""
    return store.settings() is not None and any(entry.status != "failed" for entry in store.entries())


def continued(store: Store, wanted: Settings, model: Model) -> Settings:
    """The settings with which to go on in a store. Refuses any that would give other scores."""
    stored = store.settings()
    if stored is None or not is_begun(store):
        return wanted
    other_folder, card = "or choose another folder with `output=`", store.card()
    if not model.has_identity(stored.model_checksum, card.name, card.version):
        which = "another version of the model" if card.name == model.card.name else "the model"
        advice = "Leave out `model=` or give it the file of that model"
        raise UsageError(f"{store.folder} holds the scores of {which} {card.name}. {advice}, {other_folder}")
    # Format 1 scored each channel by default.
    channel = "each" if (stored.channel, wanted.channel) == ("each", "auto") else wanted.channel
    made_with = ""
    if stored.overlap_s != wanted.overlap_s:
        made_with = f"with `overlap={stored.overlap_s:g}`"
    elif stored.channel != channel:
        made_with = f"with `channel={stored.channel}`"
    elif stored.thorough != wanted.thorough:
        made_with = f"{'with' if stored.thorough else 'without'} `thorough=`"
    if made_with:
        raise UsageError(f"{store.folder} holds scores made {made_with}. Do the same, {other_folder}")
    if wanted.floor < stored.floor:
        raise UsageError(
            f"{store.folder} keeps no scores under {stored.floor:g}. Use no lower threshold, {other_folder}"
        )
    return msgspec.structs.replace(
        wanted,
        model_checksum=stored.model_checksum,
        channel=stored.channel,
        floor=stored.floor,
        site_lists=stored.site_lists | wanted.site_lists,  # Files that this run does not name keep theirs.
    )
