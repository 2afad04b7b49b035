"""Rebuilds the bundled model and its credits, in weights/.

    python scripts/build_bundled.py ../shared/data WORK_FOLDER

It trains version 1, weights/birdid-mini-1.onnx, further with the default recipe. Needs the `train` extra and
what synthesise_speech.py needs. After a kill, the same command resumes. In WORK_FOLDER/all.csv, `valid` sets
the calibration. Training never touches `test`.
"""

import csv
import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace

from birdid.datasets.dataset import read_dataset
from birdid.datasets.manifest import write_manifest
from birdid.datasets.recording import Recording
from birdid.datasets.splits import folds
from birdid.models.catalog import BUNDLED, load
from birdid.models.file import write_model
from birdid.taxonomy.species import HUMAN_SPEECH

WEIGHTS = Path(__file__).resolve().parents[1] / "weights"
SPLIT_OF_FOLD = ["train", "train", "train", "valid", "test"]
CHANGES = ["epochs=0", "updates=7302", "start_share=0.35"]
THRESHOLD = 0.4
"""Under the least that `train` sets. On `valid` it names more birds, with hardly more false alarms."""


def rows_of(table):
    return list(csv.DictReader(table.read_text("utf-8").splitlines()))


def frogs_and_insects(data):
    """Every fourth subject is kept out, to count false birds on sounds that training never heard."""
    folder = data / "frogs-insects"
    rows = rows_of(folder / "recordings.csv")
    subjects = [row["scientific_name"] or row["path"] for row in rows]
    kept_out = sorted(set(subjects))[3::4]
    for row, subject in zip(rows, subjects, strict=True):
        yield Recording(folder / row["path"], None, split="test" if subject in kept_out else "train")


def gather(data, speech):
    recordings = read_dataset(data / "xeno-canto" / "recordings.csv").recordings
    others = read_dataset(data / "xeno-canto" / "other-species.csv").recordings
    for recording, fold in zip(others, folds(others, len(SPLIT_OF_FOLD)), strict=True):
        recordings.append(replace(recording, species=None, split=SPLIT_OF_FOLD[fold]))
    for path in sorted((data / "no-bird").glob("*/*.opus")):
        # A cry is neither speech nor something that the privacy screen should learn to let through.
        voices = (HUMAN_SPEECH,) if path.parent.name in ("baby_cry", "person_sneeze") else ()
        split = SPLIT_OF_FOLD[int(path.name[0]) - 1]  # ESC-10's folds keep each source's clips together
        recordings.append(Recording(path, None, voices, split=split, recordist="ESC-10", license="CC BY 3.0"))
    recordings += frogs_and_insects(data)
    for path in sorted(speech.glob("*.opus")):
        recordings.append(Recording(path, HUMAN_SPEECH, split="test" if "cori" in path.name else "train"))
    return recordings


def write_credits(data):
    with (WEIGHTS / "CREDITS.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["recordist", "license", "recordings"])
        numbers = {}
        for table in ("recordings.csv", "other-species.csv"):
            for row in rows_of(data / "xeno-canto" / table):
                numbers.setdefault((row["recordist"], row["license"]), []).append(f"XC{row['xc_id']}")
        writer.writerows([*credit, " ".join(numbers[credit])] for credit in sorted(numbers))
        for row in rows_of(data / "frogs-insects" / "recordings.csv"):  # one text gives recordist and licence
            writer.writerow([row["credit_and_licence"], "", Path(row["path"]).stem])


def publish(trained):
    model = load(trained)
    card = replace(
        model.card,
        name=BUNDLED,
        version="2",
        min_confidence=THRESHOLD,
        description="A small model of 129 birds from Europe, the Americas and Asia, and human speech",
        license="CC BY-NC-SA 4.0",
    )
    write_model(WEIGHTS / f"{BUNDLED}.onnx", card, model.parts())


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True)


def main(data, work):
    manifest, trained = work / "all.csv", work / "trained.onnx"
    if not manifest.exists():
        python(Path(__file__).with_name("synthesise_speech.py"), work / "speech")
        write_manifest(manifest, gather(data, work / "speech"))
    if not trained.exists():
        start = ["--from", WEIGHTS / f"{BUNDLED}-1.onnx", "--seed=1"]
        python("-m", "birdid", "train", manifest, "-o", trained, *start, *(f"--set={one}" for one in CHANGES))
    publish(trained)
    write_credits(data)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
