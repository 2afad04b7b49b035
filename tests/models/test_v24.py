"""BirdNET 2.4 with its real weights."""

import csv
import datetime
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

from birdid.audio.stream import open_audio, read_mono
from birdid.inference.scorer import Scorer
from birdid.models import catalog
from birdid.models.birdnet import v24
from birdid.models.birdnet.flatbuffer import read_tflite
from birdid.models.birdnet.v24_range import convert_range
from birdid.models.file import published_identity
from birdid.models.graph import Graph, without_scans
from birdid.models.prior import is_expected
from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.names import NameIndex

AUDIO, RANGE, LABELS = (
    f"BirdNET_GLOBAL_6K_V2.4_{end}"
    for end in ("Model_FP32.tflite", "MData_Model_V2_FP16.tflite", "Labels.txt")
)


@pytest.fixture(scope="module")
def real_recordings(shared_data, tmp_path_factory):
    """Most end in a window that is padded with zeros, where rounding matters most."""
    folder = tmp_path_factory.mktemp("real")
    sources = {
        "soundscape": "soundscapes/birdnet-example.mp3",
        "audiomoth": "recorders/audiomoth/AUDIOMOTH.WAV",
        "zoom": "recorders/bwf/STE-000.wav",
        "focal": "xeno-canto/audio/Accipiter_cooperii/XC177271.opus",
    }
    for name, source in sources.items():
        samples, rate = read_mono(shared_data / source, 48_000, end_s=61.3)
        soundfile.write(folder / f"{name}.wav", samples.clip(-1, 1), rate, "PCM_16")
    soundfile.write(folder / "float.wav", samples, rate, "FLOAT")
    for rate in (24_000, 32_000):
        samples, _ = read_mono(shared_data / sources["soundscape"], rate, end_s=16.3)
        soundfile.write(folder / f"{rate}.wav", samples.clip(-1, 1), rate, "PCM_16")
    return folder


@pytest.fixture(scope="module")
def makers_confidences(peer, real_recordings, tmp_path_factory):
    path = tmp_path_factory.mktemp("peer") / "scores.npz"
    peer("scores", real_recordings, path)
    with np.load(path) as scores:
        return dict(scores)


def test_every_confidence_is_the_makers(birdnet, real_recordings, makers_confidences):
    assert len(makers_confidences) == 7
    assert max(rows.max() for rows in makers_confidences.values()) > 0.7
    for name, theirs in makers_confidences.items():
        with open_audio(real_recordings / name) as audio:
            windows = Scorer(birdnet).score(np.concatenate(list(audio.blocks())), audio.sample_rate)
        ours = birdnet.confidence(windows.logits)
        np.testing.assert_allclose(ours[:-1], theirs[:-1], rtol=0, atol=0.001, err_msg=name)
        # In a padded window, BirdNET magnifies even the last bit of what a resampler gives.
        tolerance = 0.001 if audio.sample_rate == 48_000 else 0.005
        np.testing.assert_allclose(ours[-1], theirs[-1], rtol=0, atol=tolerance, err_msg=name)


def test_predict_reports_the_makers_detections(cli, birdnet, real_recordings, makers_confidences):
    code, out, _ = cli("predict", real_recordings / "soundscape.wav", "--model", birdnet.path)
    theirs, species = makers_confidences["soundscape.wav"], birdnet.card.species
    wanted = {
        (3.0 * window, species[index].scientific_name): theirs[window, index]
        for window, index in np.argwhere(theirs >= 0.25)
        if species[index].kind == "wildlife"
    }
    rows = csv.DictReader(io.StringIO(out))
    found = {(float(row["start_s"]), row["scientific_name"]): float(row["confidence"]) for row in rows}
    assert code == 0
    assert len(wanted) > 5
    assert found == pytest.approx(wanted, abs=0.001)


def test_the_graph_for_a_gpu_gives_the_same_answers(birdnet, real_recordings):
    windows = read_mono(real_recordings / "soundscape.wav", 48_000, end_s=9)[0].reshape(3, -1)
    plain = without_scans(birdnet.part("audio"))
    assert "Scan" not in {node.op_type for node in onnx.load_from_string(plain).graph.node}
    theirs = birdnet.graph("audio").run(windows, "logits", "embedding")
    for ours, expected in zip(
        Graph(plain, Path("plain")).run(windows, "logits", "embedding"), theirs, strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_an_empty_band_gets_no_confident_name(cli, birdnet, shared_data):
    path = shared_data.parent / "cases" / "audio" / "8khz.wav"
    code, out, err = cli("predict", path, "--model", birdnet.path)
    assert (code, len(out.splitlines())) == (0, 1)
    assert "no sound above 4 kHz" in err


def test_what_an_earlier_install_stored_belongs_to_this_one(birdnet):
    checksum = "0" * 64
    assert birdnet.has_identity(checksum, "birdnet-2.4", "2.4")
    assert not birdnet.has_identity(checksum, "birdnet-2.4", "2.4 FP16")
    assert not birdnet.has_identity(checksum, "mine")
    assert not birdnet.has_identity(published_identity(b"other weights"), "birdnet-2.4", "2.4")


def test_the_range_model_is_the_makers(birdnet, peer, tmp_path):
    dated = {
        (42.48, -76.45, 1): datetime.date(2026, 1, 7),
        (52.1, 4.5, 19): datetime.date(2026, 5, 15),
        (-33.9, 151.2, 8): datetime.date(2024, 2, 29),
        (-1.0, -1.0, 48): datetime.date(2026, 12, 31),
    }
    peer("ranges", json.dumps([*dated, *((60, 10, week) for week in range(1, 49))]), tmp_path / "ranges.npy")
    weekly = np.load(tmp_path / "ranges.npy")
    theirs = np.vstack([weekly[: len(dated)], weekly[len(dated) :].max(axis=0)])
    places = [Metadata(date, None, lat, lon) for (lat, lon, _), date in dated.items()]
    prior = birdnet.prior([*places, Metadata(latitude=60, longitude=10)])
    np.testing.assert_allclose(prior.occurrence, theirs, rtol=0, atol=1e-4)
    wildlife = np.array([species.kind == "wildlife" for species in birdnet.card.species])
    assert np.array_equal(is_expected(0, prior.range_score[:, wildlife]), theirs[:, wildlife] >= 0.03)


def test_a_full_precision_range_model_is_not_rounded(birdnet_files):
    half = read_tflite((birdnet_files / RANGE).read_bytes())
    weights = half.operators[-2].inputs[1]

    def probabilities(factor):
        changed = {weights: half.constants[weights].astype(np.float32) * factor}
        graph = Graph(convert_range(half._replace(constants=half.constants | changed)), Path("range"))
        return graph.run(np.array([[52, 4, 20]]), "probabilities")[0]

    # Rounding to half precision would undo so small a factor.
    assert 1e-5 < np.abs(probabilities(1.0001) - probabilities(1)).max() < 1e-3


def test_install_downloads_the_makers_archive(cli, publish, birdnet_files):
    labels, archive = (birdnet_files / LABELS).read_text("utf-8"), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.write(birdnet_files / AUDIO, "audio-model.tflite")
        packed.write(birdnet_files / RANGE, "meta-model.tflite")
        packed.writestr("labels/en_us.txt", labels)
        packed.writestr("labels/de.txt", labels.replace("_Eurasian Blackbird", "_Amsel"))
        packed.writestr("labels/fr.txt", labels[:1000])
    publish("birdnet-2.4", {v24.PUBLISHED.downloads[0].name: archive.getvalue()})

    code, _, err = cli("models", "install", "BirdNET-2.4")
    assert code == 0
    assert "non-commercial" in err
    assert "fr.txt: has" in err
    may = cli("species", "--lat", 52.1, "--lon", 4.5, "--date", "2026-05-03", "--locale", "de").out
    assert "Turdus merula,Amsel" in may
    assert "Apus apus" in may
    assert "Cardinalis cardinalis" not in may
    january = cli("species", "--lat", 52.1, "--lon", 4.5, "--date", "2026-01-15").out
    assert not re.search("Apus apus,.*False", january)
    assert re.search("Strix aluco,.*True", may)


@pytest.mark.parametrize(
    ("name", "latitude", "longitude", "faint", "clear"),
    [
        ("Turdus merula", 52.1, 5, True, True),
        ("Strix aluco", 52.1, 5, False, True),
        ("Caprimulgus europaeus", 43.8, 4.05, False, True),
        ("Gymnasio nudipes", 18.27, -65.68, False, True),  # The range model has no data on it.
        ("Cardinalis cardinalis", 52.1, 5, False, False),
    ],
)
def test_a_clear_call_of_an_uncommon_bird_is_expected(birdnet, name, latitude, longitude, faint, clear):
    prior = birdnet.prior([Metadata(datetime.date(2026, 4, 25), latitude=latitude, longitude=longitude)])
    range_score = prior.range_score[0, NameIndex(birdnet.card.species).find(name)]
    assert is_expected(np.array([0.5, 0.9]), range_score).tolist() == [faint, clear]
    assert is_expected(0.5, range_score, listed=True)
    assert is_expected(0.5, range_score, range_threshold=0)


def test_engines_and_voices_are_not_species(birdnet):
    kinds = {species.scientific_name: species.kind for species in birdnet.card.species}
    assert [kinds[name] for name in ("Engine", "Human vocal", "Parus major")] == [
        "noise",
        "human",
        "wildlife",
    ]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (AUDIO, None, "holds no file named audio-model.tflite"),
        (AUDIO, lambda content: content[:5_000_000], "damaged or cut off"),
        (AUDIO, lambda content: b"<html>Sign in</html>", "not a TFLite file"),
        (LABELS, lambda content: content.partition(b"\n")[2], "6521 labels instead of 6522"),
    ],
)
def test_a_damaged_source_installs_nothing(cli, birdnet_files, tmp_path, name, damage, cause):
    for file in birdnet_files.iterdir():
        if file.name != name:
            (tmp_path / file.name).hardlink_to(file)
        elif damage:
            (tmp_path / name).write_bytes(damage(file.read_bytes()))
    code, _, err = cli("models", "install", "birdnet-2.4", "--from", tmp_path)
    assert code == 1
    assert cause in err
    assert not list(catalog.home().rglob("*.onnx*"))
