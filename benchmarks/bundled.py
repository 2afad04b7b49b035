"""Measures a model as docs/accuracy.md and weights/README.md report it.

    python benchmarks/bundled.py ../shared/data WORK_FOLDER/all.csv [--model FILE] [--voices FILE ...]

The manifest is the one that scripts/build_bundled.py writes. The calibration was fitted on `valid`, so
figures on `valid` that depend on it are cross-validated: it is fitted again without each fold.
"""

import argparse
import itertools
from collections import Counter
from pathlib import Path

import numpy as np

import birdid
from birdid.audio.stream import read_mono
from birdid.datasets.dataset import read_dataset
from birdid.datasets.splits import folds
from birdid.evidence.clips import hears_speech
from birdid.inference.scorer import Scorer
from birdid.models.card import Calibration
from birdid.models.logits import confidence
from birdid.parallel import in_order
from birdid.taxonomy.species import HUMAN_SPEECH
from birdid.training.calibration import fit_calibration
from birdid.training.sampling.noise import unit_level
from birdid.training.sampling.training_set import BACKGROUND, FOREGROUND, TrainingSet

RATE, FOLDS = 24_000, 5


def window_logits(model, samples):
    return Scorer(model).score(samples, RATE).logits


def samples_of(path):
    return read_mono(path, RATE)[0]


def all_window_logits(model, recordings):
    return list(in_order(lambda recording: window_logits(model, samples_of(recording.path)), recordings))


def share(flags):
    return f"{np.mean(flags):.1%} ({np.sum(flags)} of {len(flags)})"


def ranking(evaluations):
    for metadata, evaluation in evaluations.items():
        scores = evaluation.as_dict()
        figures = {key: scores[key] for key in ("map_fg", "map_bg", "top1", "top5")}
        print("with" if metadata else "without", "date and place:", figures, scores["intervals"]["map_fg"])


def cross_validated(model, recordings):
    data = TrainingSet(recordings, model.card.species)
    valid = [data.recordings[row] for row in data.valid]
    logits, targets = all_window_logits(model, valid), data.targets(data.valid)
    fold_of = np.array(folds(valid, FOLDS))
    best, detected = np.zeros_like(targets), np.zeros_like(targets, bool)
    for fold in range(FOLDS):
        others = np.flatnonzero(fold_of != fold)
        fitting = [logits[row] for row in others]
        calibration = fit_calibration(fitting, targets[others], Calibration())
        for row in np.flatnonzero(fold_of == fold):
            best[row] = confidence(logits[row], calibration).max(axis=0)
            detected[row] = best[row] >= model.card.min_confidence
    known = (targets == FOREGROUND).any(axis=1)
    print("known species named:", share(detected[targets == FOREGROUND]))
    print("known species with an unlisted name too:", share((detected & (targets == 0))[known].any(axis=1)))
    for low, high in ((0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1.01)):
        within = (low <= best) & (best < high) & (targets != BACKGROUND)
        print(f"confidence {low} to {high}: right", share(targets[within] == FOREGROUND))


def false_alarms(model, recordings, data):
    birds = [one.kind == "wildlife" for one in model.card.species]

    def detections(samples):
        confidence = model.confidence(window_logits(model, samples))
        return int((confidence[:, birds] >= model.card.min_confidence).sum())

    def held_out(folder, split="test"):
        return [one.path for one in recordings if folder in one.path.parts and one.split == split]

    for split in ("valid", "test"):
        alarms = [detections(samples_of(path)) > 0 for path in held_out("other", split)]
        print(f"unknown species in {split} with a detection:", share(alarms))
    no_birds = {name: held_out(name) for name in ("frogs-insects", "no-bird")}
    no_birds["birdless"] = sorted((data / "birdless").glob("*.opus"))
    for name, paths in no_birds.items():
        sounds = [samples_of(path) for path in paths]
        found = {
            path.stem: count
            for path, sound in zip(paths, sounds, strict=True)
            if (count := detections(sound))
        }
        minutes = sum(map(len, sounds)) / RATE / 60
        print(f"false birds in {minutes:.1f} minutes of {name}:", sum(found.values()), found)


def speech_screen(model, recordings, real_voices):
    birds = [samples_of(one.path)[: 5 * RATE] for one in recordings if one.species and one.split == "valid"]
    print("bird clips withheld:", share([hears_speech(model, bird, RATE) for bird in birds]))
    unheard = [one.path for one in recordings if one.species == HUMAN_SPEECH and one.split == "test"]
    for kind, paths in {"synthetic": unheard, "real": real_voices}.items():
        voices = [unit_level(samples_of(path)[: 5 * RATE]) for path in paths]
        for decibels in (20, 0, -10, -20) if voices else ():
            caught = []
            for bird, voice in zip(birds[1::3], itertools.cycle(voices)):
                mixture = unit_level(np.resize(bird, 5 * RATE))
                mixture[: len(voice)] += 10 ** (decibels / 20) * voice
                caught.append(hears_speech(model, 0.01 * mixture, RATE))
            print(f"{kind} speech at {decibels} dB to a bird, caught:", share(caught))


def soundscapes(model, data):
    folder = data / "soundscapes"
    for audio, labels in (
        (next(folder.glob("BLKFR*.mp3")), next(folder.glob("BLKFR*.csv"))),
        (next(folder.glob("*snippet.wav")), next(folder.glob("*.selections.txt"))),
        (data / "nips4b" / "audio", data / "nips4b" / "annotations.csv"),
    ):
        result = birdid.evaluate(audio, model, annotations=labels, metadata=False).results[0]
        true = sum(one.true > 0 for one in result.per_species)
        detections = sum(one.detections for one in result.per_species)
        print(audio.name, f"knows {true - len(result.missing_species)} of {true} species;", end=" ")
        print(detections, "detections;", result.measures)


def species_table(model, recordings, scored):
    results = {one.scientific_name: one for one in scored.per_species if one.true}
    trained = Counter(
        one.species.scientific_name for one in recordings if one.species and one.split == "train"
    )
    print("| Species | | Trained on | Scored on | MAP-fg | Named |\n|---|---|--:|--:|--:|--:|")
    for species in model.card.species:
        if species.kind == "wildlife":
            name, one = species.scientific_name, results.get(species.scientific_name)
            figures = (
                f"{one.true} | {one.average_precision:.2f} | {one.recall * one.true:.0f}" if one else "0 | |"
            )
            print(f"| {species.common_name} | *{name}* | {trained[name]} | {figures} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="birdid-mini")
    parser.add_argument(
        "--voices", type=Path, nargs="*", default=[], help="real speech, to measure the screen"
    )
    options = parser.parse_args()
    model, recordings = birdid.load(options.model), read_dataset(options.manifest).recordings
    print("threshold", model.card.min_confidence, model.card.calibration)
    table = options.data / "xeno-canto" / "recordings.csv"
    evaluations = {metadata: birdid.evaluate(table, model, metadata=metadata) for metadata in (False, True)}
    ranking(evaluations)
    cross_validated(model, recordings)
    false_alarms(model, recordings, options.data)
    if options.voices:
        speech_screen(model, recordings, options.voices)
    soundscapes(model, options.data)
    species_table(model, recordings, evaluations[False].results[0])


if __name__ == "__main__":
    main()
