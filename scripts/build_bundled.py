"""Rebuilds the bundled model and its credits, in weights/.

    python scripts/build_bundled.py ../shared/data WORK_FOLDER

Needs the `train` extra and what synthesise_speech.py needs. After a kill, the same command resumes.
In WORK_FOLDER/all.csv, `valid` sets the calibration and the threshold. Training never touches `test`.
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
    for path in sorted(speech.glob("*.opus")):
        recordings.append(Recording(path, HUMAN_SPEECH, split="test" if "cori" in path.name else "train"))
    return recordings


def write_credits(data):
    with (WEIGHTS / "CREDITS.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["recordist", "license", "xeno_canto_numbers"])
        numbers = {}
        for table in ("recordings.csv", "other-species.csv"):
            for row in csv.DictReader((data / "xeno-canto" / table).read_text("utf-8").splitlines()):
                numbers.setdefault((row["recordist"], row["license"]), []).append(f"XC{row['xc_id']}")
        writer.writerows([*credit, " ".join(numbers[credit])] for credit in sorted(numbers))


def publish(trained):
    model = load(trained)
    card = replace(
        model.card,
        name=BUNDLED,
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
        python("-m", "birdid", "train", manifest, "-o", trained)
    publish(trained)
    write_credits(data)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
