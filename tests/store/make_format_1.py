"""How format_1/ was made. Run it in a checkout of commit 0479850: python PATH/make_format_1.py /tmp/season"""

import sys
from pathlib import Path

import numpy as np
import soundfile

from birdid.survey.predict import predict
from birdid.survey.results import Threshold
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone, tone_model

RATE = 8000

root = Path(sys.argv[1])
recordings = {
    "north/20240501_050000.wav": tone(BLACKBIRD, 6, RATE),
    "north/20240501_050000.flac": tone(BLACKBIRD, 6, RATE),  # That commit counts it again.
    "north/20240502_050000.wav": tone(GREAT_TIT, 6, RATE, end_s=3) + tone(CARDINAL, 6, RATE, start_s=3),
    "south/20240501_050000.wav": tone(GREAT_TIT, 3, RATE, level=0.06),
    "south/20240502_050000.wav": np.zeros(RATE),
}
for name, samples in recordings.items():
    (root / "audio" / name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(root / "audio" / name, (samples * 32767).astype(np.int16), RATE)
(root / "audio/south/empty.wav").touch()
(root / "sites.csv").write_text("site,lat,lon,timezone\nnorth,53,5,Europe/Paris\nsouth,44,4,Europe/Paris\n")

model = tone_model(root / "tones.onnx")
with predict(root / "audio", model=model, sites=root / "sites.csv", output=root / "results") as results:
    detections = {(one.file.name, one.start_s): one for one in results.detections()}
    results.judge(detections["north/20240501_050000.flac", 0], "wrong")
    results.judge(detections["north/20240501_050000.wav", 3], "right")
    results.judge(detections["north/20240502_050000.wav", 0], "wrong")
    results.judge(detections["south/20240501_050000.wav", 0], "other", BLACKBIRD)
    results.save_thresholds([Threshold("Turdus merula", threshold=0.4)])
