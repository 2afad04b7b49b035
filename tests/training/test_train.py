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

from birdid.datasets.dataset import read_dataset
from birdid.inference import pooling
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.models.catalog import load
from birdid.models.frontends import network_input
from birdid.training import loop
from birdid.training.dispatch import train
from birdid.training.loop import Observer
from birdid.training.losses import LOSSES
from birdid.training.networks import reopen
from birdid.training.recipe import load_recipe, parse_change, presets
from birdid.training.sampling.training_set import TrainingSet
from birdid.training.tasks import make_task
from tests.tones import CARDINAL, GREAT_TIT, tone

SMALL = {"batch_size": 4, "shortest_s": 1.6, "longest_s": 1.6, "validation_s": 1.6, "window_s": 1.6}
SMALL |= {"pretrained": False, "place_recipe": "", "schedule": "cosine"}
SMALL_DEFAULT = {"depths": [1, 1, 1], "batch_size": 8, "shortest_s": 1, "longest_s": 1, "window_s": 1}
# One recipe of each family, with what it needs to learn three tones, and the models that it starts from.
FAMILIES = {
    "default": (SMALL_DEFAULT | {"updates": 200}, []),
    "plain-lme": ({"updates": 60, "batch_size": 6, "learning_rate": 4e-4, "none_share": 0}, []),
    "koh-resnet18": ({"updates": 60, "learning_rate": 0.003, "top_up_to": 0, "noisy_copies": False}, []),
    "metadata": ({"updates": 60}, []),
    "joint": ({"updates": 2}, ["plain-lme", "metadata"]),
}
# These cost too much to train until they have learned.
UNTRAINED = {
    "resnet-att16": ({"updates": 1, "batch_size": 2}, []),
    "koh-inception": ({"updates": 1, "batch_size": 2}, []),
    "plain-lme-ban": ({"updates": 1, "batch_size": 2}, ["plain-lme"]),
}


def settings(changes):
    return [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]


@pytest.fixture(scope="module")
def tiny_model(manifest, tmp_path_factory):
    """A small model of a named recipe, trained once however many tests ask."""
    folder = tmp_path_factory.mktemp("models")

    def model(name):
        path = folder / f"{name}.onnx"
        if not path.exists():
            changes, sources = (FAMILIES | UNTRAINED)[name]
            train(manifest, path, load_recipe(name, **SMALL | changes), start_from=list(map(model, sources)))
        return path

    return model


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_of_recipes_learns(name, tiny_model, manifest, cli):
    evaluated = cli("evaluate", manifest, "--model", tiny_model(name), "--split", "all", "--json")
    assert json.loads(evaluated.out)["map_fg"] > 0.95  # guessing gives 0.61


@pytest.mark.parametrize("name", ["default", "plain-lme", "koh-resnet18"])
def test_embeddings_tell_the_species_apart(name, tiny_model):
    scorer = Scorer(load(tiny_model(name)), ScoreOptions(embeddings=True))

    def difference(start_s):
        calls = (tone(one, 1.6, start_s=start_s, end_s=start_s + 1) for one in (GREAT_TIT, CARDINAL))
        tit, cardinal = (scorer.score(call, 16_000).embeddings[0] for call in calls)
        return tit - cardinal

    # What separates two calls must also separate two others. Unrelated directions give about 0.
    assert np.corrcoef(difference(0.2), difference(0.35))[0, 1] > 0.2


@pytest.mark.parametrize(
    ("name", "size"),
    [("resnet-att16", 1024), ("koh-inception", 2048), ("plain-lme-ban", 1024), ("joint", 1024)],
)
def test_the_other_networks_export_with_embeddings(name, size, tiny_model):
    scorer = Scorer(load(tiny_model(name)), ScoreOptions(embeddings=True))
    assert scorer.score(tone(GREAT_TIT, 1, start_s=0.5), 16_000).embeddings.shape == (1, size)


def test_a_born_again_network_learns_what_its_teacher_believes(tiny_model, manifest, tmp_path):
    """Its own labels are swapped between the places, so only the teacher can have told it."""
    swapped = manifest.read_text().replace(",Parus major,", ",*,").replace(",Turdus merula,", ",Parus major,")
    table = shutil.copytree(manifest.parent, tmp_path / "data") / manifest.name
    table.write_text(swapped.replace(",*,", ",Turdus merula,"))
    recipe = load_recipe("metadata", born_again=True, updates=100, schedule="cosine", targets="fg")
    train(table, tmp_path / "m.onnx", recipe, start_from=[tiny_model("metadata")])
    at_a_tit_s_place = [
        one.metadata
        for one in read_dataset(manifest).recordings
        if one.species.scientific_name == "Parus major"
    ]
    cardinal, tit, blackbird = load(tmp_path / "m.onnx").prior(at_a_tit_s_place).occurrence.mean(axis=0)
    assert min(tit, blackbird) > 0.3 > cardinal


@pytest.mark.parametrize("name", [name for name in presets() if name not in FAMILIES | UNTRAINED])
def test_every_other_recipe_reaches_all_of_its_weights(name, manifest):
    recipe = load_recipe(name, **SMALL | {"batch_size": 2, "born_again": False})
    task = make_task(TrainingSet(read_dataset(manifest).recordings), recipe)
    batch = task.sampler.draw(np.random.default_rng(0))
    logits = task.network(*map(torch.from_numpy, batch.inputs))
    LOSSES[recipe.loss](logits, torch.from_numpy(batch.targets), recipe).backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in task.network.parameters())


def test_a_place_model_alone_cannot_predict(tiny_model, manifest, cli):
    predicted = cli("predict", manifest.with_name("Parus major 0.wav"), "--model", tiny_model("metadata"))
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


def test_the_default_recipe_goes_on_from_a_model_learns_places_and_ignores_noise(
    cli, tiny_model, manifest, tmp_path
):
    model, earlier = tmp_path / "tones.onnx", tiny_model("default")
    assert cli("preprocess", manifest, "-o", tmp_path / "prepared").code == 0
    changes = settings(SMALL_DEFAULT | {"updates": 2, "learning_rate": 1e-5})
    trained = cli("train", tmp_path / "prepared", "-o", model, "--from", earlier, *changes)
    assert (trained.code, "MAP-fg 1.000" in trained.err, "Use it with" in trained.err) == (0, True, True)
    assert weights(model).allclose(weights(earlier), atol=1e-3)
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


def test_the_final_weights_can_be_averaged_with_the_starting_ones(tiny_model, manifest, tmp_path):
    earlier = tiny_model("default")
    for share in (0, 0.25):
        recipe = load_recipe(**SMALL | SMALL_DEFAULT | {"updates": 5, "start_share": share})
        train(manifest, tmp_path / f"{share}.onnx", recipe, start_from=[earlier])
    start, end, averaged = map(weights, (earlier, tmp_path / "0.onnx", tmp_path / "0.25.onnx"))
    assert not end.allclose(start, atol=1e-3)
    assert averaged.allclose(0.25 * start + 0.75 * end, atol=1e-5)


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


def test_a_run_under_a_time_limit_resumes(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    recipe, messages = load_recipe(**SMALL | SMALL_DEFAULT | {"epochs": 0, "updates": 10**9}), []

    def kill(progress):
        if progress.update >= 2:
            raise KeyboardInterrupt

    observer = Observer(kill, messages.append)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(manifest, tmp_path / "m.onnx", recipe, time_limit_s=600, observer=observer)
    assert any("Resuming" in line for line in messages)


def test_a_model_at_chance_is_not_recommended(cli, manifest, tmp_path):
    rows = [
        f"{name},40,5,{split}" for name in ("Parus major", "Turdus merula") for split in ("train", "valid")
    ]
    (tmp_path / "one-place.csv").write_text("\n".join(["scientific_name,latitude,longitude,split", *rows]))
    changes = ["--recipe", "metadata", "--set", "updates=5"]
    outcome = cli("train", tmp_path / "one-place.csv", "-o", tmp_path / "m.onnx", *changes)
    assert (outcome.code, "no better than chance" in outcome.err) == (1, True)
    assert "Use it with" not in outcome.err


@pytest.mark.parametrize(
    ("row", "named"),
    [("gone.wav,Parus major,,,,train", "gone.wav"), ("Parus major 0.wav,Pica pica,,,,valid", "Pica pica")],
)
def test_leaving_out_a_file_or_a_species_ends_in_1(row, named, cli, manifest, tmp_path):
    table = shutil.copytree(manifest.parent, tmp_path / "data") / manifest.name
    table.write_text(f"{manifest.read_text()}\n{row}")
    outcome = cli("train", table, "-o", tmp_path / "m.onnx", "--recipe", "metadata", "--set", "updates=60")
    assert (outcome.code, named in outcome.err, "Use it with" in outcome.err) == (1, True, True)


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
        (["--set", "start_share=0.5"], "--from"),
        (["--from", "birdid-mini", "--set", "hop=240"], "differ in: hop"),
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
    assert done.returncode == 0 or "no better than chance" in done.stderr, done.stderr
    assert done.stderr.count("on 2 cpu processes") == done.stderr.count("Wrote") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["two.onnx"]
    # The leader draws the batches of a lone run, so only the other's gradients can make it differ.
    train(manifest, tmp_path / "one.onnx", load_recipe(**dict(map(parse_change, changes.split()))))
    assert not weights(tmp_path / "two.onnx").allclose(weights(tmp_path / "one.onnx"), atol=1e-4)
