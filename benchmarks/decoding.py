"""CPU time to decode an hour of each format, and to open a short file, beside plain soundfile.

python benchmarks/decoding.py [--minutes 10] [--files 1000]
"""

import argparse
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import soundfile

from birdid.audio.metadata.read import read_metadata
from birdid.audio.stream import open_audio

KINDS = [
    ("wav", "PCM_16", 48_000, 1),
    ("wav", "PCM_16", 48_000, 2),
    ("wav", "PCM_24", 48_000, 1),
    ("flac", "PCM_16", 32_000, 1),
    ("flac", "PCM_16", 44_100, 1),
    ("mp3", "MPEG_LAYER_III", 32_000, 1),
    ("mp3", "MPEG_LAYER_III", 44_100, 2),
]


def write(path: Path, seconds: int, subtype: str, rate: int, channels: int) -> Path:
    noise = np.random.default_rng(0).normal(0, 0.01, (rate, channels))
    with soundfile.SoundFile(path, "w", rate, channels, subtype) as sound:
        for _ in range(seconds):
            sound.write(noise)
    return path


def with_birdid(path: Path) -> None:
    read_metadata(path)
    with open_audio(path) as audio:
        deque(audio.blocks(), maxlen=0)


def with_soundfile(path: Path) -> None:
    deque(soundfile.blocks(path, 1 << 19, dtype="float32"), maxlen=0)


def cpu_s(read, path: Path, times: int) -> float:
    read(path)  # imports and the file cache
    start = time.process_time()
    for _ in range(times):
        read(path)
    return (time.process_time() - start) / times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--files", type=int, default=1000)
    options = parser.parse_args()
    print(
        "| Format | An hour (CPU s) | soundfile | A 3 s file, with its time and place (CPU ms) | soundfile |"
    )
    print("|---|---|---|---|---|")
    readers = (with_birdid, with_soundfile)
    with tempfile.TemporaryDirectory() as folder:
        for suffix, subtype, rate, channels in KINDS:
            path = Path(folder, f"20240501_050000.{suffix}")
            write(path, 60 * options.minutes, subtype, rate, channels)
            figures = [cpu_s(read, path, 2) * 60 / options.minutes for read in readers]
            write(path, 3, subtype, rate, channels)
            figures += [cpu_s(read, path, options.files) * 1000 for read in readers]
            bits = f" {subtype[4:]}-bit" if subtype.startswith("PCM") else ""
            name = f"{suffix.upper()}{bits}, {rate / 1000:g} kHz, {'mono' if channels == 1 else 'stereo'}"
            print(f"| {name} | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |")


if __name__ == "__main__":
    main()
