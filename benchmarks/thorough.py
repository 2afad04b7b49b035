"""What `--thorough` gains on each labelled passive set, and its false detections where there is no bird.

python benchmarks/thorough.py ../shared/data [--model birdnet-2.4] [--sets NIPS4B ...]
"""

import argparse
import csv
import tempfile
from pathlib import Path

from birdid import evaluate, load, predict

SIERRA = "soundscapes/BLKFR-10-CPL_20190611_093000"
POWDERMILL = "soundscapes/Recording_1_Segment_07"
LABELLED = {
    "NIPS4B": ("nips4b/audio", "nips4b/annotations.csv", 5),
    "Sierra": (f"{SIERRA}.mp3", f"{SIERRA}.csv", 5),
    "Powdermill": (f"{POWDERMILL}-snippet.wav", f"{POWDERMILL}.Table.1.selections.txt", 5),
    "Australia": ("passive/australia/audio", "passive/australia/annotations.csv", 5),
    "Kenya": ("passive/kenya/audio", "passive/kenya/annotations.csv", 60),
    "Turaco": ("passive/kenya/audio", "passive/kenya/turaco_10s.csv", 10),
}
BIRDLESS = ("birdless", "frogs-insects")


def turaco_labels(table: Path, folder: Path) -> Path:
    with table.open() as theirs, (folder / "turaco.csv").open("w") as ours:
        ours.write("file,start_s,end_s,scientific_name\n")
        for row in csv.DictReader(theirs):
            name = "Tauraco hartlaubi" if row["turaco_present"] == "1" else "noise"
            ours.write(f"{row['file']},{row['start_s']},{row['end_s']},{name}\n")
    return folder / "turaco.csv"


def bird_detections(folder: Path, model, thorough: bool) -> int:
    """Frogs and insects are not counted: there they may be right."""
    birds = {one.scientific_name for one in model.card.species if one.code}
    with predict(folder, model=model, thorough=thorough) as found:
        return sum(row["scientific_name"] in birds for row in found.table())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="birdnet-2.4")
    parser.add_argument("--sets", nargs="+", choices=[*LABELLED, *BIRDLESS], default=[*LABELLED, *BIRDLESS])
    options = parser.parse_args()
    model, data = load(options.model), options.data
    print("| Set | Measure | Plain | Thorough |\n|---|---|--:|--:|")
    for name in options.sets:
        if name in BIRDLESS:
            plain, thorough = (bird_detections(data / name, model, flag) for flag in (False, True))
            print(f"| {name} | Detections of birds | {plain} | {thorough} |", flush=True)
            continue
        audio, labels, segment_s = LABELLED[name]
        with tempfile.TemporaryDirectory() as folder:
            table = turaco_labels(data / labels, Path(folder)) if name == "Turaco" else data / labels
            plain, thorough = (
                evaluate(
                    data / audio, model, annotations=table, segment_s=segment_s, metadata=False, thorough=flag
                )
                for flag in (False, True)
            )
        for measure in ("cmap", "recall", "precision"):
            print(
                f"| {name} | {measure} | {plain[measure] or 0:.3f} | {thorough[measure] or 0:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
