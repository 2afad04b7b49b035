"""Whether calibrated thresholds keep their promise on recordings that they were not fitted on.

    python benchmarks/calibration.py nips4b/annotations.csv --model birdnet-2.4 --overlap 2.5

The table holds timed labels, or is a manifest whose labels cover whole recordings; the audio lies beside it
in `audio/`. The files are split into halves at random. On one half the labels stand in for a reviewer: a
detection is right if a label of its species overlaps it. `calibrate` then sets thresholds, and the other half
shows what precision they give. Prints a Markdown table, with counts as means over the splits.
"""

import argparse
import csv
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from birdid.evidence.rows import Detection
from birdid.evidence.rule import open_evidence
from birdid.store.label_log import COPY_NAME, LABELS_NAME
from birdid.store.labels import Label
from birdid.store.reader import Results
from birdid.store.records import Filter
from birdid.store.thresholds import THRESHOLDS_NAME
from birdid.survey.predict import predict
from birdid.taxonomy.names import NameIndex, identify_fields

PRECISIONS = (0.8, 0.9, 0.95)
LOWEST = 0.01


def annotated_events(table: Path, results: Results) -> dict[tuple[str, str], list[tuple[float, float]]]:
    """By file name and by the model's name for the species."""
    names, events = NameIndex(results.species), defaultdict(list)
    with table.open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream):
            index = names.find(identify_fields(row["scientific_name"], row["common_name"]), wider=True)
            if index is not None:
                key = Path(row.get("file") or row["path"]).name, results.species[index].scientific_name
                events[key].append((float(row.get("start_s") or 0), float(row.get("end_s") or "inf")))
    return events


def is_right(detection: Detection, events: dict) -> bool:
    own = events.get((detection.file.path.name, detection.species.scientific_name), ())
    return any(start < detection.end_s and end > detection.start_s for start, end in own)


def as_label(detection: Detection, events: dict) -> Label:
    return Label(
        recording_id=detection.file.recording_id,
        start_s=detection.start_s,
        end_s=detection.end_s,
        species=detection.species,
        verdict="right" if is_right(detection, events) else "wrong",
        picked="sample",
    )


def one_split(folder: Path, table: Path, seed: int) -> dict[float, Counter]:
    for name in (LABELS_NAME, COPY_NAME, THRESHOLDS_NAME):
        (folder / name).unlink(missing_ok=True)
    with open_evidence(folder) as evidence:
        results = evidence.results
        events, files = annotated_events(table, results), results.files
        order = np.random.default_rng(seed).permutation(len(files))
        fitted, held_out = ([files[i] for i in sorted(half)] for half in np.array_split(order, 2))
        annotated = [results.species[results.species_index[name]] for name in {name for _, name in events}]
        judged = evidence.detections(Filter(annotated, min_confidence=LOWEST), fitted)
        evidence.add([as_label(detection, events) for detection in judged])
        tallies = {}
        for precision in PRECISIONS:
            evidence.save_thresholds(precision)
            species = [one.species for one in evidence.calibrations() if one.origin == "fitted"]
            tally = tallies[precision] = Counter(species=len(species))
            for name, reviewed in (("own", True), ("default", False)):
                kept = [
                    is_right(one, events) for one in evidence.detections(Filter(species), held_out, reviewed)
                ]
                tally.update({f"{name} kept": len(kept), f"{name} right": sum(kept)})
    return tallies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--overlap", type=float, default=0)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        predict(
            asked.table.with_name("audio"),
            model=asked.model,
            output=scratch,
            overlap=asked.overlap,
            embeddings=False,
        ).close()
        splits = [one_split(Path(scratch), asked.table, n) for n in range(asked.splits)]
    print(
        "| Asked | Species calibrated | Held-out precision | Range over splits | Right detections kept "
        "| Default threshold: precision | Right detections kept |"
    )
    print("|---" * 7 + "|")
    for precision in PRECISIONS:
        tallies = [split[precision] for split in splits]
        total = sum(tallies, Counter())
        each = [tally["own right"] / tally["own kept"] for tally in tallies if tally["own kept"]]
        if not each:
            print(f"| {precision} | 0 | | | | | |")
            continue
        print(
            f"| {precision} | {total['species'] / len(splits):.1f} "
            f"| {total['own right'] / total['own kept']:.3f} | {min(each):.2f} to {max(each):.2f} "
            f"| {total['own right'] / len(splits):.0f} "
            f"| {total['default right'] / max(total['default kept'], 1):.3f} "
            f"| {total['default right'] / len(splits):.0f} |"
        )


if __name__ == "__main__":
    main()
