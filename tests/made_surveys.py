import csv
import datetime

import msgspec
import numpy as np
import pytest
import soundfile

from birdid.files import fingerprint
from birdid.models import catalog
from birdid.sites.context import RecordingContext
from birdid.store.reader import open_results
from birdid.store.scores import PLACED, RANK, SCORE, Entry, Settings, Store
from tests.tones import CARDINAL, HERTZ, tone_model

RATE = 16_000


class Survey:
    """A results folder with the scores that a test dictates. Cardinals are unexpected."""

    def __init__(self, root, cli, species=tuple(HERTZ)):
        self.root, self.folder, self.out, self._cli = root, root / "results", root / "out", cli
        self.folder.mkdir(parents=True)
        self.card = catalog.load(tone_model(root / "tones.onnx", species=species)).card
        self.store = Store(self.folder)
        self.store.describe(self.card, Settings(model_checksum="0" * 64))

    def add(self, name, heard=(), seconds=12.0, start=None, samples=None, status="ok", reason="", **place):
        """`heard` holds the start, species and confidence of each score."""
        path = self.root / "audio" / name
        if samples is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, samples, RATE)
            seconds = len(samples) / RATE
        start = start and datetime.datetime.fromisoformat(start)
        placement = RecordingContext(start=start, date=start and start.date(), **place)
        entry = Entry(None, str(path), fingerprint=fingerprint(path), key=name, status=status, reason=reason)
        entry.size = path.stat().st_size if path.exists() else 0
        if status != "failed":
            entry.duration_s, entry.sample_rate, entry.channels = seconds, RATE, 1
        entry.placement = msgspec.json.encode(placement)
        scores = [
            (round(at * 1000), round(min(at + 3, seconds) * 1000), self.card.species.index(one), confidence)
            for at, one, confidence in heard
        ]
        placed = [(confidence, one != CARDINAL) for _, one, confidence in heard]
        with self.store.transaction():
            self.store.save(entry)
            self.store.save_scores(entry, np.array(scores, SCORE), np.empty(0, RANK))
            self.store.save_placed(entry, np.array(placed, PLACED))
        return path

    def judge(self, *answers):
        """An answer, an (answer, species) pair or None for each detection in turn."""
        with open_results(self.folder) as results:
            for detection, answer in zip(list(results.detections()), answers, strict=False):
                if answer:
                    results.judge(detection, *([answer] if isinstance(answer, str) else answer))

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
    monkeypatch.setattr(catalog, "BUNDLED", str(tone_model(tmp_path / "listener.onnx")))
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
