"""BirdNET 3.0 and users' classifiers, on stand-ins with the same files, inputs and outputs."""

import csv
import hashlib
import io
import zipfile

import numpy as np
import pytest
import soundfile

from birdid.models import catalog
from birdid.models.birdnet import v30
from birdid.models.builder import Builder
from birdid.models.source import Download
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone, tone_model

AUDIO, RANGE = "BirdNET+_V3.0_Global_12K_", "BirdNET+_Geomodel_V3.0.5_Global_14K"
LABELS = """\
ix,birdnet_id,scientific_name,common_name,taxon_group,inat_id,ebird_code,common_name_de,common_name_pt_PT
0,BN1,Turdus merula,Eurasian Blackbird,Aves,1,eurbla,Amsel,"Melro, preto"
1,BN2,Parus major,Great Tit,Aves,2,gretit1,,
2,BN3,Cardinalis cardinalis,Northern Cardinal,Aves,3,norcar,Rotkardinal,
3,BN4,Chainsaw,Chainsaw,Anthropogenic,,,Kettensäge,
"""
# In another order, with a species that the audio model lacks, and without the Great Tit.
RANGE_LABELS = (
    "ix,birdnet_id,scientific_name\n0,BN3,Cardinalis cardinalis\n1,BN9,Apus apus\n2,BN1,Turdus merula\n"
)


def classifier(shape=("windows", 96_000), probabilities=True):
    """Class n hears a tone of n + 1 kHz, at 32 kHz."""
    graph = Builder("stand-in")
    waves = np.sin(2 * np.pi * np.outer(np.arange(96_000), [1000, 2000, 3000, 4000]) / 32_000) / 48_000
    levels = graph("Abs", graph("MatMul", graph("Reshape", "input", [-1, 96_000]), waves))
    graph("MatMul", levels, np.eye(4, 1280), named="embeddings")
    logits = graph("Sub", graph("Mul", levels, 40.0), 8.0)
    graph("Sigmoid" if probabilities else "Identity", logits, named="predictions")
    return graph.model({"input": shape}, {"embeddings": ["n", 1280], "predictions": ["n", 4]})


def makers_record(**changes):
    graph, archive = Builder("geo"), io.BytesIO()
    graph("Sigmoid", graph("MatMul", "input", np.outer([0, 1, 0], [-1.0, 1, 1])), named="output")
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr(f"{RANGE}/{RANGE}_FP16.onnx", graph.model({"input": ["n", 3]}, {"output": ["n", 3]}))
        packed.writestr(f"{RANGE}/{RANGE}_Labels.csv", RANGE_LABELS)
    files = {"model": classifier(), "labels": LABELS.encode(), "ranges": archive.getvalue()} | changes
    return {download.name: content for download, content in zip(v30.DOWNLOADS, files.values(), strict=True)}


def saved(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def chorus(tmp_path):
    songs = [tone(species, rate=48_000) for species in (BLACKBIRD, GREAT_TIT, CARDINAL)]
    soundfile.write(tmp_path / "chorus.wav", np.concatenate(songs), 48_000)
    return tmp_path / "chorus.wav"


def detections(outcome):
    assert outcome.code == 0, outcome.err
    return {row["common_name"]: float(row["confidence"]) for row in csv.DictReader(io.StringIO(outcome.out))}


def test_birdnet_3_scores_names_and_ranges(cli, tmp_path, chorus):
    code, _, err = cli("models", "install", "birdnet-3.0", "--from", saved(tmp_path, makers_record()))
    assert code == 0
    assert "Apache-2.0" in err
    assert "does not have the checksum of release 3.0.1" in err
    model = catalog.load("birdnet-3.0")
    assert [species.kind for species in model.card.species] == ["wildlife"] * 3 + ["noise"]
    assert model.species("pt-PT")[0].common_name == "Melro, preto"
    assert model.card.audio[0].embedding == "embeddings"
    found = detections(cli("predict", chorus, "-m", "birdnet-3.0", "--lat", 52, "--lon", 9, "--locale", "de"))
    once = 1 / (1 + np.exp(-4))  # A second sigmoid would give 0.73.
    assert found == pytest.approx({"Amsel": once, "Great Tit": once}, abs=0.002)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": classifier(probabilities=False)}, "logits, not probabilities"),
        ({"model": classifier()[:1000]}, "not a model that birdid can run"),
        ({"labels": LABELS.rpartition("3,BN4")[0].encode()}, "a number for each of 3 labels"),
        ({"ranges": b"PK"}, "nor a complete zip file"),
    ],
    ids=["logits", "cut", "labels", "zip"],
)
def test_birdnet_3_refuses_other_files(cli, tmp_path, changes, cause):
    code, _, err = cli(
        "models", "install", "birdnet-3.0", "--from", saved(tmp_path, makers_record(**changes))
    )
    assert code == 1
    assert cause in err
    assert "birdnet-3.0" not in catalog.installed()


def test_birdnet_3_is_installed_whole_or_not_at_all(cli, server, monkeypatch):
    server.files = makers_record()
    pins = [
        Download(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in server.files.items()
    ]
    monkeypatch.setattr(v30, "ADDRESS", server.url)
    monkeypatch.setattr(v30, "DOWNLOADS", pins)
    server.faults[pins[-1].name] = ["garbled"] * 4
    code, _, err = cli("models", "install", "birdnet-3.0")
    assert code == 1
    assert "published checksum" in err
    assert err.count(f"\n  {server.url}BirdNET%2B_") == 3
    assert not list(catalog.models_folder().iterdir())
    assert cli("models", "install", "birdnet-3.0").code == 0
    assert "birdnet-3.0" in catalog.installed()


def add(cli, folder, graph, **changes):
    card = {"sample_rate": 32000, "window_s": 3, "labels": '"labels.txt"', "gives": '"logits"'} | changes
    files = {
        "mine.onnx": graph,
        "mine.toml": "".join(f"{key} = {value}\n" for key, value in card.items()).encode(),
        "labels.txt": b"Turdus merula_Eurasian Blackbird\r\nGreat Tit\r\nnorcar\r\nnoise\r\n\r\n",
    }
    return cli("models", "add", saved(folder, files) / "mine.onnx", "--card", folder / "mine.toml")


@pytest.mark.parametrize("shape", [("n", "samples"), (1, 96_000), ("n", 1, 96_000), (96_000,)], ids=str)
def test_any_classifier_runs_with_a_card(cli, tmp_path, chorus, shape):
    assert add(cli, tmp_path, classifier(shape, probabilities=False)).code == 0
    found = detections(cli("predict", chorus, "--model", "mine"))
    names = [species.common_name for species in (BLACKBIRD, GREAT_TIT, CARDINAL)]
    assert found == pytest.approx(dict.fromkeys(names, 0.982), abs=0.002)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"window_s": 5}, "the card gives windows of 160000 samples"),
        ({"windows": 3}, "unknown field `windows`"),
        ({"labels": '["Parus major"]'}, "a number for each of 1 labels"),
        ({"labels": '"absent.txt"'}, "absent.txt"),
        ({"gives": '"probabilities"'}, "logits, not probabilities"),
        ({"embedding": '"features"'}, "It has: embeddings, predictions"),
    ],
)
def test_a_card_that_does_not_fit_is_refused(cli, tmp_path, changes, cause):
    code, _, err = add(cli, tmp_path, classifier(probabilities=False), **changes)
    assert code in (1, 2)
    assert cause in err
    assert "mine" not in catalog.installed()


def test_probabilities_are_not_taken_for_logits(cli, tmp_path):
    code, _, err = add(cli, tmp_path, classifier())
    assert code == 1
    assert 'gives = "probabilities"' in err


def test_add_use_list_and_remove(cli, tmp_path):
    path = tone_model(tmp_path / "tones.onnx")
    assert cli("models", "add", path).code == 0
    assert "--replace" in cli("models", "add", path).err
    assert "reserved" in cli("models", "add", path, "--name", "birdnet-2.4").err
    assert "cannot name a model" in cli("models", "add", path, "--name", "../up").err
    assert cli("models", "use", "Tones").code == 0
    listed = [line.split()[:3] for line in cli("models", "list").out.splitlines()]
    assert ["tones", "default", "3"] in listed
    assert ["birdnet-2.4", "not", "installed"] in listed
    assert "3 s at 16 kHz" in cli("models", "info", "tones").out
    assert cli("models", "remove", "tones").code == 0
    assert catalog.chosen_default() is None
    assert "tones" not in catalog.installed()
    assert path.is_file()
