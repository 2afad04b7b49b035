"""Repeats Table 1 of Schlüter 2018 in small, with Koh's networks, and prints the tables of docs/papers.md.

    python benchmarks/papers.py ../shared/data WORK_FOLDER [ROW ...]

Every step is a birdid command, shown as it starts. Finished steps are kept in WORK_FOLDER, so the script can
be stopped and run again. All schedules are fixed in advance: no run stops early on the split that scores it.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

FIXED = "schedule=cosine validate_every=1000000"
TABLE = f"{FIXED} batch_size=256 learning_rate=0.005"
SHORT = f"{FIXED} shortest_s=2.5 longest_s=2.5 validation_s=2.5"
IMAGES = f"{FIXED} validation_s=1"

FIELDS = {"date": "date", "time": "time", "loc": "location", "elev": "elevation"}
NOISES = {"k12": "metadata-k12", "high": "metadata-high-noise", "medium": "metadata"}


def fields(names):
    return f"fields={json.dumps([FIELDS[name] for name in names], separators=(',', ':'))}"


# Row: (recipe, changes, rows that it starts from).
METADATA = {
    "all-none": ("metadata-no-noise", f"{TABLE} epochs=80", []),
    "all-medium": ("metadata", f"{TABLE} epochs=80", []),
    "all-high": ("metadata-high-noise", f"{TABLE} epochs=80", []),
    "waves": ("metadata-waves", "validate_every=1000000", []),
    "all-k12": ("metadata-k12", f"{TABLE} epochs=80", []),
    "all-k12-medium-fg": ("metadata", f"{TABLE} epochs=80 phases=12 targets=fg", []),
    "all-none-fg": ("metadata-no-noise", f"{TABLE} epochs=80 targets=fg", []),
    "all-none-fg-ban": (
        "metadata-no-noise",
        f"{TABLE} epochs=80 targets=fg born_again=true",
        ["all-none-fg"],
    ),
    "all-none-ban": ("metadata-no-noise", f"{TABLE} epochs=80 born_again=true", ["all-none"]),
    **{
        f"no-{gone}-{noise}": (recipe, f"{TABLE} epochs=80 {fields(n for n in FIELDS if n != gone)}", [])
        for gone in FIELDS
        for noise, recipe in NOISES.items()
    },
    **{f"only-{kept}": ("metadata-k12", f"{TABLE} epochs=80 {fields([kept])}", []) for kept in FIELDS},
}
# The updates are what each network gets through in six minutes on one core, or ten on a busy one.
AUDIO = {
    "plain-lme": ("plain-lme", f"{SHORT} updates=1150", []),
    "plain-att16": ("plain-att16", f"{SHORT} updates=1150", []),
    "plain-lme-fgbg": ("plain-lme-fgbg", f"{SHORT} updates=1150", []),
    "plain-lme-ban": ("plain-lme-ban", f"{SHORT} updates=880", ["plain-lme"]),
    "resnet-lme": ("resnet-lme", f"{SHORT} updates=750 batch_size=8", []),
    "resnet-att16": ("resnet-att16", f"{SHORT} updates=750 batch_size=8", []),
    "koh-resnet18": ("koh-resnet18", f"{IMAGES} updates=1150 batch_size=32", []),
    "koh-resnet34": ("koh-resnet34", f"{IMAGES} updates=700 batch_size=32", []),
    "koh-inception": ("koh-inception", f"{IMAGES} updates=180 batch_size=16", []),
    "place-medium": ("metadata", f"{TABLE} updates=1000", []),
    "place-high": ("metadata-high-noise", f"{TABLE} updates=1000", []),
    "joint": ("joint", f"{SHORT} updates=200", ["plain-lme", "place-medium"]),
}
AUDIO_MEMBERS = ["plain-lme", "plain-att16", "plain-lme-ban", "koh-resnet18"]
ENSEMBLES = {
    "A": (AUDIO_MEMBERS, []),
    "B": ([*AUDIO_MEMBERS, "place-medium", "place-high"], []),
    "C": (["plain-lme", "place-medium"], ["--weights", "1,0.33"]),
}


def birdid(*arguments):
    print(shlex.join(["birdid", *map(str, arguments)]), file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "birdid", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if "-o" not in arguments or not arguments[arguments.index("-o") + 1].is_file():
        done.check_returncode()  # a model that is too briefly trained to beat chance is still a row
    return done.stdout


def prepared(data, work):
    if not (work / "prepared" / "recordings.csv").exists():
        birdid("preprocess", data / "xeno-canto" / "recordings.csv", "-o", work / "prepared")
    return work / "prepared"


def source(row, data, work):
    return data / "birdclef2015" if row in METADATA else prepared(data, work)


def model(row, data, work):
    path = work / f"{row}.onnx"
    if not path.exists():
        recipe, changes, sources = (METADATA | AUDIO)[row]
        options = [f"--set={change}" for change in changes.split()]
        options += [f"--from={model(name, data, work)}" for name in sources]
        birdid("train", source(row, data, work), "--recipe", recipe, "-o", path, *options)
    return path


def result(row, data, work):
    path = work / f"{row}.json"
    if not path.exists():
        if row in ENSEMBLES:
            members, options = ENSEMBLES[row]
            models = [model(name, data, work) for name in members]
            command = [
                "ensemble",
                *models,
                "--data",
                prepared(data, work),
                "-o",
                work / f"{row}.onnx",
                *options,
            ]
        else:
            command = ["evaluate", source(row, data, work), "--model", model(row, data, work)]
        path.write_text(birdid(*command, "--split", "valid", "--json"))
    return json.loads(path.read_text())


def main(data, work, rows):
    work.mkdir(parents=True, exist_ok=True)
    print("| Row | MAP-fg | MAP-bg | Top-1 | Top-5 |\n|---|---|---|---|---|")
    for row in rows or [*METADATA, *AUDIO, *ENSEMBLES]:
        scores = result(row, data, work)
        scores = scores.get("held_out", scores)  # an ensemble's cross-validated figures
        figures = (
            f"{scores[key]:.3f}" if key in scores else "" for key in ("map_fg", "map_bg", "top1", "top5")
        )
        print("|", " | ".join([row, *figures]), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
