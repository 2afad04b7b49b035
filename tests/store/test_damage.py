"""Damage is named, never read as other rows, and costs only what it hit."""

import shutil

import numpy as np
import pytest

from birdid.store.database import DamageError
from birdid.store.reader import open_results
from tests.tones import BLACKBIRD, GREAT_TIT, tone

FILES = 12


@pytest.fixture
def whole(season):
    for number in range(FILES):
        season.add(f"{number}.wav", tone(BLACKBIRD, 12) + tone(GREAT_TIT, 12, level=0.04 + number / 1000))
    season.options = ("--overlap", 2.5, "--lat", 52, "--lon", 4, "--top", 2, "--workers", 1)
    season.run(*season.options)
    return season


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def read_all(folder):
    with open_results(folder) as results:
        rows = b"".join(batch.rows.tobytes() for batch in results.batches())
        vectors = b"".join(block.vectors.roots().tobytes() for block in results.embeddings())
        return results.files, rows, np.sort(results.scan()).tobytes(), vectors


def trials(size):
    """The header and the middle of each page, with zeros and with noise in turn."""
    random = np.random.default_rng(0)
    for number, offset in enumerate([16, 62, 100, *range(0, size - 512, 4096), *range(3584, size, 4096)]):
        yield offset, random.bytes(512) if number % 3 else bytes(512)


def test_overwritten_bytes_are_named_or_harmless(whole):
    store, expected = whole.results / "scores.sqlite", read_all(whole.results)
    content, named = store.read_bytes(), 0
    for offset, noise in trials(len(content)):
        store.write_bytes(content)
        overwrite(store, offset, noise)
        try:
            assert read_all(whole.results) == expected, offset
        except DamageError as error:
            named += "scores.sqlite is damaged" in str(error)
    assert named > 10


def test_a_run_repairs_the_store_and_analyses_only_what_was_hit(whole, analysed):
    tables, kept, redone = whole.tables(), shutil.copytree(whole.results, whole.root / "kept"), []
    for offset, noise in trials((kept / "scores.sqlite").stat().st_size):
        shutil.copytree(kept, whole.results, dirs_exist_ok=True)
        overwrite(whole.results / "scores.sqlite", offset, noise)
        analysed.clear()
        said = whole.run(*whole.options).err
        assert whole.tables() == tables, offset
        assert "scores.sqlite was damaged" in said or not analysed
        redone.append(len(analysed))
    assert np.median(redone) <= 2 < max(redone)
    assert not any(redone[:3])  # The header of the file is no loss.


def test_a_store_past_repair_is_set_aside(whole):
    tables = whole.tables()
    (whole.results / "scores.sqlite").write_bytes(b"damaged " * 1000)
    assert "past repair" in whole.run(*whole.options).err
    assert (whole.results / "scores.damaged.sqlite").read_bytes() == b"damaged " * 1000
    assert whole.tables() == tables


@pytest.mark.parametrize("noise", [bytes(512), np.random.default_rng(0).bytes(512)], ids=["zeros", "noise"])
def test_damaged_embeddings_are_named_and_made_anew(whole, analysed, noise):
    expected = read_all(whole.results)[1:]
    overwrite(whole.results / "embeddings.bin", 4000, noise)
    with pytest.raises(DamageError, match=r"embeddings.bin is damaged, in the part for 1.wav"):
        read_all(whole.results)
    analysed.clear()
    assert "embeddings.bin was damaged" in whole.run(*whole.options).err
    assert (analysed, read_all(whole.results)[1:]) == (["1.wav"], expected)


def test_a_damaged_registry_costs_no_id(whole):
    tables = whole.tables()
    overwrite(whole.results / "recordings.sqlite", 4096, bytes(512))
    whole.run(*whole.options)
    (whole.results / "scores.sqlite").unlink()
    whole.run(*whole.options)
    assert whole.tables() == tables
