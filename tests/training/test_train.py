import json
import shutil
import socket
import subprocess
import sys

import numpy as np
import onnx
import pytest
import soundfile
import torch

from birdid.inference import pooling
from birdid.inference.scorer import Scorer
from birdid.models.catalog import load
from birdid.models.frontends import network_input
from birdid.training import loop
from birdid.training.networks import reopen
from birdid.training.recipe import load_recipe, parse_change, presets
from birdid.training.loop import Observer
from birdid.training.train import train
from tests.tones import GREAT_TIT, tone

TINY = {"updates": 2, "batch_size": 2, "shortest_s": 1.6, "longest_s": 1.6, "validation_s": 1.6}
TINY |= {"pretrained": False, "place_recipe": ""}


@pytest.fixture(scope="module")
def tiny_model(manifest, tmp_path_factory):
    """Two updates of a named recipe, trained once however many tests ask."""
    folder = tmp_path_factory.mktemp("models")

    def model(name):
        path = folder / f"{name}.onnx"
        if not path.exists():
            sources = {"joint": ["plain-lme", "metadata"]}.get(name, [name[:-4]] * name.endswith("-ban"))
            train(manifest, path, load_recipe(name, **TINY), start_from=[model(one) for one in sources])
        return path

    return model


@pytest.mark.parametrize("name", presets())
def test_every_recipe_trains_exports_predicts_and_evaluates(name, tiny_model, manifest, cli):
    path = tiny_model(name)
    evaluated = cli("evaluate", manifest, "--model", path, "--split", "valid", "--json")
    assert 1 / 3 <= json.loads(evaluated.out)["map_fg"] <= 1
    predicted = cli(
        "predict", manifest.with_name("Parus major 0.wav"), "--model", path, "--min-confidence", 0.05
    )
    if load(path).card.audio:
        assert predicted.code == 0
        assert predicted.out.startswith("file,start_s,end_s,scientific_name")
    else:
        assert (predicted.code, "only dates and places" in predicted.err) == (2, True)


def test_convolutions_are_exported_with_constants_so_that_the_runtime_can_fuse_them(tiny_model):
    graph = onnx.load_model_from_string(load(tiny_model("default")).part("audio")).graph
    taken = {name for node in graph.node if node.op_type == "Conv" for name in node.input[1:] if name}
    assert taken
    assert taken <= {tensor.name for tensor in graph.initializer}


@pytest.mark.parametrize("name", ["plain-lme", "resnet-att16"])
def test_a_long_recording_in_pieces_equals_one_pass(name, tiny_model, monkeypatch):
    monkeypatch.setattr(pooling, "STEPS_PER_PIECE", 16)
    model = load(tiny_model(name))
    samples = np.random.default_rng(0).normal(0, 0.1, 200_000) * np.linspace(0, 3, 200_000) ** 2
    samples = samples.astype(np.float32)
    _, logits = Scorer(model).score_recording(samples, 22_050)
    member = model.card.audio[0]
    with torch.no_grad():
        whole = reopen(model, member).eval()(torch.from_numpy(network_input(samples[None], member.frontend)))
    np.testing.assert_allclose(logits, whole[0], rtol=1e-4, atol=1e-5)


def test_the_default_recipe_learns_tones_and_places_and_ignores_noise(cli, manifest, tmp_path):
    changes = "pretrained=false depths=[1,1,1] updates=150 batch_size=8 shortest_s=1 longest_s=1 window_s=1"
    changes += ' teacher=["bands=96","updates=100"]'
    model = tmp_path / "tones.onnx"
    assert cli("preprocess", manifest, "-o", tmp_path / "prepared").code == 0
    trained = cli("train", tmp_path / "prepared", "-o", model, *(f"--set={one}" for one in changes.split()))
    assert "update 100: " in trained.err
    assert "MAP-fg 1.000" in trained.err.split("update 150")[-1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["prepared", "tones.onnx"]
    soundfile.write(tmp_path / "tit.wav", tone(GREAT_TIT, 1, 48_000, start_s=0.4), 48_000)
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.05, 96_000), 48_000)
    rows = cli("predict", tmp_path / "tit.wav", tmp_path / "hiss.wav", "--model", model).out.splitlines()[1:]
    assert [("tit.wav" in row, "Parus major" in row) for row in rows] == [(True, True)]
    in_america = cli("species", "--lat", 40, "--lon", -78, "--model", model).out
    assert "Cardinalis" in in_america


def weights(path):
    model = load(path)
    return torch.nn.utils.parameters_to_vector(
        reopen(model, (model.card.audio + model.card.place)[0]).parameters()
    )


def test_a_killed_run_resumes_to_the_same_weights_and_the_seed_decides_them(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    recipe = load_recipe("metadata", updates=12, validate_every=2, patience=2, dropout=0.5, hidden=[8])

    def kill(status):
        if status.update == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(manifest, tmp_path / "broken.onnx", recipe, observer=Observer(kill))
    assert not (tmp_path / "broken.onnx").exists()
    messages = []
    train(manifest, tmp_path / "broken.onnx", recipe, observer=Observer(message=messages.append))
    train(manifest, tmp_path / "whole.onnx", recipe)
    train(manifest, tmp_path / "other.onnx", recipe, seed=1)
    assert any("Resuming" in line and "update 5" in line for line in messages)
    assert weights(tmp_path / "broken.onnx").equal(weights(tmp_path / "whole.onnx"))
    assert not weights(tmp_path / "other.onnx").equal(weights(tmp_path / "whole.onnx"))


def test_a_recipe_may_be_typed_in_any_case(tmp_path):
    (tmp_path / "mine.toml").write_text('Base = "Plain-LME"\nNETWORK = "Residual"\nabout = "Mine"')
    assert load_recipe(tmp_path / "mine.toml") == load_recipe("resnet-lme", about="Mine")


def test_a_time_limit_ends_a_run_that_would_go_on(cli, manifest, tmp_path):
    options = ["--recipe", "metadata", "--set", "schedule=constant", "--time-limit", "2s"]
    assert cli("train", manifest, "-o", tmp_path / "m.onnx", *options).code == 0
    assert 0 < load(tmp_path / "m.onnx").card.training["place"]["updates"] < load_recipe("metadata").updates


def test_preprocess_names_what_it_cannot_read_and_keeps_the_rest(cli, manifest, tmp_path):
    folder = shutil.copytree(manifest.parent, tmp_path / "data")
    (folder / "Parus major 1.wav").write_text("not audio")
    outcome = cli("preprocess", folder / "recordings.csv", "-o", tmp_path / "prepared")
    assert outcome.code == 1
    assert "Parus major 1.wav" in outcome.err
    assert "14 recordings" in outcome.err


def test_a_data_set_s_own_manifest_is_never_overwritten(cli, manifest):
    before = manifest.read_bytes()
    assert cli("train", manifest.parent, "-o", manifest).code == 2
    assert cli("preprocess", manifest, "-o", manifest.parent).code == 2
    assert manifest.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--recipe", "plain-lme-ban"], "--from"),
        (["--recipe", "joint"], "--from"),
        (["--set", 'teacher=["hop=240"]'], "teacher must keep"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--time-limit", "soon"], "--time-limit"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(cli, manifest, tmp_path, options, cause):
    outcome = cli("train", manifest, "-o", tmp_path / "m.onnx", *options)
    assert (outcome.code, cause in outcome.err, list(tmp_path.iterdir())) == (2, True, [])


def test_torchrun_shares_the_work_between_two_processes(manifest, tmp_path):
    changes = "pretrained=false depths=[1,1] updates=3 batch_size=2 shortest_s=1 longest_s=1 place_recipe=''"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    arguments = ["train", manifest, *(f"--set={one}" for one in changes.split()), "-o"]
    done = subprocess.run(
        [sys.executable, *torchrun, "-m", "birdid", *arguments, tmp_path / "two.onnx"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("on 2 cpu processes") == done.stderr.count("Wrote") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["two.onnx"]
    # The leader draws the batches of a lone run, so only the other's gradients can make it differ.
    train(manifest, tmp_path / "one.onnx", load_recipe(**dict(map(parse_change, changes.split()))))
    assert not weights(tmp_path / "two.onnx").allclose(weights(tmp_path / "one.onnx"), atol=1e-4)
