import csv
import io
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from birdid.audio.find import find_audio
from birdid.datasets.dataset import read_dataset
from birdid.datasets.recording import Dataset, Recording
from birdid.inference import pipeline
from birdid.inference.scorer import Scorer
from birdid.models.builder import Builder
from birdid.models.card import Calibration
from birdid.models.file import write_model
from birdid.models.model import Model
from birdid.models.prior import is_expected
from birdid.tables.time_and_place import Metadata
from birdid.training.transfer.fit import ABSENT, PRESENT, UNKNOWN
from birdid.training.transfer.train_base import ClassMap, train_base
from tests.birdnet import birdnet, birdnet_files  # noqa: F401
from tests.tones import BLACKBIRD, GREAT_TIT, HERTZ, tone_model

WREN_HZ, DIALECT_HZ = 5000, 2500


def sound(hertz, seed=0, seconds=3):
    rng = np.random.default_rng(seed)
    wave = rng.uniform(0.2, 0.4) * np.sin(2 * np.pi * hertz * np.arange(16_000 * seconds) / 16_000)
    return (wave + rng.normal(0, 1e-3, len(wave))).astype(np.float32)


def save(folder, hertz, count=5):
    folder.mkdir(parents=True)
    for number in range(count):
        # The label does not say that only the second window holds the bird.
        soundfile.write(folder / f"{number}.wav", np.r_[sound(0, number), sound(hertz, number)], 16_000)


def confidences(model, hertz):
    windows = Scorer(model).score(sound(hertz, seed=99), 16_000)
    names = (species.scientific_name for species in model.card.species)
    return dict(zip(names, model.confidence(windows.logits[0]).tolist(), strict=True))


def heard(model, hertz):
    return [name for name, confidence in confidences(model, hertz).items() if confidence >= 0.25]


@pytest.fixture(autouse=True)
def birdid_home(tmp_path_factory, monkeypatch):
    """One for all of these tests, so that the made-up noise is analysed once for each model."""
    monkeypatch.setenv("BIRDID_HOME", str(tmp_path_factory.getbasetemp() / "train-base"))


@pytest.fixture
def base(tmp_path):
    return Model(tone_model(tmp_path / "tones.onnx"))


@pytest.fixture
def folders(tmp_path):
    save(tmp_path / "data" / "Eurasian Wren", WREN_HZ)
    save(tmp_path / "data" / "Parus major", DIALECT_HZ)
    return tmp_path / "data"


@pytest.fixture
def run(cli, base, tmp_path):
    def run(data, *options, base=base):
        output = tmp_path / "learned.onnx"
        code, out, err = cli("train", data, "--base", base.path, "-o", output, *options)
        return Model(output) if output.exists() else None, code, " ".join((out + err).split())

    return run


def test_it_learns_a_species_and_a_dialect_and_keeps_the_rest(run, base, folders):
    model, code, err = run(folders)
    assert code == 0
    assert "Eurasian Wren 5 of 5 0 of 5 1.00 new" in err
    assert "Great Tit 0 -> 5 of 5" in err
    assert heard(model, WREN_HZ) == ["Troglodytes troglodytes"]
    assert heard(model, DIALECT_HZ) == heard(model, HERTZ[GREAT_TIT]) == ["Parus major"]
    assert heard(model, 0) == heard(model, 7000) == []
    before, after = (confidences(one, HERTZ[BLACKBIRD]) for one in (base, model))
    assert after["Turdus merula"] == before["Turdus merula"] > 0.9
    assert [one.common_name for one in model.species("de")][1::3] == ["Kohlmeise", "Eurasian Wren"]


def test_a_new_species_is_expected_everywhere(run, folders):
    everything = run(folders)[0].prior([Metadata(latitude=40, longitude=-80)])
    assert is_expected(0, everything.range_score[0]).tolist() == [False, False, True, True, True]
    only_new = run(folders, "--only-new")[0]
    assert [one.common_name for one in only_new.species("de")] == ["Eurasian Wren", "Kohlmeise"]
    prior = only_new.prior([Metadata(latitude=40, longitude=-80)])
    assert is_expected(0, prior.range_score[0]).tolist() == [
        True,
        False,
    ]
    assert heard(only_new, DIALECT_HZ) == ["Parus major"]


def test_a_model_that_has_learned_can_learn_more(run, folders, tmp_path):
    first = Model(run(folders)[0].path.rename(tmp_path / "first.onnx"))
    save(tmp_path / "more" / "Goldcrest", 7000, count=1)
    model, _, err = run(tmp_path / "more", base=first)
    assert "untested" in err
    assert heard(model, 7000) + heard(model, WREN_HZ) == ["Regulus regulus", "Troglodytes troglodytes"]


def test_timed_labels(run, tmp_path):
    song = np.concatenate([sound(WREN_HZ * (number % 3 == 1), number) for number in range(12)])
    soundfile.write(tmp_path / "dawn.wav", song, 16_000)
    rows = [f"dawn.wav,{start},{start + 3},Eurasian Wren\n" for start in range(3, 36, 9)]
    (tmp_path / "labels.csv").write_text("".join(["file,start_s,end_s,species\n", *rows]))
    model, _, _ = run(tmp_path / "dawn.wav", "--annotations", tmp_path / "labels.csv")
    assert (heard(model, WREN_HZ), heard(model, 0)) == (["Troglodytes troglodytes"], [])


def test_a_verdict_says_nothing_of_the_other_species(base):
    recordings = [
        Recording(path=None, species=BLACKBIRD, judged=(BLACKBIRD,)),
        Recording(path=None, species=None, judged=(GREAT_TIT,)),
        Recording(path=None, species=GREAT_TIT),
    ]
    truth = ClassMap(recordings, base.card).truth(recordings)
    assert truth.tolist() == [[PRESENT, UNKNOWN], [UNKNOWN, ABSENT], [ABSENT, PRESENT]]


def test_the_data_sets_own_valid_split_is_not_learned_from(run, tmp_path):
    save(tmp_path / "data" / "train" / "Eurasian Wren", WREN_HZ)
    save(tmp_path / "data" / "valid" / "Eurasian Wren", 7000, count=2)
    model, _, err = run(tmp_path / "data")
    assert "0 of 2" in err
    assert heard(model, 7000) == []


def test_a_bad_file_does_not_stop_it(run, folders):
    (folders / "Goldcrest").mkdir()
    (folders / "Goldcrest" / "text.wav").write_text("no audio")
    soundfile.write(folders / "Parus major" / "silent.wav", np.zeros(48_000), 16_000)
    model, code, err = run(folders)
    assert code == 1
    assert "Regulus regulus (Goldcrest) was left out" in err
    assert "text.wav" in err
    assert "silent.wav: it holds no sound" in err
    assert [one.common_name for one in model.card.species[len(HERTZ) :]] == ["Eurasian Wren"]


def test_only_changed_files_are_analysed_again(run, folders, monkeypatch):
    first, opened, open_audio = run(folders)[0].checksum, [], pipeline.open_audio
    monkeypatch.setattr(pipeline, "open_audio", lambda path: opened.append(path) or open_audio(path))
    changed = folders / "Parus major" / "0.wav"
    os.utime(changed, (0, 0))
    assert run(folders)[0].checksum == first
    assert opened == [changed]


def test_nothing_is_saved_if_nothing_is_learned(run, tmp_path):
    save(tmp_path / "data" / "Eurasian Wren", 0)
    model, code, err = run(tmp_path / "data")
    assert (model, code) == (None, 1)
    assert "its examples are too like noise" in err


def test_from_python_it_needs_no_torch(base, folders, tmp_path):
    code = (
        "import birdid, sys; card = birdid.train(*sys.argv[1:3], base=sys.argv[3]); print(len(card.species))"
    )
    arguments = folders, tmp_path / "mine.onnx", base.path
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; print('torch' in sys.modules)", *arguments], capture_output=True
    )
    assert done.stdout.split() == [b"5", b"False"], done.stderr


def test_a_base_that_gives_probabilities(run, base, folders, tmp_path):
    graph = Builder("probabilities")
    embedding = graph("ReduceMax", "x", axes=[1], keepdims=0, named="embedding")
    picks = np.eye(160)[:, [hertz // 50 for hertz in HERTZ.values()]] / 2
    graph("Sigmoid", graph("Sub", graph("MatMul", embedding, picks), 8.0), named="scores")
    content = graph.model({"x": ["n", "frames", 160]}, {"embedding": ["n", 160], "scores": ["n", 4]})
    member = replace(base.card.audio[0], output="scores", gives="probabilities")
    write_model(
        tmp_path / "other.onnx", replace(base.card, audio=(member,)), base.parts() | {"audio": content}
    )
    other = Model(tmp_path / "other.onnx")
    model, _, _ = run(folders, base=other)
    assert heard(model, WREN_HZ) == ["Troglodytes troglodytes"]
    before, after = (confidences(one, HERTZ[BLACKBIRD])["Turdus merula"] for one in (other, model))
    assert after == pytest.approx(before, abs=1e-5)


def test_a_softmax_base_keeps_its_other_scores(run, base, folders, tmp_path):
    write_model(
        tmp_path / "soft.onnx", replace(base.card, calibration=Calibration(competition=1)), base.parts()
    )
    softmax = Model(tmp_path / "soft.onnx")
    model = run(folders, base=softmax)[0]
    assert heard(model, DIALECT_HZ) == ["Parus major"]
    before, after = (confidences(one, HERTZ[BLACKBIRD])["Turdus merula"] for one in (softmax, model))
    assert after == pytest.approx(before, abs=1e-6)


def test_birdnet_learns_a_real_species_from_that_species_alone(cli, birdnet, shared_data, tmp_path):  # noqa: F811
    recordings = read_dataset(shared_data / "xeno-canto" / "recordings.csv").recordings
    warbler = [one for one in recordings if one.species.scientific_name == "Setophaga angelae"]
    train_base(Dataset(warbler, names_splits=True), tmp_path / "warbler.onnx", birdnet)
    held = [one.path for one in warbler if one.split == "valid"]
    others = find_audio([shared_data / "xeno-canto" / "other"])[::20]
    out = cli("predict", *held, *others, "-m", tmp_path / "warbler.onnx", "--lat", 18.2, "--lon", -67).out
    rows = csv.DictReader(io.StringIO(out))
    found = {
        row["file"].rpartition(os.sep)[2] for row in rows if row["scientific_name"] == "Setophaga angelae"
    }
    assert found == {path.name for path in held} != set()
