import os
import subprocess
import sys

import pytest

from tests.tones import tone_model

SYSTEM_MODULES = r"C:\Program Files\WindowsPowerShell\Modules"


@pytest.mark.parametrize(
    ("modules", "start"),
    [
        (SYSTEM_MODULES, b"scientific_name"),
        (rf"C:\Users\ana\Documents\PowerShell\Modules;{SYSTEM_MODULES}", b"scientific_name"),
        (
            rf"C:\Users\ana\Documents\WindowsPowerShell\Modules;{SYSTEM_MODULES}",
            b"\xef\xbb\xbfscientific_name",
        ),
    ],
    ids=["cmd", "PowerShell 7", "Windows PowerShell"],
)
def test_a_pipe_is_marked_as_utf8_only_for_the_shell_that_needs_it(tmp_path, modules, start):
    command = [sys.executable, "-m", "birdid", "species", "-m", tone_model(tmp_path / "tones.onnx")]
    environment = os.environ | {"PSMODULEPATH": modules, "USERPROFILE": r"C:\Users\ana"}
    assert subprocess.run(command, env=environment, capture_output=True, check=True).stdout.startswith(start)


@pytest.mark.skipif(os.name != "nt", reason="other systems' shells expand ~ themselves")
def test_a_tilde_is_the_home_folder_on_windows(tmp_path):
    command = [sys.executable, "-m", "birdid", "species", "-o", "~/list.txt"]
    subprocess.run(command, env=os.environ | {"USERPROFILE": str(tmp_path)}, capture_output=True, check=True)
    assert "Crypturellus cinereus" in (tmp_path / "list.txt").read_text("utf-8")
