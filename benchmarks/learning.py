"""What search, `learn` and `train --base` gain, on recordings that were not learned from.

python benchmarks/learning.py WORK_FOLDER [--model birdnet-2.4] [--parts search curve passive frogs base]

Verdicts are answered from the data sets' own labels. Each part takes up to two minutes on one core.
"""

import argparse
import csv
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

import birdid
from birdid.audio.find import find_audio
from birdid.datasets.dataset import read_dataset
from birdid.datasets.recording import Dataset
from birdid.datasets.splits import folds
from birdid.evaluation.metrics import average_precision, cmap, map_fg, mean_defined
from birdid.evidence.rule import Evidence, open_evidence
from birdid.evidence.search import Example, Hit, search
from birdid.evidence.survey_windows import SurveyWindows
from birdid.inference.runner import Runner, ScoredSegment, ScoreOptions, Segment
from birdid.models.model import Model
from birdid.store.labels import Label
from birdid.store.reader import open_results
from birdid.taxonomy.names import NameIndex, identify
from birdid.taxonomy.species import Species
from birdid.training.transfer.learn import learn
from birdid.training.transfer.questions import Questions
from birdid.training.transfer.train_base import train_base

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FOLDS = 5
ROUND = 5

Rows = Iterator[tuple[str, str]]


class Truth:
    """When each species can be heard, by file name."""

    def __init__(self) -> None:
        self.spans: dict[tuple[str, Species], list[tuple[float, float]]] = defaultdict(list)

    @property
    def species(self) -> list[Species]:
        return sorted({species for _, species in self.spans}, key=str)

    def add(self, file: str, species: Species, start_s: str | float, end_s: str | float) -> None:
        self.spans[Path(file).name, species].append((float(start_s), float(end_s)))

    def heard_s(self, path: Path, species: Species, start_s: float = 0, end_s: float = np.inf) -> float:
        spans = self.spans.get((path.name, species), ())
        return sum(max(min(end, end_s) - max(start, start_s), 0) for start, end in spans)

    def by_file(self, paths: Sequence[Path], species: Sequence[Species]) -> np.ndarray:
        return np.array([[self.heard_s(path, one) > 0 for one in species] for path in paths])


class Bench(NamedTuple):
    model: Model
    work: Path

    def named(self, name: str) -> Species:
        label = identify(name)
        found = NameIndex(self.model.card.species).find(label)
        return label if found is None else self.model.card.species[found]

    def season(self, paths: Sequence[Path]) -> Path:
        shutil.rmtree(self.work / "results", ignore_errors=True)
        birdid.predict(list(paths), model=self.model, output=self.work / "results").close()
        return self.work / "results"

    def learned(self, evidence: Evidence) -> Model:
        learn(evidence, self.work / "learned.onnx")
        return Model(self.work / "learned.onnx")


def table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def nips4b_truth(bench: Bench) -> Truth:
    rows = [row for row in table(DATA / "nips4b" / "annotations.csv") if row["group"] == "bird"]
    species = {name: bench.named(name.capitalize()) for name in {row["scientific_name"] for row in rows}}
    truth = Truth()
    for row in rows:
        truth.add(row["file"], species[row["scientific_name"]], row["start_s"], row["end_s"])
    return truth


def confidences(
    model: Model,
    segments: Sequence[Path | Segment],
    species: Sequence[Species],
    window_s: float | None = None,
) -> np.ndarray:
    """(segment, species): that of the best window, and 0 where the model lacks the species."""
    index = NameIndex(model.card.species)
    columns = [-1 if (found := index.find(one)) is None else found for one in species]

    def best(scored: ScoredSegment) -> np.ndarray:
        highest = np.max([model.confidence(windows.logits).max(axis=0) for windows in scored], axis=0)
        return np.append(highest, 0)[columns]

    with Runner([model], ScoreOptions(window_s=window_s)) as runner:
        return np.array(
            list(runner.map(best, [Segment(one) if isinstance(one, Path) else one for one in segments]))
        )


def answer(evidence: Evidence, truth: Truth, species: Species, hits: Sequence[Hit]) -> None:
    labels = []
    for file, start_s, end_s, _ in hits:
        verdict = "right" if truth.heard_s(file.path, species, start_s, end_s) else "wrong"
        span = {"recording_id": file.recording_id, "start_s": start_s, "end_s": end_s}
        labels.append(Label(**span, species=species, verdict=verdict, picked="learn"))
    evidence.add(labels)


def review(evidence: Evidence, truth: Truth, species: Sequence[Species], verdicts: int) -> None:
    questions = Questions(evidence)
    for one in species:
        for _ in range(verdicts // ROUND):
            answer(evidence, truth, one, questions.next(one, ROUND))


def false_alarms(model: Model, species: Sequence[Species]) -> int:
    """How many pairs of a birdless recording and a species are detected."""
    return int(
        np.sum(confidences(model, find_audio([DATA / "birdless"]), species) >= model.card.min_confidence)
    )


def searching(bench: Bench) -> Rows:
    """From each file's best window of each species, to the other files. Nothing is fitted."""
    truth, paths = nips4b_truth(bench), find_audio([DATA / "nips4b"])
    found = defaultdict(lambda: defaultdict(list))
    with open_results(bench.season(paths)) as results:
        windows = SurveyWindows(results)
        block = windows.read(np.arange(len(windows)))
        vectors = block.vectors.values() / np.linalg.norm(block.vectors.values(), axis=1, keepdims=True)
        paths = [file.path for file in windows.files]
        present = truth.by_file(paths, truth.species)
        for place, column in np.argwhere(present).tolist()[::2]:
            own, species = np.flatnonzero(block.file == place), truth.species[column]
            best = max(
                own, key=lambda at: truth.heard_s(paths[place], species, block.start_s[at], block.end_s[at])
            )
            example = Example(windows.files[place].recording_id, block.start_s[best], block.end_s[best])
            scores = {"plain cosine": np.full(len(paths), -1.0), "search": np.full(len(paths), -1.0)}
            np.maximum.at(scores["plain cosine"], block.file, vectors @ vectors[best])
            for hit in search(windows, [example], top=len(windows))[::-1]:
                scores["search"][windows.place_of(hit.file)] = hit.similarity
            for method, score in scores.items():
                precision = average_precision(np.delete(score, place), np.delete(present[:, column], place))
                found[f"{method}, any example"][species].append(precision)
                if present[place].sum() == 1:
                    found[f"{method}, examples with one species"][species].append(precision)
    for title, by_species in sorted(found.items()):
        value = mean_defined(np.array([np.mean(own) for own in by_species.values()]))
        yield f"`nips4b`, mean average precision over files: {title}", f"{value:.3f}"


def curve(bench: Bench) -> Rows:
    """Each fold's files are scored by the model that `learn -o` wrote from verdicts on the other four."""
    truth, paths = nips4b_truth(bench), np.array(find_audio([DATA / "nips4b"]))
    species = [one for one in truth.species if one in bench.model.card.species]
    present, steps = truth.by_file(paths, species), (5, 10, 20, 40)
    fold_of = np.random.default_rng(2027).permutation(len(paths)) % FOLDS
    scores = {0: confidences(bench.model, paths, species)} | {step: np.zeros(present.shape) for step in steps}
    alarms = []
    for fold in range(FOLDS):
        with open_evidence(bench.season(paths[fold_of != fold])) as evidence:
            for earlier, step in zip((0, *steps), steps, strict=False):
                review(evidence, truth, species, step - earlier)
                model = bench.learned(evidence)
                scores[step][fold_of == fold] = confidences(model, paths[fold_of == fold], species)
                if step == 20:
                    alarms.append(false_alarms(model, species))
    for step, score in scores.items():
        detected = score >= bench.model.card.min_confidence
        figures = (
            f"{cmap(score, present):.3f}, {detected[present].mean():.0%}, {present[detected].mean():.0%}"
        )
        yield f"`nips4b`, {len(species)} species, {step} verdicts each: c-MAP, found, right", figures
    yield "`birdless`, false alarms before; after 20", f"{false_alarms(bench.model, species)}; {alarms}"


def passive(bench: Bench) -> Rows:
    """Half of the files give 20 verdicts, and the other half are scored, in turn."""
    truth, segments = Truth(), defaultdict(list)
    turaco, kenya = bench.named("Tauraco hartlaubi"), DATA / "passive" / "kenya"
    for row in table(kenya / "turaco_10s.csv"):
        segments[turaco].append(Segment(kenya / row["file"], float(row["start_s"]), float(row["end_s"])))
        if row["turaco_present"] == "1":
            truth.add(row["file"], turaco, row["start_s"], row["end_s"])
    for row in table(DATA / "passive" / "australia" / "annotations.csv"):
        truth.add(row["file"], bench.named(row["scientific_name"]), row["start_s"], row["end_s"])
    for species in set(truth.species) - {turaco}:
        paths = find_audio([DATA / "passive" / "australia"])
        segments[species] = [Segment(path) for path in paths]
    for species in truth.species:
        alias = Species(f"Nova {species.scientific_name.split()[1]}")
        for (name, one), spans in list(truth.spans.items()):
            if one == species:
                truth.spans[name, alias] = spans
        own = segments[species]
        paths = sorted({Path(segment.path) for segment in own})
        present = np.array(
            [truth.heard_s(Path(one.path), species, one.start_s, one.end_s or np.inf) > 0 for one in own]
        )
        scores = np.zeros((len(own), 2))
        for half in (paths[::2], paths[1::2]):
            with open_evidence(bench.season(half)) as evidence:
                first_example(evidence, truth, alias)
                review(evidence, truth, [species, alias], 20)
                model = bench.learned(evidence)
            held = [at for at, one in enumerate(own) if one.path not in half]
            scores[held] = confidences(model, [own[at] for at in held], [species, alias])
        columns = {"before": confidences(bench.model, own, [species])[:, 0], "after": scores[:, 0]}
        for title, score in (columns | {"as a new species": scores[:, 1]}).items():
            yield f"{species.name}, {title}", outcome(score, present, bench.model)


def first_example(evidence: Evidence, truth: Truth, species: Species) -> None:
    file = next(file for file in evidence.results.files if truth.heard_s(file.path, species))
    evidence.label(file.recording_id, *truth.spans[file.path.name, species][0], species)


def outcome(score: np.ndarray, present: np.ndarray, model: Model) -> str:
    detected = score >= model.card.min_confidence
    precision = cmap(score.reshape(len(score), -1), present.reshape(len(score), -1))
    counts = f"found {detected[present].sum()} of {present.sum()}, false alarms {detected[~present].sum()}"
    return f"average precision {precision:.2f}, {counts}"


def frogs(bench: Bench) -> Rows:
    """As new species, amid the Kenyan recordings. Search gives ten verdicts, and `learn` asks ten more."""
    rows, truth = table(DATA / "frogs-insects" / "recordings.csv"), Truth()
    by_name = defaultdict(list)
    for row in rows:
        by_name[row["scientific_name"]].append(DATA / "frogs-insects" / row["path"])
    own = {
        Species(f"Nova {name.split()[1]}"): paths
        for name, paths in by_name.items()
        if name and len(paths) > 2
    }
    for species, paths in own.items():
        for path in paths:
            truth.add(path.name, species, 0, 600)
    others = [path for paths in by_name.values() if paths not in own.values() for path in paths]
    species, scores, tested, alarms = list(own), [], [], []
    for fold in range(3):
        held = [paths[fold] for paths in own.values()]
        season = [path for paths in own.values() for path in paths if path not in held]
        with open_evidence(
            bench.season([*season, *others, *find_audio([DATA / "passive" / "kenya"])[:20]])
        ) as evidence:
            for one, paths in own.items():
                answer(evidence, truth, one, search(evidence.results, [Example(paths[fold - 1])], top=10))
            review(evidence, truth, species, 10)
            model = bench.learned(evidence)
        scores.append(confidences(model, held, species))
        tested += held
        alarms.append(false_alarms(model, species))
    result = outcome(np.concatenate(scores), truth.by_file(tested, species), bench.model)
    yield f"{len(species)} frogs, on other recordings", f"{result}; on `birdless` {alarms}"


def base(bench: Bench) -> Rows:
    """`train --base` on all labels. Each file of nips4b is one segment, as `birdid evaluate` scores it."""
    truth, paths, path = (
        nips4b_truth(bench),
        np.array(find_audio([DATA / "nips4b"])),
        bench.work / "base.onnx",
    )
    species, segments = truth.species, read_dataset(DATA / "nips4b").recordings
    segments = [replace(one, group=str(one.path)) for one in segments]
    fold_by_path = dict(zip((one.path for one in segments), folds(segments, FOLDS), strict=True))
    fold_of, present = np.array([fold_by_path.get(one, 0) for one in paths]), truth.by_file(paths, species)
    scores = np.zeros(present.shape)
    for fold in range(FOLDS):
        train_base(Dataset([one for one in segments if fold_by_path[one.path] != fold]), path, bench.model)
        scores[fold_of == fold] = confidences(Model(path), paths[fold_of == fold], species, window_s=5.1)
    before = cmap(confidences(bench.model, paths, species, window_s=5.1), present)
    yield (
        f"`nips4b`, c-MAP of all {len(species)} birds, before; after",
        f"{before:.3f}; {cmap(scores, present):.3f}",
    )

    recordings = read_dataset(DATA / "xeno-canto" / "recordings.csv").recordings
    species, index = (
        list(dict.fromkeys(one.species for one in recordings)),
        NameIndex(bench.model.card.species),
    )
    theirs = [one for one in recordings if index.find(one.species) is None]
    lacking = list(dict.fromkeys(one.species for one in theirs))
    fold_of, scores = np.array(folds(theirs, FOLDS)), np.zeros((len(theirs), len(species)))
    for fold in range(FOLDS):
        train_base(Dataset([theirs[at] for at in np.flatnonzero(fold_of != fold)]), path, bench.model)
        held = np.flatnonzero(fold_of == fold)
        scores[held] = confidences(Model(path), [theirs[at].path for at in held], species)
    own, threshold = np.array([species.index(one.species) for one in theirs]), bench.model.card.min_confidence
    found = np.sum(scores[np.arange(len(own)), own] >= threshold)
    title = f"`xeno-canto`, the {len(lacking)} species that it lacks: MAP-fg among {len(species)}; found"
    yield title, f"{map_fg(scores, own):.3f}; {found} of {len(own)}"
    for folder in ("xeno-canto/other", "birdless"):
        best = confidences(Model(path), find_audio([DATA / folder]), lacking).max(axis=1)
        yield f"`{folder}`, clips with a false alarm of them", f"{np.sum(best >= threshold)} of {len(best)}"


def main() -> None:
    parts = {"search": searching, "curve": curve, "passive": passive, "frogs": frogs, "base": base}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="birdnet-2.4")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print("| Measure | Result |\n|---|--:|")
    for name in options.parts:
        for title, value in parts[name](Bench(birdid.load(options.model), options.work)):
            print(f"| {title} | {value} |", flush=True)


if __name__ == "__main__":
    main()
