"""Times whole `birdid export` processes on made-up results. Linux only.

    python benchmarks/export.py [--detections 100000 1000000] [--formats csv raven ...]

Each recording is ten minutes long and has 100 detections of 100 species, from 40 sites. There is no audio, so
clips are not timed.
"""

import argparse
import datetime
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from peer import timed

FORMATS = ["csv", "csv --merge", "parquet", "raven", "audacity", "kaleidoscope", "birdnet", "occupancy"]
PER_FILE, SITES = 100, 40


def write_results(folder: Path, detections: int) -> None:
    import msgspec
    import numpy as np

    from birdid.models.card import Card
    from birdid.sites.context import RecordingContext
    from birdid.store.scores import RANK, SCORE, Entry, Settings, Store
    from birdid.taxonomy.species import Species

    folder.mkdir()
    species = tuple(Species(f"Genus species{n}", f"Made-up Bird {n}", f"bird{n}") for n in range(100))
    store, random, files = Store(folder), np.random.default_rng(0), detections // PER_FILE
    first = datetime.datetime.fromisoformat("2024-04-01T05:00+02:00")
    with store.transaction():
        store.describe(Card(name="made-up", species=species, window_s=3), Settings(model_checksum="0" * 64))
        for number in range(files):
            site, start = f"site{number % SITES}", first + datetime.timedelta(days=90 * number / files)
            start = start.replace(microsecond=0)
            path = folder.parent / site / f"{start:%Y%m%d_%H%M%S}.wav"
            entry = Entry(None, str(path), key=str(number), status="ok", duration_s=600.0, sample_rate=48_000)
            entry.placement = msgspec.json.encode(
                RecordingContext(
                    site, start, start.date(), zone="Europe/Amsterdam", latitude=52.1, longitude=4.5
                )
            )
            scores = np.empty(PER_FILE, SCORE)
            scores["start_ms"] = np.sort(random.choice(200, PER_FILE, replace=False)) * 3000
            scores["end_ms"] = scores["start_ms"] + 3000
            scores["species"] = np.minimum(random.geometric(0.05, PER_FILE), len(species)) - 1
            scores["confidence"] = random.uniform(0.3, 1, PER_FILE)
            store.save(entry)
            store.save_scores(entry, scores, np.empty(0, RANK))
    store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detections", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", default=FORMATS)
    options = parser.parse_args()
    print("| Format | Detections | Seconds | CPU seconds | Peak memory (MB) |\n|---|---|---|---|---|")
    for detections in options.detections:
        with tempfile.TemporaryDirectory() as work, ProcessPoolExecutor(1) as pool:
            results = Path(work, "results")
            # In another process, because a child's peak memory starts at its parent's.
            pool.submit(write_results, results, detections).result()
            for name in options.formats:
                command = [sys.executable, "-m", "birdid", "export", results, "--format", *name.split()]
                run = timed(command, Path(work, "log.txt"))
                figures = f"{run.seconds:.1f} | {run.cpu_seconds:.1f} | {run.megabytes:.0f}"
                print(f"| {name} | {detections:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
