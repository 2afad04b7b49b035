import datetime
import os
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
import soundfile

from birdid.datasets.dataset import read_dataset
from birdid.datasets.manifest import write_manifest
from birdid.errors import BirdidError
from birdid.tables.time_and_place import Metadata


def audio(path, seconds=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(seconds * 1000), 1000)


def name(recording):
    return recording.species and recording.species.scientific_name


def test_each_fault_of_a_manifest_is_named_with_its_row(tmp_path):
    audio(tmp_path / "a.wav")
    (tmp_path / "m.csv").write_text("path,species,date,latitud\na.wav,eurbla,2024-13-01,5\nb.wav,eurbla\n")
    dataset = read_dataset(tmp_path / "m.csv")
    assert ([name(one) for one in dataset.recordings], dataset.left_out) == (["Turdus merula"], 1)
    causes = [
        "row 1: unknown column 'latitud' is ignored; did you mean latitude",
        "row 2, date",
        "row 3: no such file",
    ]
    assert all(cause in problem for cause, problem in zip(causes, dataset.problems, strict=True))


def test_preprocess_says_how_many_rows_of_a_kaggle_table_lack_audio(cli, tmp_path):
    (tmp_path / "train_audio").mkdir()
    soundfile.write(tmp_path / "train_audio/a.wav", np.sin(np.arange(8000)) / 2, 8000)
    (tmp_path / "train.csv").write_text("primary_label,filename\neurbla,a.wav\neurbla,b.wav\n")
    outcome = cli("preprocess", tmp_path / "train.csv", "-o", tmp_path / "prepared")
    assert outcome.code == 1
    assert "1 row without an audio file; left out" in outcome.err


def test_class_folders(tmp_path):
    folders = [
        "train/Turdus_merula",
        "train/Noise",
        "train/-Parus major_Great Tit",
        "val/Eurasian Blackbird/x",
    ]
    for folder in [*folders, "train/Parus major_Great Tit,Pica pica_Magpie", "."]:
        audio(tmp_path / folder / "a.wav")
    dataset = read_dataset(tmp_path)
    assert Counter((name(one), len(one.background), one.split) for one in dataset.recordings) == {
        ("Turdus merula", 0, "train"): 1,
        ("Turdus merula", 0, "valid"): 1,
        ("Parus major", 1, "train"): 1,
        (None, 0, "train"): 2,
    }
    assert "not in a folder" in dataset.problems[0]


def test_clips_of_one_recorder_or_source_stay_together(tmp_path):
    for clip in range(10):
        for source in ("XC1_0", "XC2_0", "SITE1_20240503_05000"):
            audio(tmp_path / "eurbla" / f"{source}{clip}.wav")
    sides = {(one.group, one.split) for one in read_dataset(tmp_path).recordings}
    assert sorted(split for _, split in sides) == ["train", "train", "valid"]


def test_timed_labels_become_stretches(tmp_path):
    audio(tmp_path / "a.wav", 30)
    (tmp_path / "a.txt").write_text(
        "0.1\t0.3\teurbla\n10\t14\tgretit1\n13\t13.2\teurbla\n20\t21\tunknown\n40\t41\tx\n"
    )
    dataset = read_dataset(tmp_path, tmp_path)
    assert [(one.start_s, one.end_s, name(one), len(one.background)) for one in dataset.recordings] == [
        (0, 3, "Turdus merula", 0),
        (0.3, 10, None, 0),
        (10, 14, "Parus major", 1),
        (11.6, 14.6, "Turdus merula", 1),
        (14, 20, None, 0),
        (21, 30, None, 0),
    ]
    assert "1 labels start after its end" in dataset.problems[0]


def test_reviewed_detections_say_nothing_of_the_rest_of_a_file(tmp_path):
    audio(tmp_path / "a.wav", 60)
    rows = [
        "0,3,Parus major,right,",
        "0,3,Pica pica,right,",
        "0,3,,wrong,Turdus merula",
        "9,12,,wrong,Pica pica",
    ]
    labels = tmp_path / "labels.csv"
    labels.write_text(
        "file,start_s,end_s,scientific_name,verdict,absent\n" + "".join(f"a.wav,{r}\n" for r in rows)
    )
    assert read_dataset(labels) == read_dataset(tmp_path, labels)
    assert [(one.start_s, name(one), len(one.background)) for one in read_dataset(labels).recordings] == [
        (0, "Parus major", 1),
        (0, "Pica pica", 1),
        (9, None, 0),
    ]


@pytest.mark.parametrize(
    ("source", "cause"), [("", "no labelled"), ("x", "no such"), ("a.wav", "annotations=")]
)
def test_what_is_no_data_set(tmp_path, source, cause):
    audio(tmp_path / "a.wav")
    with pytest.raises(BirdidError, match=cause):
        read_dataset(tmp_path / source)


@pytest.mark.parametrize(
    "source", ["xeno-canto", "nips4b", "tables/kaggle-2020-train.csv", "birdclef2015/xml"]
)
def test_a_written_manifest_reads_back(shared_data, tmp_path, source):
    recordings = read_dataset(shared_data / source).recordings
    write_manifest(tmp_path / "recordings.csv", recordings)
    again = read_dataset(tmp_path)
    assert again.problems == []
    for ours, theirs in zip(again.recordings, recordings, strict=True):
        assert (ours.species, ours.metadata, ours.split) == (theirs.species, theirs.metadata, theirs.split)
        assert (ours.start_s, ours.end_s, ours.class_id) == (theirs.start_s, theirs.end_s, theirs.class_id)
        assert len(ours.background) == len(theirs.background)


def test_the_birdclef_table_without_audio(shared_data):
    recordings = read_dataset(shared_data / "birdclef2015").recordings
    assert Counter(one.split for one in recordings) == {"train": 22_564, "valid": 2043}
    assert len({one.species for one in recordings}) == 999
    assert recordings[0].metadata == Metadata(
        datetime.date(2012, 10, 12), datetime.time(8), -20.79, -42.8882, 800
    )


def test_sidecars_find_their_audio_and_a_broken_one_stops_nothing(shared_data, tmp_path):
    shutil.copytree(shared_data / "birdclef2015" / "xml", tmp_path / "xml", copy_function=shutil.copyfile)
    (tmp_path / "xml").chmod(0o755)
    (tmp_path / "xml" / "broken.xml").write_text("<Audio>")
    audio(tmp_path / "wav" / "LIFECLEF2014_BIRDAMAZON_XC_WAV_RN12910.wav")
    dataset = read_dataset(tmp_path)
    (heard,) = (one for one in dataset.recordings if one.path)
    assert (name(heard), heard.id, heard.class_id) == ("Campylorhamphus falcularius", "12910", "vqsusq")
    assert (len(dataset.recordings), dataset.left_out, heard.metadata.elevation) == (12, 1, 700)


def test_a_kaggle_download(shared_data, tmp_path):
    shutil.copyfile(
        shared_data / "tables" / "kaggle-2022-train_metadata.csv", tmp_path / "train_metadata.csv"
    )
    audio(tmp_path / "train_audio" / "afrsil1" / "XC175522.ogg")
    (heard,) = (one for one in read_dataset(tmp_path).recordings if one.path)
    assert (name(heard), heard.group) == ("Euodice cantans", "Dan Lane")
    assert [one.code for one in heard.background] == ["houspa", "redava", "zebdov"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_can_be_prepared(cli, tmp_path):
    """As after unpacking a zip file from Windows."""
    odd = os.fsdecode(b"Gr\xfcnfink")
    (tmp_path / "in" / odd).mkdir(parents=True)
    with (tmp_path / "in" / odd / f"{odd}.wav").open("wb") as file:
        soundfile.write(file, np.sin(np.arange(8000)) / 2, 8000, format="WAV")
    assert cli("preprocess", tmp_path / "in", "-o", tmp_path / "out").code == 0
    [recording] = read_dataset(tmp_path / "out").recordings
    assert name(recording) == recording.id == "Gr\ufffdnfink"


def test_a_manifest_as_a_spreadsheet_leaves_it(tmp_path):
    rows = [
        "species,Date,Latitude (°S),Longitude (°W)",
        "Pica pica,2026-05-03 05:40,33.9,70.5",
        "Total,,33.9,70.5",
    ]
    (tmp_path / "t.csv").write_text("\n".join(rows), encoding="utf-8")
    (only,) = read_dataset(tmp_path / "t.csv").recordings
    assert (only.metadata.time.hour, only.metadata.latitude, only.metadata.longitude) == (5, -33.9, -70.5)
