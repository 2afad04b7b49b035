"""Times whole processes that export made-up results, or read them from Python. Linux only.

    python benchmarks/export.py [--detections 100000 1000000] [--only csv table ...] [--keep FOLDER]

Each recording is ten minutes long and has 100 detections of 100 species, from 40 sites in 90 days. A thousand
detections have verdicts. There is no audio, so clips and queues are not timed, and no embeddings:
benchmarks/learning.py times search and learning.
"""

import argparse
import datetime
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from peer import timed

FORMATS = [
    *("species", "occupancy", "occupancy --occasion night --hours sunset..sunrise+4h"),
    *(
        "dwca",
        "dwca --evidence any",
        "csv",
        "parquet",
        "raven",
        "audacity",
        "kaleidoscope",
        "birdnet",
        "labels",
    ),
]
CALLS = {
    "species_by_site": "survey.species_by_site()",
    "one species": "survey.table(species='Made-up Bird 30')",
    "detections": "sum(1 for _ in survey.detections())",
    "occupancy()": "survey.occupancy()",
    "table": "survey.table()",
}
PER_FILE, SITES, SPECIES, VERDICTS = 100, 40, 100, 1000


def write_results(folder: Path, detections: int) -> None:
    import numpy as np

    from birdid.evidence.rule import open_evidence
    from birdid.models.card import Card
    from birdid.sites.context import RecordingContext
    from birdid.store.labels import Label
    from birdid.store.reader import Results
    from birdid.store.scores import RANK, Entry, Settings, Store, new_scores
    from birdid.store.species_index import update_index
    from birdid.taxonomy.species import Species

    folder.mkdir(parents=True)
    epithets = (f"{chr(97 + number // 26)}{chr(97 + number % 26)}us" for number in range(SPECIES))
    species = tuple(Species(f"Genus {name}", f"Made-up Bird {n}") for n, name in enumerate(epithets))
    store, random, files = Store(folder), np.random.default_rng(0), detections // PER_FILE
    first, labels = datetime.datetime.fromisoformat("2024-04-01T05:00+02:00"), []
    with store.transaction():
        store.describe(Card(name="made-up", species=species, window_s=3), Settings(model_checksum="0" * 64))
        for number in range(files):
            site = f"site{number % SITES}"
            start = first + datetime.timedelta(days=90 * number // files, minutes=10 * (number // SITES % 12))
            path = folder.parent / site / f"{start:%Y%m%d_%H%M%S}.wav"
            entry = Entry(0, str(path), recording_id=str(number), status="ok", duration_s=600.0)
            entry.sample_rate = 48_000
            entry.context = RecordingContext(site, start, start.date(), None, "Europe/Paris", 52.1, 4.5)
            starts = np.sort(random.choice(200, PER_FILE, replace=False)) * 3000
            heard = np.minimum(random.geometric(0.05, PER_FILE), SPECIES) - 1
            scores = new_scores(starts, starts + 3000, heard, random.uniform(0.3, 1, PER_FILE))
            store.save(entry)
            store.save_scores(entry.id, scores, np.empty(0, RANK))
            if number % max(files // VERDICTS, 1) == 0:
                span = {
                    "start_s": starts[0] / 1000,
                    "end_s": starts[0] / 1000 + 3,
                    "species": species[heard[0]],
                }
                labels.append(Label(recording_id=str(number), **span, verdict="right", picked="confirm"))
    with store.transaction():
        store.save_order(*Results(store).order)
    update_index(store)
    store.close()
    with open_evidence(folder) as evidence:
        evidence.add(labels)


def commands(results: Path) -> dict[str, list]:
    export = [sys.executable, "-m", "birdid", "export", results, "--format"]
    opening = "import sys, birdid; survey = birdid.open(sys.argv[1]); "
    calls = {name: [sys.executable, "-c", opening + code, results] for name, code in CALLS.items()}
    return {name: [*export, *name.split()] for name in FORMATS} | calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detections", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--only", nargs="+", default=[*FORMATS, *CALLS])
    parser.add_argument("--keep", type=Path, help="Keep the made-up results here, and use them again.")
    options = parser.parse_args()
    print("| Job | Detections | Seconds | CPU seconds | Peak memory (MB) |\n|---|---|---|---|---|")
    for detections in options.detections:
        with tempfile.TemporaryDirectory() as work, ProcessPoolExecutor(1) as pool:
            results = Path(options.keep or work, f"results-{detections}")
            if not results.exists():
                # In another process, because a child's peak memory starts at its parent's.
                pool.submit(write_results, results, detections).result()
            for name in options.only:
                run = timed(commands(results)[name], Path(work, "log.txt"))
                figures = f"{run.seconds:.1f} | {run.cpu_seconds:.1f} | {run.megabytes:.0f}"
                print(f"| {name} | {detections:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
