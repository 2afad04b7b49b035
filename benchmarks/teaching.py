"""What teaching gains, on recordings that were not learned from. Every taught model is saved, and run.

python benchmarks/teaching.py WORK_FOLDER [--base birdnet-2.4] [--sets xeno-canto nips4b]
"""

import argparse
import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from birdid.audio.find import find_audio
from birdid.audio.stream import read_mono
from birdid.datasets.dataset import read_dataset
from birdid.datasets.recording import Dataset, Recording
from birdid.datasets.splits import folds
from birdid.datasets.timed import read_soundscapes
from birdid.evaluation.metrics import cmap, map_fg, top_k
from birdid.inference.scorer import Scorer
from birdid.models import catalog
from birdid.models.logits import sigmoid
from birdid.models.model import Model
from birdid.parallel import in_order
from birdid.taxonomy.names import NameIndex
from birdid.taxonomy.species import Species
from birdid.training.transfer.teach import teach

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FOLDS = 5


def scores(model: Model, paths: Iterable[Path], species: Sequence[Species]) -> np.ndarray:
    """Logits of (whole recording or best window, recording, species); -inf where the model lacks one."""
    index = NameIndex(model.card.species)
    columns = [-1 if (found := index.find(one)) is None else found for one in species]

    def listen(path: Path) -> np.ndarray:
        windows, whole = Scorer(model).score_recording(*read_mono(path, None))
        return np.array([np.append(row, -np.inf)[columns] for row in (whole, windows.logits.max(axis=0))])

    return np.stack(list(in_order(listen, paths)), axis=1)


def taught(base: Model, recordings: Iterable[Recording], path: Path) -> Model:
    teach(Dataset(list(recordings)), base, path)
    return Model(path)


def xeno_canto(base: Model, work: Path) -> Iterator[tuple[str, str]]:
    recordings = read_dataset(DATA / "xeno-canto" / "recordings.csv").recordings
    species, index = list(dict.fromkeys(one.species for one in recordings)), NameIndex(base.card.species)
    lacking = [one for one in species if index.find(one) is None]
    train, valid = ([one for one in recordings if one.split == split] for split in ("train", "valid"))
    models = {
        "untaught": base,
        f"taught the {len(lacking)} that it lacks": taught(
            base, (one for one in train if one.species in lacking), work / "lacking.onnx"
        ),
        f"taught all {len(species)}": taught(base, train, work / "all.onnx"),
    }
    for title, model in models.items():
        ranked = scores(model, (one.path for one in valid), species)[0]
        value = map_fg(ranked, [species.index(one.species) for one in valid])
        yield f"`xeno-canto` `valid`, MAP-fg, {title}", f"{value:.3f}"

    theirs = [one for one in recordings if one.species in lacking]
    fold_of, results = np.array(folds(theirs, FOLDS)), np.empty((2, len(theirs), len(species)))
    for fold in range(FOLDS):
        model = taught(base, (theirs[at] for at in np.flatnonzero(fold_of != fold)), work / "fold.onnx")
        held = np.flatnonzero(fold_of == fold)
        results[:, held] = scores(model, (theirs[at].path for at in held), species)
    truth = np.array([species.index(one.species) for one in theirs])
    found = sigmoid(results[1, np.arange(len(truth)), truth]) >= base.card.min_confidence
    title = f"Those {len(lacking)} species, {len(theirs)} recordings, {FOLDS} folds by recordist"
    yield f"{title}: MAP-fg among {len(species)}", f"{map_fg(results[0], truth):.3f}"
    yield "The same: among the first five", f"{top_k(results[0], truth, 5):.0%}"
    yield "The same: detected", f"{found.sum()} of {len(found)}"
    for one in lacking:
        own = truth == species.index(one)
        yield f"The same: MAP-fg of *{one.scientific_name}*", f"{map_fg(results[0, own], truth[own]):.3f}"
    for folder in ("xeno-canto/other", "no-bird"):
        best = scores(Model(work / "lacking.onnx"), find_audio([DATA / folder]), lacking)[1].max(axis=1)
        alarms = (sigmoid(best) >= base.card.min_confidence).sum()
        yield f"Clips of `{folder}` with a false alarm of any of them", f"{alarms} of {len(best)}"


def nips4b(base: Model, work: Path) -> Iterator[tuple[str, str]]:
    """Each file is one segment of up to 5 s, heard as `birdid evaluate` hears it."""
    folder, table = DATA / "nips4b", DATA / "nips4b" / "annotations.csv"
    rows = csv.DictReader(table.read_text("utf-8").splitlines())
    typed = {row["scientific_name"].capitalize() for row in rows if row["group"] == "bird"}
    labelled, stretches = read_soundscapes(folder, table), read_dataset(folder, table).recordings
    heard = [{event.species for event in events} for events in labelled.events.values()]
    birds = sorted((one for one in set().union(*heard) if one.scientific_name in typed), key=str)
    truth = np.array([[one in species for one in birds] for species in heard])
    paths = np.array([one.path for one in labelled.recordings])

    def segments(model: Model, some: Iterable[Path]) -> np.ndarray:
        return scores(model.with_card(window_s=5.1), some, birds)[1]

    before, after = segments(base, paths), np.empty(truth.shape)
    by_file = [replace(one, group=str(one.path)) for one in stretches]
    fold_by_path = {one.path: fold for one, fold in zip(by_file, folds(by_file, FOLDS), strict=True)}
    fold_of = np.array([fold_by_path.get(path, 0) for path in paths])
    for fold in range(FOLDS):
        model = taught(base, (one for one in stretches if fold_by_path[one.path] != fold), work / "fold.onnx")
        after[fold_of == fold] = segments(model, paths[fold_of == fold])
    known = np.isfinite(before[0])
    for title, columns in (
        (f"the {known.sum()} birds that it knows", known),
        (f"all {len(birds)} birds", ...),
    ):
        yield f"`nips4b`, c-MAP of {title}, untaught", f"{cmap(before[:, columns], truth[:, columns]):.3f}"
        yield f"The same, taught, {FOLDS} folds by file", f"{cmap(after[:, columns], truth[:, columns]):.3f}"


def main() -> None:
    sets = {"xeno-canto": xeno_canto, "nips4b": nips4b}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--base", default="birdnet-2.4")
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets))
    options = parser.parse_args()
    print("| Measure | Result |\n|---|--:|")
    for name in options.sets:
        for title, value in sets[name](catalog.load(options.base), options.work):
            print(f"| {title} | {value} |", flush=True)


if __name__ == "__main__":
    main()
