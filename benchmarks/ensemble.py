"""Times the ensemble search with its cross-validation, on made-up predictions."""

import argparse
import time

import numpy as np

from birdid.training.ensemble.blend import FOLDS, search_and_check
from birdid.training.ensemble.weight_search import Predictions


def made_up(models: int, recordings: int, species: int) -> Predictions:
    """Networks of differing skill that share some of their mistakes. The last quarter are place networks."""
    rng = np.random.default_rng(0)
    foreground, rows = rng.integers(species, size=recordings), np.arange(recordings)
    signal = (rng.random((recordings, species)) < 1 / species).astype(np.float32) * 0.6
    signal[rows, foreground] = 1
    shared = rng.standard_normal(signal.shape, np.float32)
    logits = np.empty((models, *signal.shape), np.float32)
    for own, skill in zip(logits, rng.uniform(0, 6, models), strict=True):
        own[:] = skill * signal + shared + rng.standard_normal(signal.shape, np.float32)
    knows = np.ones((models, species), bool)
    return Predictions(logits, models - models // 4, knows, knows[0], signal > 0, foreground)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"models": 40, "recordings": 3000, "species": 1500, "trials": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    predictions = made_up(size.models, size.recordings, size.species)
    equal, fold_of = predictions.settled(np.ones(size.models)), np.arange(size.recordings) % FOLDS
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    _, held_out = search_and_check(predictions, fold_of, equal, size.trials, 0, lambda done, total: None)
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    row = {
        "Models x recordings x species": f"{size.models} x {size.recordings:,} x {size.species:,}",
        "Trials": f"{size.trials:,}, and as many in each of {FOLDS} folds",
        "Seconds": f"{wall_s:.0f}",
        "CPU seconds": f"{cpu_s:.0f}",
        "MAP, equal weights": f"{predictions.measures(equal).mean():.3f}",
        "MAP, cross-validated": f"{held_out.mean():.3f}",
    }
    for cells in (row, ["---"] * len(row), row.values()):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
