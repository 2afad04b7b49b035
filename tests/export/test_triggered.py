import csv

import numpy as np
import pytest

from tests.audio.build import RATE, gap_marker, wav
from tests.tones import BLACKBIRD, tone


def test_raven_rows_open_at_their_sound_in_a_triggered_file(season, cli):
    call = (tone(BLACKBIRD) * 32767).astype("<i2")
    season.put("20240501_050000T.WAV", wav(np.concatenate([gap_marker(60 * RATE // 256), call])))
    season.add("20240501_060000.WAV")
    season.run()
    assert season.table("detections", "start_s") == ["60.0", "0.0"]
    assert cli("export", season.results, "--format", "raven", "-o", season.root / "raven").code == 0
    table = (season.root / "raven" / "BirdNET_SelectionTable.txt").read_text("utf-8").splitlines()
    times = [(row["Begin Time (s)"], row["File Offset (s)"]) for row in csv.DictReader(table, delimiter="\t")]
    marker_s = 256 / RATE
    assert np.array(times, float).ravel() == pytest.approx([marker_s, marker_s, 3 + marker_s, 0])
