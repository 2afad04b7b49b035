"""What the range rule sets apart, and what it lets in.

python benchmarks/range.py ../shared/data [MODEL]
"""

import datetime
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import birdid
from birdid.datasets.dataset import read_dataset
from birdid.inference.runner import Runner, Segment
from birdid.models.prior import is_expected
from birdid.tables.reading import read_table
from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.names import NameIndex

SOUTHERN_FRANCE = Metadata(datetime.date(2026, 5, 15), latitude=43.8, longitude=4.05)
# A confidence of 0 is never a clear call, which leaves the flat threshold.
RULES = {
    "flat threshold": lambda confidence: 0 * confidence,
    "with clear calls": lambda confidence: confidence,
}


def confidences(model, paths):
    def of_windows(scored):
        return np.concatenate([model.confidence(windows.logits) for windows in scored])

    with Runner([model]) as runner:
        yield from runner.map(of_windows, map(Segment, paths))


def right_names_set_apart(model, index, data):
    recordings = read_dataset(data / "xeno-canto" / "recordings.csv").recordings
    placed = [one for one in recordings if one.metadata.latitude is not None]
    known = [one for one in placed if index.find(one.species) is not None]
    named = []
    for recording, windows in zip(known, confidences(model, [one.path for one in known]), strict=True):
        species = index.find(recording.species)
        if (best := windows[:, species].max()) >= model.card.min_confidence:
            named.append((best, model.prior([recording.metadata]).range_score[0, species]))
    best, range_score = np.array(named).T
    for name, rule in RULES.items():
        share = 1 - is_expected(rule(best), range_score).mean()
        print(f"Xeno-canto, {name}: {share:.1%} of {len(named):,} rightly named recordings are set apart")


def wrong_names_let_in(model, index, data):
    labels = defaultdict(set)
    for row in read_table(data / "nips4b" / "annotations.csv", {"file": (), "scientific_name": ()}).rows:
        labels[data / "nips4b" / row["file"]].add(index.find(row["scientific_name"], wider=True))
    paths = sorted((data / "nips4b" / "audio").iterdir())
    range_score = model.prior([SOUTHERN_FRANCE]).range_score[0]
    wildlife = np.array([species.kind == "wildlife" for species in model.card.species])
    wrong = dict.fromkeys(RULES, 0)
    for path, windows in zip(paths, confidences(model, paths), strict=True):
        detected = (windows >= model.card.min_confidence) & wildlife
        detected[:, list(labels[path] - {None})] = False
        for name, rule in RULES.items():
            wrong[name] += (detected & is_expected(rule(windows), range_score)).sum()
    for name, count in wrong.items():
        print(f"NIPS4B, {name}: {count} wrong detections")


def main(data, name="birdnet-2.4"):
    model = birdid.load(name)
    index = NameIndex(model.card.species)
    right_names_set_apart(model, index, Path(data))
    wrong_names_let_in(model, index, Path(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
