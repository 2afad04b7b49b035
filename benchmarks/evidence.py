"""Times the table of sites by species, verdicts and queues on a made-up survey. Linux only.

    python benchmarks/evidence.py [--detections 1000000] [--keep FOLDER]

Each recording is ten minutes long and has 100 detections of 100 species, and 200 fainter scores, at one of 40
sites. The table is timed before any review, and after 40 sampled verdicts on each of 50 species and one on
each species at each site.
"""

import argparse
import datetime
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from birdid.evidence import queues
from birdid.evidence.rows import Detection
from birdid.evidence.rule import Evidence, open_evidence
from birdid.files import fingerprint
from birdid.models.card import Card
from birdid.sites.context import RecordingContext
from birdid.store.labels import Label, Picked
from birdid.store.reader import Results
from birdid.store.scores import RANK, Entry, Settings, Store, new_scores
from birdid.store.species_index import update_index
from birdid.taxonomy.species import Species

PER_FILE, FAINT, SITES = 100, 200, 40
SPECIES = tuple(Species(f"Genus species{n}", f"Made-up Bird {n}") for n in range(100))
RANDOM = np.random.default_rng(0)


def write_results(folder: Path, detections: int, audio: Path | None = None) -> None:
    """`audio` is a 48 kHz file that stands in for every recording."""
    folder.mkdir(parents=True)
    store, files = Store(folder), detections // PER_FILE
    first = datetime.datetime.fromisoformat("2024-04-01T05:00+02:00")
    with store.transaction():
        store.describe(Card(name="made-up", species=SPECIES, window_s=3), Settings(model_checksum="0" * 64))
        for number in range(files):
            site, start = f"site{number * SITES // files}", first + datetime.timedelta(hours=number % 2000)
            path = folder.parent / site / f"{start:%Y%m%d_%H%M%S}.wav"
            entry = Entry(0, str(path), recording_id=str(number), status="ok", duration_s=900.0)
            if audio:
                entry.path, entry.fingerprint, entry.sample_rate = str(audio), fingerprint(audio), 48_000
            entry.context = RecordingContext(site, start, start.date(), zone="Europe/Amsterdam")
            start_ms = np.arange(PER_FILE + FAINT) * 3000
            species = np.minimum(RANDOM.geometric(0.05, len(start_ms)), len(SPECIES)) - 1
            scores = np.r_[RANDOM.uniform(0.25, 1, PER_FILE), RANDOM.uniform(0.01, 0.12, FAINT)]
            store.save(entry)
            stored = new_scores(start_ms, start_ms + 3000, species, RANDOM.permutation(scores))
            store.save_scores(entry.id, stored, np.empty(0, RANK))
    with store.transaction():
        store.save_order(*Results(store).order)
    update_index(store)
    store.close()


def answer(clip: Detection, picked: Picked) -> Label:
    return Label(
        recording_id=clip.file.recording_id,
        start_s=clip.start_s,
        end_s=clip.end_s,
        species=clip.species,
        verdict="right" if RANDOM.random() < 0.3 + clip.confidence * 0.8 else "wrong",
        picked=picked,
    )


def review(folder: Path) -> None:
    with open_evidence(folder) as evidence:
        evidence.add(
            [answer(clip, "sample") for one in SPECIES[:50] for clip in queues.sample(evidence, one, 40)]
        )
        evidence.add([answer(clip, "confirm") for clip in queues.confirm(evidence)[::2]])
        evidence.save_thresholds()


def report(name: str, work: Callable[[], object], repeats: int = 1) -> None:
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"| {name} | {median(walls) * 1000:,.0f} | {median(cpus) * 1000:,.0f} | {megabytes:.0f} |", flush=True
    )


def open_table(folder: Path) -> None:
    with open_evidence(folder) as evidence:
        evidence.cells()


def step(evidence: Evidence, queue: Callable[[], list[Detection]], picked: Picked) -> Callable[[], None]:
    """Saves a verdict, and gets the table and the next clips."""
    clips = queue()

    def once() -> None:
        evidence.add([answer(clips[0], picked)])
        evidence.cells()
        clips[:] = queue()

    return once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--detections", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="Copy the reviewed results to this folder.")
    asked = parser.parse_args()
    print("| Step | Wall, ms | CPU, ms | Peak memory so far, MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work, ProcessPoolExecutor(1) as pool:
        folder = Path(work, "results")
        pool.submit(write_results, folder, asked.detections).result()
        report("Open, and the table, before any review", lambda: open_table(folder))
        pool.submit(review, folder).result()
        with open_evidence(folder) as evidence:
            report(f"The same with {len(evidence.labels()):,} verdicts", lambda: open_table(folder))
            evidence.cells()
            confirming = step(evidence, lambda: queues.confirm(evidence, limit=3), "confirm")
            report("A verdict to confirm, the table and the next clips", confirming, 20)
            sampling = step(evidence, lambda: queues.sample(evidence, SPECIES[0], 3), "sample")
            report("The same in a sample of the commonest species", sampling, 20)
        if asked.keep:
            shutil.copytree(folder, asked.keep)


if __name__ == "__main__":
    main()
