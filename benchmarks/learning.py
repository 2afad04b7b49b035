"""What search, `learn` and `train --base` gain, on recordings that were not learned from.

python benchmarks/learning.py WORK_FOLDER [--model birdnet-2.4] [--parts search curve unnamed ...]

Verdicts are answered from the data sets' own labels. Each part takes up to two minutes on one core.
"""

import argparse
import csv
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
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
from birdid.inference.embeddings import quantise
from birdid.inference.runner import Runner, ScoredSegment, ScoreOptions, Segment
from birdid.inference.scorer import concatenate
from birdid.models.model import Model
from birdid.store.labels import Label
from birdid.store.learned import Heads
from birdid.store.reader import open_results
from birdid.taxonomy.names import NameIndex, identify
from birdid.taxonomy.species import Species
from birdid.training.transfer.learn import fit_survey
from birdid.training.transfer.questions import Questions, species_to_ask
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

    def fitted(self, evidence: Evidence) -> Heads:
        return fit_survey(evidence, self.model)[0]


class HeldOut:
    """Recordings that are analysed once, and then scored as a season is after `learn`."""

    def __init__(self, model: Model, segments: Sequence[Path | Segment], species: Sequence[Species]) -> None:
        self._species, columns = species, columns_of(model, species)

        def keep(scored: ScoredSegment) -> tuple[np.ndarray, ...]:
            windows = concatenate(list(scored))
            own = np.pad(model.confidence(windows.logits), ((0, 0), (0, 1)))[:, columns]
            return own, *quantise(windows.embeddings)

        with Runner([model], ScoreOptions(embeddings=True)) as runner:
            parts = list(
                runner.map(keep, [Segment(one) if isinstance(one, Path) else one for one in segments])
            )
        self._firsts = np.cumsum([0, *(len(own) for own, *_ in parts[:-1])])
        self._own, *self._vectors = map(np.concatenate, zip(*parts, strict=True))

    def best(self, heads: Heads | None = None) -> np.ndarray:
        """(segment, species): the confidence of the best window."""
        confidence = self._own.copy()
        if heads and heads.species:
            scored = np.array([one in self._species for one in heads.species])
            columns = [self._species.index(one) for one in heads.species if one in self._species]
            stored = np.zeros((len(self._own), len(scored)), np.float32)
            stored[:, scored] = np.where(self._own >= heads.readout.floor, self._own, 0)[:, columns]
            confidence[:, columns] = heads.confidence(*self._vectors, stored)[:, scored]
        return np.maximum.reduceat(confidence, self._firsts)


def table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def nips4b_truth(bench: Bench) -> Truth:
    rows = [row for row in table(DATA / "nips4b" / "annotations.csv") if row["group"] == "bird"]
    species = {name: bench.named(name.capitalize()) for name in {row["scientific_name"] for row in rows}}
    truth = Truth()
    for row in rows:
        truth.add(row["file"], species[row["scientific_name"]], row["start_s"], row["end_s"])
    return truth


def columns_of(model: Model, species: Sequence[Species]) -> list[int]:
    index = NameIndex(model.card.species)
    return [-1 if (found := index.find(one)) is None else found for one in species]


def confidences(
    model: Model, paths: Sequence[Path], species: Sequence[Species], window_s: float | None = None
) -> np.ndarray:
    """(file, species): that of the best window, and 0 where the model lacks the species."""
    columns = columns_of(model, species)

    def best(scored: ScoredSegment) -> np.ndarray:
        highest = np.max([model.confidence(windows.logits).max(axis=0) for windows in scored], axis=0)
        return np.append(highest, 0)[columns]

    with Runner([model], ScoreOptions(window_s=window_s)) as runner:
        return np.array(list(runner.map(best, map(Segment, paths))))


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
    """Each fold's files are scored by heads that were fitted to verdicts on the other four."""
    truth, paths = nips4b_truth(bench), np.array(find_audio([DATA / "nips4b"]))
    species = [one for one in truth.species if one in bench.model.card.species]
    present, steps = truth.by_file(paths, species), (5, 10, 20, 40)
    files, birdless = (
        HeldOut(bench.model, some, species) for some in (paths, find_audio([DATA / "birdless"]))
    )
    fold_of = file_folds(paths)
    scores = {step: files.best() for step in (0, *steps)}
    threshold = bench.model.card.min_confidence
    alarms = {0: [np.sum(birdless.best() >= threshold)]} | {step: [] for step in steps}
    for fold in range(FOLDS):
        with open_evidence(bench.season(paths[fold_of != fold])) as evidence:
            for earlier, step in pairwise((0, *steps)):
                review(evidence, truth, species, step - earlier)
                heads = bench.fitted(evidence)
                scores[step][fold_of == fold] = files.best(heads)[fold_of == fold]
                alarms[step].append(np.sum(birdless.best(heads) >= threshold))
    for step, score in scores.items():
        figures = f"{outcome(score, present, bench.model)}; on `birdless` {np.mean(alarms[step]):.1f}"
        yield f"`nips4b`, {len(species)} species, {step} verdicts each", figures


def unnamed(bench: Bench) -> Rows:
    """As `curve`, but birdid chooses the species too, as it does for a pack without `--species`."""
    truth, paths = nips4b_truth(bench), np.array(find_audio([DATA / "nips4b"]))
    species = [one for one in truth.species if one in bench.model.card.species]
    files, fold_of = HeldOut(bench.model, paths, species), file_folds(paths)
    scores = files.best()
    for fold in range(FOLDS):
        with open_evidence(bench.season(paths[fold_of != fold])) as evidence:
            for _ in range(20 // ROUND):
                found, suspected = species_to_ask(evidence)
                review(evidence, truth, [*found, *suspected], ROUND)
            scores[fold_of == fold] = files.best(bench.fitted(evidence))[fold_of == fold]
    figures = outcome(scores, truth.by_file(paths, species), bench.model)
    yield "`nips4b`, four rounds with no species named", figures


def file_folds(paths: np.ndarray) -> np.ndarray:
    return np.random.default_rng(2027).permutation(len(paths)) % FOLDS


def passive(bench: Bench) -> Rows:
    """Half of the files give 20 verdicts, and the other half are scored, in turn."""
    truth, segments = Truth(), []
    turaco, kenya = bench.named("Tauraco hartlaubi"), DATA / "passive" / "kenya"
    for row in table(kenya / "turaco_10s.csv"):
        segments.append(Segment(kenya / row["file"], float(row["start_s"]), float(row["end_s"])))
        if row["turaco_present"] == "1":
            truth.add(row["file"], turaco, row["start_s"], row["end_s"])
    yield from halves(bench, truth, segments)
    truth, australia = Truth(), DATA / "passive" / "australia"
    for row in table(australia / "annotations.csv"):
        truth.add(row["file"], bench.named(row["scientific_name"]), row["start_s"], row["end_s"])
    yield from halves(bench, truth, [Segment(path) for path in find_audio([australia])])


def halves(bench: Bench, truth: Truth, segments: list[Segment]) -> Rows:
    """Each species is also learned under a name that the model lacks, from one example and 20 verdicts."""
    aliases = {one: Species(f"Nova {one.scientific_name.split()[1]}") for one in truth.species}
    truth.spans |= {(name, aliases[one]): spans for (name, one), spans in truth.spans.items()}
    species, paths = truth.species, sorted({one.path for one in segments})
    held_out, scores = HeldOut(bench.model, segments, species), np.zeros((len(segments), len(species)))
    for half in (paths[::2], paths[1::2]):
        with open_evidence(bench.season(half)) as evidence:
            for alias in aliases.values():
                first_example(evidence, truth, alias)
            review(evidence, truth, species, 20)
            held = [one.path not in half for one in segments]
            scores[held] = held_out.best(bench.fitted(evidence))[held]
    for known, alias in aliases.items():
        present = np.array(
            [truth.heard_s(one.path, known, one.start_s, one.end_s or np.inf) > 0 for one in segments]
        )
        columns = {
            "before": held_out.best()[:, species.index(known)],
            "after": scores[:, species.index(known)],
            "as a new species": scores[:, species.index(alias)],
        }
        for title, score in columns.items():
            yield f"{known.name}, {title}", outcome(score, present, bench.model)


def first_example(evidence: Evidence, truth: Truth, species: Species) -> None:
    file = next(file for file in evidence.results.files if truth.heard_s(file.path, species))
    evidence.label(file.recording_id, *truth.spans[file.path.name, species][0], species)


def outcome(score: np.ndarray, present: np.ndarray, model: Model) -> str:
    detected = score >= model.card.min_confidence
    precision = cmap(score.reshape(len(score), -1), present.reshape(len(score), -1))
    counts = f"found {detected[present].sum()} of {present.sum()}, false alarms {detected[~present].sum()}"
    return f"average precision {precision:.3f}, {counts}"


def frogs(bench: Bench) -> Rows:
    """As new species, amid the other sounds. Search gives ten verdicts, and `learn` asks ten more."""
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
    birdless = HeldOut(bench.model, find_audio([DATA / "birdless"]), species)
    for fold in range(3):
        held = [paths[fold] for paths in own.values()]
        season = [path for paths in own.values() for path in paths if path not in held]
        with open_evidence(bench.season([*season, *others])) as evidence:
            windows = SurveyWindows(evidence.results)
            for one, paths in own.items():
                answer(evidence, truth, one, search(windows, [Example(paths[fold - 1])], top=10))
            review(evidence, truth, species, 10)
            heads = bench.fitted(evidence)
        scores.append(HeldOut(bench.model, held, species).best(heads))
        tested += held
        alarms.append(np.sum(birdless.best(heads) >= bench.model.card.min_confidence))
    result = outcome(np.concatenate(scores), truth.by_file(tested, species), bench.model)
    yield f"{len(species)} frogs, on other recordings", f"{result}; on `birdless` {np.mean(alarms):.1f}"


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
    parts = {"search": searching, "curve": curve, "unnamed": unnamed}
    parts |= {"passive": passive, "frogs": frogs, "base": base}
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
