"""Reading and rescoring a made-up season's store: 1,000 hours, 10 million scores, BirdNET's embedding size.

    python benchmarks/store.py [--hours 1000] [--minutes 6 1] [--folder SCRATCH]

`--minutes` are the lengths of the files, a season for each. A thousand hours need 2 GB in SCRATCH.
Each figure comes from a new process, with the files in the system's cache.
"""

import argparse
import datetime
import multiprocessing
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from birdid.inference.embeddings import Quantised
from birdid.models.card import Card
from birdid.sites.context import RecordingContext
from birdid.store.learned import Heads, Layer, Readout
from birdid.store.reader import Results, open_results
from birdid.store.records import Filter
from birdid.store.repair import drop_lost_embeddings
from birdid.store.rescoring import set_heads
from birdid.store.scores import RANK, Entry, Settings, Store, new_scores
from birdid.store.species_index import update_index
from birdid.taxonomy.species import Species

SITES, CLASSES, WIDTH, HEADS = 40, 6522, 1024, 50
SCORES_AN_HOUR = 10_000
SPECIES = tuple(Species(f"Genus species{number}", f"Made-up Bird {number}") for number in range(CLASSES))


def write_store(folder: Path, hours: int, minutes: int) -> None:
    """A tenth of the scores are detections. Species are as uneven as in a wood: the first has 8% of all."""
    folder.mkdir()
    store, random = Store(folder), np.random.default_rng(0)
    files, windows, count = hours * 60 // minutes, minutes * 20, round(SCORES_AN_HOUR * minutes / 60)
    start_ms = np.arange(windows) * 3000
    vectors = Quantised(
        random.integers(0, 128, (windows, WIDTH), np.int8), np.full(windows, 0.01, np.float32)
    )
    first = datetime.datetime.fromisoformat("2024-04-01T05:00+02:00")
    with store.transaction():
        store.describe(Card(name="made-up", species=SPECIES, window_s=3), Settings(model_checksum="0" * 64))
        for number in range(files):
            site, start = f"site{number * SITES // files}", first + datetime.timedelta(minutes=15 * number)
            path = folder.parent / site / f"{start:%Y%m%d_%H%M%S}.wav"
            entry = Entry(0, str(path), recording_id=f"{number:020}", status="ok", duration_s=minutes * 60.0)
            entry.context = RecordingContext(
                site, start, start.date(), start.time(), "Europe/Paris", 52.1, 4.5
            )
            starts = np.sort(random.choice(start_ms, count))
            species = (CLASSES ** random.random(count)).astype(int) - 1
            is_clear = random.random(count) < 0.1
            raw = np.where(is_clear, random.uniform(0.25, 1, count), 0.01 * 25 ** random.random(count) ** 2)
            store.save_embeddings(entry, [(start_ms, start_ms + 3000, vectors)])
            store.save(entry)
            store.save_scores(entry.id, new_scores(starts, starts + 3000, species, raw), np.empty(0, RANK))
    with store.transaction():
        store.save_order(*Results(store).order)
    update_index(store)


def made_up_heads() -> Heads:
    weights = np.random.default_rng(0).normal(0, 1, (WIDTH, HEADS)).astype(np.float32)
    ones = np.ones(HEADS, np.float32)
    return Heads(
        species=SPECIES[:HEADS],
        sources=tuple(range(HEADS)),
        centre=np.full(WIDTH, 0.6, np.float32),
        layer=Layer(weights, -5 * ones, 5 * ones, ones),
        readout=Readout(weights / 1000, -6 * ones, 0.01),
        threshold_logit=-1.1,
    )


def check(results: Results) -> None:
    results.store.check()
    drop_lost_embeddings(results.store)


STEPS = {
    "Open, and list the files": lambda results: len(results.files),
    "The commonest species, to the floor": lambda results: len(
        results.scan(Filter(species=SPECIES[:1], min_confidence=0.01))
    ),
    "One site": lambda results: len(results.scan(Filter(sites=["site7"]))),
    "All detections": lambda results: len(results.scan()),
    "All embeddings": lambda results: sum(len(block.file) for block in results.embeddings()),
    "Check everything, as predict does": check,
    f"Rescore {HEADS} species": lambda results: set_heads(results, made_up_heads()),
}


def measure(folder: Path, step: str) -> str:
    began, began_cpu = time.perf_counter(), time.process_time()
    results = open_results(folder)
    if step != next(iter(STEPS)):
        assert results.files
        began, began_cpu = time.perf_counter(), time.process_time()
    rows = STEPS[step](results)
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - began_cpu
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{step} | {f'{rows:,}' if rows else ''} | {seconds:.2f} | {cpu_seconds:.2f} | {megabytes:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=1000)
    parser.add_argument("--minutes", type=int, nargs="+", default=[6, 1])
    parser.add_argument("--folder")
    options = parser.parse_args()
    print("| Files | Step | Rows | Seconds | CPU seconds | Peak memory (MB) |\n|---|---|---|---|---|---|")
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch, fresh:
        folder = Path(scratch) / "results"
        for minutes in options.minutes:
            fresh.submit(write_store, folder, options.hours, minutes).result()
            for step in STEPS:
                figures = fresh.submit(measure, folder, step).result()
                print(f"| {options.hours * 60 // minutes:,} | {figures} |", flush=True)
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
