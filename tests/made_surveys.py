import csv
import datetime

import numpy as np
import pytest
import soundfile

from birdid.evidence.rule import open_evidence
from birdid.files import fingerprint
from birdid.inference.embeddings import quantise
from birdid.models import catalog
from birdid.sites.context import RecordingContext
from birdid.store.scores import MODEL, RANK, SCORE, Entry, Settings, Store, portable_path
from tests.tones import CARDINAL, HERTZ, tone_model

RATE = 16_000


def add_file(store, entry, scores, embeddings=None, window_s=3.0):
    """`embeddings` has a row of floats for each window. Call it in a transaction."""
    if embeddings is not None:
        start_ms = np.arange(len(embeddings)) * round(window_s * 1000)
        end_ms = np.minimum(start_ms + round(window_s * 1000), round(entry.duration_s * 1000))
        store.save_embeddings(entry, [(start_ms, end_ms, quantise(np.asarray(embeddings, np.float32)))])
    store.save(entry)
    store.save_scores(entry.id, scores, np.empty(0, RANK))


class Survey:
    """A results folder with the scores that a test dictates. Cardinals are unexpected."""

    def __init__(self, root, cli, species=tuple(HERTZ)):
        self.root, self.folder, self.out, self._cli = root, root / "results", root / "out", cli
        self.folder.mkdir(parents=True)
        self.model = catalog.load(tone_model(root / "tones.onnx", species=species))
        self.card, self.store = self.model.card, Store(self.folder)
        self.describe()

    def describe(self, **settings):
        """Sets fields of the run's `Settings`, such as `species_list` or `sites`."""
        model = {"model_checksum": self.model.identity, "model_path": portable_path(str(self.model.path))}
        with self.store.transaction():
            self.store.describe(self.card, Settings(**model, **settings))

    def add(
        self,
        name,
        heard=(),
        seconds=12.0,
        start=None,
        samples=None,
        status="ok",
        reason="",
        embeddings=None,
        recording_id=None,
        **place,
    ):
        """`heard` holds the start, species and confidence of each score. The recording's id is its name.

        `embeddings` has a row for each 3 s. A `reason` that begins with "silent" makes the file silent.
        """
        path = self.root / "audio" / name
        if samples is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, samples, RATE)
            seconds = len(samples) / RATE
        elif embeddings is not None:
            seconds = 3.0 * len(embeddings)
        start = start and datetime.datetime.fromisoformat(start)
        entry = Entry(
            0, str(path), fingerprint=fingerprint(path), recording_id=recording_id or name, status=status
        )
        entry.context = RecordingContext(start=start, date=start and start.date(), **place)
        entry.size = path.stat().st_size if path.exists() else 0
        if reason:
            entry.faults = (("silent" if reason.startswith("silent") else "damaged", reason),)
        if status != "failed":
            entry.duration_s, entry.sample_rate, entry.channels = seconds, RATE, 1
        scores = [
            (
                *(round(at * 1000), round(min(at + 3, seconds) * 1000), self.card.species.index(one), MODEL),
                *(confidence, confidence, 0 if one == CARDINAL else 1),
            )
            for at, one, confidence in sorted(heard, key=lambda score: score[0])
        ]
        with self.store.transaction():
            add_file(self.store, entry, np.array(scores, SCORE), embeddings)
        return path

    def judge(self, *answers):
        """An answer, an (answer, species) pair or None for each detection in turn."""
        with open_evidence(self.folder) as evidence:
            for one, answer in zip(list(evidence.detections(reviewed=False)), answers, strict=False):
                if answer:
                    verdict = [answer] if isinstance(answer, str) else answer
                    clip = one.file.recording_id, one.start_s, one.end_s, one.species
                    evidence.label(*clip, *verdict, picked="sample")

    def run(self, format_name, *options):
        return self._cli("export", self.folder, "--format", format_name, "-o", self.out, *options)

    def export(self, format_name, *options):
        outcome = self.run(format_name, *options)
        assert outcome.code == 0, outcome.err
        return outcome

    def rows(self, name, *columns, delimiter=","):
        with (self.out / name).open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream, delimiter=delimiter))
        return [tuple(row[column] for column in columns) for row in rows] if columns else rows

    def written(self, pattern="[!.]*.*"):
        return sorted(path.relative_to(self.out).as_posix() for path in self.out.rglob(pattern))


@pytest.fixture
def survey_of(tmp_path, cli, monkeypatch):
    # What the real bundled model makes of pure tones changes with each training.
    monkeypatch.setattr(catalog, "SPEECH_MODEL", str(tone_model(tmp_path / "listener.onnx")))
    made = []

    def make(*species):
        made.append(Survey(tmp_path / "观鸟 Süd, 1", cli, *([species] if species else [])))
        return made[-1]

    yield make
    for one in made:
        one.store.close()


@pytest.fixture
def survey(survey_of):
    return survey_of()
