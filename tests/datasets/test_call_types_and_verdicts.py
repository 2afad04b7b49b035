import numpy as np
import pytest
import soundfile

from birdid.datasets.dataset import read_dataset
from birdid.datasets.manifest import write_manifest


def record(path, seconds=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(8000 * seconds), 8000)


def classes(dataset):
    return [one.species and one.species.scientific_name for one in dataset.recordings]


@pytest.mark.parametrize(
    "folder",
    ["Parus major_{}", "Great Tit - {}", "Parus major ({})", "Parus major_Great Tit_{}", "gretit1/{}"],
)
def test_call_type_folders_are_classes_of_one_species(tmp_path, folder):
    for name in (folder.format("call"), folder.format("song"), "Pica pica_call"):
        record(tmp_path / "data" / name / "1.wav")
    dataset = read_dataset(tmp_path / "data")
    assert classes(dataset) == ["Parus major (call)", "Parus major (song)", "Pica pica"]
    assert "call, song" in dataset.problems[0]
    write_manifest(tmp_path / "again.csv", dataset.recordings)
    assert classes(read_dataset(tmp_path / "again.csv")) == classes(dataset)


def test_a_reviewed_table_trains_only_on_what_was_heard(tmp_path):
    record(tmp_path / "a.wav", 60)
    rows = ["0,3,AMRO,0.9,y", "10,13,SOSP,0.9,n", "20,23,SOSP,0.9,", "30,33,SOSP,0.9,Wood Thrush"]
    (tmp_path / "a.csv").write_text("\n".join(["start,end,species,confidence,Valid", *rows]))
    dataset = read_dataset(tmp_path / "a.wav", tmp_path / "a.csv")
    assert classes(dataset) == ["Turdus migratorius", None, "Hylocichla mustelina"]
    assert [one.start_s for one in dataset.recordings] == [0, 10, 30]


def test_a_manifest_row_marked_wrong_holds_no_species(tmp_path):
    for name in "ab":
        record(tmp_path / f"{name}.wav")
    (tmp_path / "recordings.csv").write_text("path,species,correct\na.wav,AMRO,\nb.wav,SOSP,no\n")
    assert classes(read_dataset(tmp_path)) == ["Turdus migratorius", None]


def test_a_word_in_capitals_is_never_silently_a_code(tmp_path):
    record(tmp_path / "WREN" / "a.wav", 9)
    (tmp_path / "m.csv").write_text("path,common_name\nWREN/a.wav,WREN\n")
    (tmp_path / "t.csv").write_text(
        "start,end,species,other_species\n0,3,WREN,\n3,6,AMRO,CROW\n6,9,AMRO,NOCA\n"
    )
    for source in (tmp_path, tmp_path / "m.csv"):
        assert "banding code of Wrentit" in read_dataset(source).problems[0]
    refused, noted = read_dataset(tmp_path / "WREN" / "a.wav", tmp_path / "t.csv").problems
    assert "CROW may be a word" in refused
    assert "banding code of Wrentit" in noted
