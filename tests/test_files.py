import errno
from pathlib import Path
from unittest.mock import Mock

import pytest

from birdid import files
from birdid.cli.console import with_flags
from birdid.errors import BirdidError
from birdid.files import WriteError, replacing
from birdid.lock import locked_without_trace
from birdid.wording import quoted


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_WAITS_S", (0, 0))
    (tmp_path / "species.csv").write_text("earlier")
    return tmp_path / "species.csv"


def test_a_full_disk_names_the_users_file_and_keeps_it(table):
    with (
        pytest.raises(WriteError, match=r"species\.csv could not be written: the disk is full"),
        replacing(table),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in table.parent.iterdir()] == ["earlier"]


def test_a_table_that_is_open_elsewhere_is_named(table, monkeypatch):
    def refuse(source, target):
        raise PermissionError(errno.EACCES, "Access is denied", source)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(WriteError, match=r"species\.csv could not .* Excel"), replacing(table) as temporary:
        temporary.write_text("later")
    assert [path.read_text() for path in table.parent.iterdir()] == ["earlier"]


def test_a_virus_scanner_s_moment_is_waited_for(table, monkeypatch):
    moved = Mock(side_effect=[PermissionError, None])
    monkeypatch.setattr(Path, "replace", moved)
    with replacing(table) as temporary:
        temporary.touch()
    assert moved.call_count == 2


def test_an_inputs_failure_is_not_blamed_on_the_output(table):
    with pytest.raises(FileNotFoundError), replacing(table):
        table.with_name("absent.wav").read_bytes()


def test_the_command_line_shows_options_as_flags():
    shown = with_flags("Give `min_confidence=` or `overlap=1.5` for the split `train`")
    assert shown == "Give --min-confidence or --overlap 1.5 for the split `train`"


def test_a_lock_in_a_users_folder_keeps_others_out_and_then_goes(tmp_path):
    lock = tmp_path / ".birdid-csv.lock"
    with locked_without_trace(lock):
        with pytest.raises(BirdidError, match="another birdid"), locked_without_trace(lock):
            pass
        assert lock.exists()
    assert not lock.exists()


def test_a_path_in_a_command_to_type_is_one_word():
    assert [quoted(path) for path in (r"C:\Zoë\results", "Oak Wood", "a(1)")] == [
        r"C:\Zoë\results",
        '"Oak Wood"',
        '"a(1)"',
    ]
