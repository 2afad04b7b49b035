"""Checking a whole store before a run, and making it anew from whatever is not damaged."""

import shutil
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from birdid.files import replacing
from birdid.store.database import DamageError
from birdid.store.migration import new_store_at, open_store
from birdid.store.scores import RANK, SCORE, STORE_NAME, Store
from birdid.wording import counted

DAMAGED_NAME = "scores.damaged.sqlite"

_PAGE_COUNT = slice(28, 32)  # In SQLite's header. With 0 there, it goes by the size of the file.


def open_repaired(folder: Path, problems: list[str]) -> Store:
    """The caller holds the folder's lock. Files whose scores were lost are left as failed, to be redone."""
    with suppress(DamageError), closing(open_store(folder, is_locked=True)) as store:
        store.check()
        return Store(folder)
    path, damaged = folder / STORE_NAME, folder / DAMAGED_NAME
    shutil.copyfile(path, damaged)
    with replacing(path) as temporary, closing(new_store_at(temporary, folder)) as store:
        lost = _salvage(damaged, store)
    if lost is None:
        problems.append(f"{path} was damaged past repair, and is made anew. The old file is now {damaged}.")
    else:
        damaged.unlink()
        outcome = f"The scores of {counted(lost, 'file')} had to be made anew" if lost else "Nothing was lost"
        problems.append(f"{path} was damaged, and has been repaired. {outcome}.")
    return Store(folder)


def _salvage(damaged: Path, store: Store) -> int | None:
    """How many files were lost, or None if all were."""
    assert store.database.path
    # The first page holds only the list of tables, which is the same in every store.
    [(page_size,)] = store.database.run("PRAGMA page_size")
    first_page = bytearray(store.database.path.read_bytes()[:page_size])
    first_page[_PAGE_COUNT] = bytes(4)
    original = _write_start(damaged, bytes(first_page))
    with suppress(DamageError), closing(Store(store.folder, damaged)) as old, store.transaction() as state:
        if store.copy_survey(old):
            return sum(not _copy_file(old, store, file_id) for file_id in range(1, state.files + 1))
    _write_start(damaged, original)
    return None


def _write_start(path: Path, content: bytes) -> bytes:
    """Returns what was there."""
    with path.open("r+b") as file:
        before = file.read(len(content))
        file.seek(0)
        file.write(content)
    return before


def _copy_file(old: Store, store: Store, file_id: int) -> bool:
    store.forget(file_id)
    try:
        entry = next(old.entries([file_id]), None)
    except DamageError:
        return False
    if entry is None:
        return True
    try:
        scores, ranking = old.scores(file_id), old.ranking(file_id)
        is_whole = True
    except DamageError:
        scores, ranking, is_whole = np.empty(0, SCORE), np.empty(0, RANK), False
        entry.status, entry.duration_s, entry.windows = "failed", 0, 0
        entry.sound, entry.duplicate_of = "", 0
        entry.faults = (("unreadable", "its stored scores were damaged: run birdid predict on it again"),)
    store.save(entry)
    store.save_scores(file_id, scores, ranking)
    return is_whole


def drop_lost_embeddings(store: Store) -> list[int]:
    """Files whose embeddings are deleted or damaged then have none. Returns the ids of the damaged."""
    if not store.state().embedding_rows:
        return []
    stored = store.embedding_file()
    present = stored.rows_present()
    spans = {one.id: range(one.first_window, one.first_window + one.windows) for one in store.entries()}
    ids = [file_id for file_id, span in spans.items() if span.stop <= present]
    damaged = {ids[place] for _, hit in stored.read([spans[one] for one in ids]) for place in hit.tolist()}
    missing = {file_id for file_id, span in spans.items() if span and span.stop > present}
    if damaged or missing:
        with store.transaction() as state:
            state.embedding_rows = min(state.embedding_rows, present)
            for entry in store.entries(sorted(damaged | missing)):
                entry.first_window = entry.windows = 0
                store.save(entry)
    return sorted(damaged)
