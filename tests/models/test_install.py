"""BirdNET 3.0, Perch 2 and users' classifiers, on stand-ins with the same files, inputs and outputs."""

import csv
import io
import json
import shutil
import sys
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from birdid.cli.models_command import offer_birdnet
from birdid.models import catalog
from birdid.models.birdnet import v30
from birdid.models.builder import Builder
from birdid.models.install import PUBLISHED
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
    names = [download.name for download in v30.PUBLISHED.downloads]
    return dict(zip(names, files.values(), strict=True))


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


def test_a_model_is_installed_whole_or_not_at_all(cli, server, publish):
    publish("birdnet-3.0", makers_record())
    last = f"records/1/files/{RANGE}.zip"
    server.faults[last] = ["garbled"] * 4
    code, _, err = cli("models", "install", "birdnet-3.0")
    assert code == 1
    assert "published checksum" in err
    assert err.count(f"\n  {server.url}records/1/files/BirdNET%2B_") == 3
    assert "birdnet-3.0" not in catalog.installed()

    server.asked.clear()
    assert cli("models", "install", "birdnet-3.0").code == 0
    assert [asked.name for asked in server.asked] == [last]
    assert [path.name for path in catalog.home().rglob("*") if path.is_file()] == ["birdnet-3.0.onnx"]


def test_zenodo_s_second_address_goes_on_where_the_first_stopped(cli, server, publish):
    files = makers_record()
    publish("birdnet-3.0", files)
    name, content = next(iter(files.items()))
    server.faults[f"records/1/files/{name}"] = ["cut", 403]
    server.files[f"api/records/1/files/{name}/content"] = content
    assert cli("models", "install", "birdnet-3.0").code == 0
    assert server.asked[2].name.startswith("api/")
    assert server.asked[2].start > 0


def test_an_installed_worldwide_model_is_the_default_until_another_is_chosen(cli, tmp_path):
    assert catalog.load().card.name == catalog.BUNDLED
    code, _, err = cli("models", "install", "birdnet-3.0", "--from", saved(tmp_path, makers_record()))
    assert (code, "It is the default" in err) == (0, True)
    assert catalog.load().card.name == "birdnet-3.0"
    cli("models", "use", catalog.BUNDLED)
    assert catalog.load().card.name == catalog.BUNDLED


@pytest.fixture
def person(monkeypatch, capsys, publish):
    """`person(answer)` is offered BirdNET 2.4, for which 3.0's stand-in is served. Gives the times asked."""
    publish("birdnet-3.0", makers_record())
    monkeypatch.setitem(PUBLISHED, "birdnet-2.4", PUBLISHED["birdnet-3.0"])

    def offer(answer, at_terminal=True):
        typed = Mock(return_value=answer)
        monkeypatch.setattr("builtins.input", typed)
        monkeypatch.setattr("sys.stdin", Mock(isatty=lambda: at_terminal))
        monkeypatch.setattr(sys.stderr, "isatty", lambda: at_terminal)
        offer_birdnet()
        return typed.call_count

    return offer


def test_birdnet_is_offered_once_and_only_to_a_person(person, server, capsys):
    assert person("y", at_terminal=False) == 0
    assert person("") == 1
    shown = capsys.readouterr()
    assert ("77 MB" in shown.err, "non-commercial" in shown.err, shown.out) == (True, True, "")
    assert person("y") == 0
    assert (server.asked, catalog.default()) == ([], catalog.BUNDLED)


@pytest.mark.parametrize(("online", "default"), [(True, "birdnet-2.4"), (False, catalog.BUNDLED)])
def test_the_run_goes_on_after_the_offer_is_taken(person, server, online, default):
    if not online:
        server.files.clear()
    assert person("Yes") == 1
    assert catalog.default() == default


def perch_files(labels):
    """The first four classes hear 1, 2, 3 and 4 kHz, but only at the level that Google's code gives."""
    graph = Builder("stand-in")
    waves = np.sin(2 * np.pi * np.outer(np.arange(160_000), [1000, 2000, 3000, 4000]) / 32_000) / 80_000
    levels = graph("Abs", graph("MatMul", "inputs", waves))
    graph("MatMul", levels, np.eye(4, 1536), named="embedding")
    graph("Identity", "inputs", named="spectrogram")
    graph("MatMul", levels, 60 * np.eye(4, len(labels) - 1), named="label")
    outputs = {"embedding": ["n", 1536], "spectrogram": ["n", 160_000], "label": ["n", len(labels) - 1]}
    model = graph.model({"inputs": ["n", 160_000]}, outputs)
    return {"perch_v2_no_dft.onnx": model, "labels.csv": "\n".join(labels).encode()}


PERCH_LABELS = ["inat2024_fsd50k", "Turdus merula", "Parus major", "Cardinalis cardinalis", "Crow", "Speech"]


@pytest.mark.parametrize("level", [0.02, 0.4])
def test_perch_levels_each_window_and_borrows_birdnet_s_range(cli, tmp_path, level):
    songs = [tone(species, 5, 32_000, level=level) + 0.3 for species in (BLACKBIRD, GREAT_TIT, CARDINAL)]
    soundfile.write(tmp_path / "chorus.wav", np.concatenate(songs), 32_000)
    folder = saved(tmp_path, makers_record() | perch_files(PERCH_LABELS))

    def heard_in_europe():
        options = ("-m", "perch-2", "--lat", 52, "--lon", 9, "--min-confidence", 0.99)
        return set(detections(cli("predict", tmp_path / "chorus.wav", *options)))

    assert "Place and date will not be used" in cli("models", "install", "perch-2", "--from", folder).err
    assert heard_in_europe() == {"Eurasian Blackbird", "Great Tit", "Northern Cardinal"}
    cli("models", "install", "birdnet-3.0", "--from", folder)
    assert "that of birdnet-3.0" in cli("models", "install", "perch-2", "--from", folder).err
    assert heard_in_europe() == {"Eurasian Blackbird", "Great Tit"}
    cli("models", "install", "perch-2", "--from", folder, "--no-range")
    assert not catalog.load("perch-2").card.place


def test_perch_s_own_labels_with_birdnet_2_4_s_range(cli, tmp_path, shared_data, birdnet):
    labels = (shared_data / "perch" / "labels.csv").read_text("utf-8").splitlines()
    catalog.models_folder().mkdir()
    shutil.copy(birdnet.path, catalog.models_folder())
    code, _, err = cli("models", "install", "perch-2", "--from", saved(tmp_path, perch_files(labels)))
    assert (code, "For commercial work" in err) == (0, True)
    model = catalog.load("perch-2")
    kinds = {label: species.kind for label, species in zip(labels[1:], model.card.species, strict=True)}
    assert [kinds[name] for name in ("Crow", "Car", "Guitar", "Strix aluco")] == [*["noise"] * 3, "wildlife"]
    assert {kinds[name] for name in ("Homo sapiens", "Speech", "Whispering", "Laughter")} == {"human"}
    listed = cli("species", "-m", "perch-2", "--lat", 52, "--lon", 5).out
    assert ("Turdus merula" in listed, "Cardinalis cardinalis" in listed) == (True, False)
    assert "perch-2 installed 14,5" in " ".join(cli("models", "list").out.split())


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


def test_a_label_file_may_have_a_heading(cli, tmp_path):
    labels = json.dumps(["name", *PERCH_LABELS[1:4], "Car"])
    assert add(cli, tmp_path, classifier(probabilities=False), labels=labels).code == 0
    assert [one.kind for one in catalog.load("mine").card.species] == [*["wildlife"] * 3, "noise"]
