import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.datasets.annotations import read_labels
from birdid.datasets.recording import Recording
from birdid.datasets.timed import attach_labels, read_soundscapes
from birdid.errors import BirdidError

RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tSpecies"
FORMATS = {
    "csv": "file,start_s,end_s,scientific_name\na.wav,5,10,Cardinalis cardinalis",
    "european": "My labels\n\nFile;Start;Stop;Common name\na.wav;5,0;0:10;northern cardinal",
    "onsets": "onset_s,offset_s,label\n5,10,NOCA",
    "raven, two views": f"{RAVEN}\n1\tWaveform 1\t5\t10\tNOCA\n1\tSpectrogram 1\t5\t10\tNOCA",
    "raven, combined": f"{RAVEN}\tBegin Path\tFile Offset (s)\n1\tS\t124.8\t129.8\tNOCA\tD:\\x\\a.WAV\t5",
    "audacity": "5.000000\t10.000000\tnorcar\r\n\\\t100.0\t4000.0\r\n",
    "kaleidoscope": "INDIR,FOLDER,IN FILE,OFFSET,DURATION,TOP1MATCH\nx,y,a.wav,5,5,Northern Cardinal",
    "kaggle 2021": "row_id,audio_id,seconds,birds\n7_COR_10,a,10,norcar",
    "birdclef": "a;00:00:05-00:00:10;norcar",
}


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="")
    return path


def attached(paths, source, **options):
    found = attach_labels([Recording(Path(path), None) for path in paths], source, **options)
    return {at: [(*e[:2], e.species.code) for e in events] for at, events in found.events.items()}, found


@pytest.mark.parametrize("text", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_event(tmp_path, text):
    events, found = attached(["a.flac", "b.flac"], written(tmp_path / "a.Table.1.selections.txt", text))
    assert (events, found.problems) == ({0: [(5, 10, "norcar")]}, [])


@given(st.lists(st.tuples(st.integers(0, 10**7), st.integers(0, 10**5)), unique=True), st.sampled_from(".,"))
def test_audacity_times_come_back(tmp_path_factory, spans, mark):
    text = "".join(f"{start / 1000:.6f}\t{(start + size) / 1000:.6f}\tNOCA\n" for start, size in spans)
    labels = read_labels(written(tmp_path_factory.getbasetemp() / "a.txt", text.replace(".", mark)))
    assert [event[:2] for event in labels.events[""]] == [(a / 1000, (a + size) / 1000) for a, size in spans]


def test_a_bad_row_is_named_and_the_rest_are_read(tmp_path):
    labels = read_labels(written(tmp_path / "a.csv", "start,end,label\n5,1,NOCA\nsoon,1,NOCA\n1,2,NOCA\n"))
    assert len(labels.events[""]) == 1
    assert "row 2: it ends at 1 s" in labels.problems[0]
    assert "row 3, start_s: 'soon'" in labels.problems[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end\n1,2", "no column species"),
        ("file,species\na.wav,NOCA", "no column start_s"),
        (f"{RAVEN}\tBegin File\n1\tS\t1\t2\tNOCA\ta.wav\n2\tS\t61\t62\tNOCA\tb.wav", "File Offset"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, text, cause):
    with pytest.raises(BirdidError, match=cause):
        read_labels(written(tmp_path / "a.txt", text))


def test_files_of_one_name_at_two_sites_keep_their_own_labels(tmp_path):
    table = written(tmp_path / "l.csv", "file,start,end,label\nnorth/1.wav,0,1,NOCA\nsouth/1.wav,2,3,NOCA\n")
    assert attached(["north/1.wav", "south/1.wav"], table)[0] == {
        0: [(0, 1, "norcar")],
        1: [(2, 3, "norcar")],
    }
    assert attached(["south/1.wav"], table)[0] == {0: [(2, 3, "norcar")]}
    assert attached(["copy/1.wav"], table)[0] == {}
    events, found = attached(
        ["north/1.wav", "south/1.wav"], written(table, "file,start,end,label\n1.wav,0,1,NOCA")
    )
    assert events == {}
    assert "could mean" in found.problems[0]


def test_labels_of_a_file_that_exists_go_to_its_copy_but_not_to_its_namesake(tmp_path):
    table = written(tmp_path / "l.csv", "file,start,end,label\nnorth/1.wav,0,1,NOCA\n")
    written(tmp_path / "north/1.wav", "one")
    assert attached([written(tmp_path / "south/1.wav", "two")], table)[0] == {}
    assert attached([written(tmp_path / "copy/1.wav", "one")], table)[0] == {0: [(0, 1, "norcar")]}


def test_labels_and_detections_in_one_folder_are_told_apart(tmp_path):
    written(tmp_path / "north/1.txt", "0\t1\tNOCA\n")
    written(tmp_path / "north/1.BirdNET.results.txt", "3\t6\tParus major, Great Tit\t0.5\n")
    written(tmp_path / "south/1_labels.txt", "")
    paths = ["north/1.wav", "south/1.wav"]
    assert attached(paths, tmp_path)[0] == {0: [(0, 1, "norcar")], 1: []}
    assert attached(paths, tmp_path, detections=True)[0] == {0: [(3, 6, "gretit1")]}


def test_birdnets_real_tables_agree(shared_data):
    folder = shared_data / "recorders" / "annotations" / "birdnet"
    tables = [read_labels(path, detections=True) for path in folder.iterdir() if "_csv" not in path.name]
    rows = [{(*e[:2], e.species.code, e.confidence) for e in sum(t.events.values(), [])} for t in tables]  # noqa: RUF017
    assert [len(found) for found in rows] == [33] * 3
    assert rows[0] == rows[1] == rows[2]


def test_real_soundscapes(shared_data, tmp_path):
    folder = shared_data / "soundscapes"
    sierra = read_soundscapes(folder, folder / "BLKFR-10-CPL_20190611_093000.csv")
    assert (len(sierra.recordings), len(sierra.events[0]), sierra.recordings[0].group) == (
        1,
        101,
        "BLKFR-10-CPL",
    )
    powdermill = read_soundscapes(next(folder.glob("*.wav")), next(folder.glob("*.txt")))
    assert powdermill.events[0][1].species.scientific_name == "Hylocichla mustelina"
    empty = shared_data / "recorders/annotations/raven/EmptyExample.Table.1.selections.txt"
    shutil.copyfile(shared_data / "tables" / "birdclef2019-soundscape.json", tmp_path / "a.json")
    quiet = read_soundscapes(written(tmp_path / "a.flac", ""), empty)
    assert (quiet.events, quiet.recordings[0].id, quiet.recordings[0].metadata.latitude) == (
        {0: []},
        "SSW0001",
        42.48185,
    )
