import csv
import io
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
import soundfile

from birdid.inference import pipeline
from tests.audio.build import wav
from tests.tones import BLACKBIRD, tone, tone_model

RATE = 16_000


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    return tone_model(tmp_path_factory.mktemp("model") / "tones.onnx")


class Season:
    """A folder of recordings, and `birdid predict` on it with the tone model."""

    def __init__(self, root, model, cli):
        self.root, self.model, self._cli = root, model, cli
        self.audio, self.results = root / "audio", root / "results"
        self.audio.mkdir(parents=True)

    def put(self, name, content):
        path = self.audio / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def add(self, name, samples=None, header=b"", rate=RATE, **options):
        """By default, 3 s of a blackbird. `header` holds a recorder's chunks.

        Four faint samples are particular to its name, or it would be a copy of any other with that tone.
        """
        samples = np.array(tone(BLACKBIRD) if samples is None else samples)
        if samples.any() and samples.dtype.kind == "f":
            mark = zlib.crc32(os.fsencode(name)).to_bytes(4)
            samples.T[..., : 4 * 499 : 499] = np.frombuffer(mark, np.int8)[: -(-len(samples) // 499)] / 32768
        if header:
            return self.put(name, wav((samples * 32767).astype("<i2"), before=header, rate=rate))
        path = self.put(name, b"")
        soundfile.write(path, samples, rate, **options)
        return path

    def write(self, name, text):
        (self.root / name).write_bytes(text.encode())
        return self.root / name

    def sites(self, text):
        return "--sites", self.write("sites.csv", text)

    def pipe(self, *options, inputs=None):
        return self._cli("predict", inputs or self.audio, "--model", self.model, *options)

    def run(self, *options, inputs=None, code=0):
        outcome = self.pipe("-o", self.results, *options, inputs=inputs)
        assert outcome.code == code, outcome.err
        return outcome

    def start(self, *options, **popen_options):
        """As a process of its own."""
        command = [sys.executable, "-m", "birdid", "predict", self.audio, "--model", self.model, *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, encoding="utf-8", **pipes, **popen_options)

    def parse(self, text, *columns):
        """Files are named from the season's folder. One column gives values, and several give tuples."""
        rows = list(csv.DictReader(io.StringIO(text)))
        for row in rows:
            row["file"] = row["file"].replace("\\", "/").removeprefix(f"{self.audio.as_posix()}/")
        if len(columns) == 1:
            return [row[columns[0]] for row in rows]
        return [tuple(row[column] for column in columns) for row in rows] if columns else rows

    def table(self, name, *columns):
        return self.parse((self.results / f"{name}.csv").read_text("utf-8-sig"), *columns)

    def tables(self):
        return {path.name: path.read_bytes() for path in self.results.glob("*.csv")}

    def unbroken_tables(self, *options):
        """What one run into a new folder writes."""
        kept, self.results = self.results, self.root / "unbroken"
        self.pipe("-o", self.results, *options)
        tables, self.results = self.tables(), kept
        assert len(tables) >= 3
        return tables


@pytest.fixture
def season(tmp_path, tones, cli):
    return Season(tmp_path / "season", tones, cli)


@pytest.fixture
def analysed(monkeypatch):
    """The name of each file that the model is given, from now on."""
    names, open_audio = [], pipeline.open_audio

    def spy(path):
        names.append(str(path).replace("\\", "/").partition("/audio/")[2])
        return open_audio(path)

    monkeypatch.setattr(pipeline, "open_audio", spy)
    return names
