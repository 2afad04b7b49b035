"""How many of BirdNET's detections outlast a faulty second channel, or a low sample rate.

python benchmarks/signals.py ../shared/data
"""

import argparse
from pathlib import Path

import numpy as np
import soxr

from birdid import load
from birdid.audio.stream import read_mono
from birdid.inference import scorer
from birdid.inference.scorer import ScoreOptions, Scorer

RATE, THRESHOLD = 48_000, 0.25


def confidences(model, clips, rate=RATE, channel="auto") -> np.ndarray:
    own = Scorer(model, ScoreOptions(channel=channel))
    return model.confidence(np.concatenate([own.score(clip, rate).logits[:1] for clip in clips]))


def faulty_channels(clip: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    background = np.quantile(np.diff(clip, append=0).reshape(-1, 960).std(axis=1), 0.3)
    hiss = rng.normal(0, background, len(clip))
    return {"Dead": hiss / 50, "Hissing": hiss * 5, "Inverted": hiss / 5 - clip}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    files = sorted((parser.parse_args().data / "nips4b" / "audio").iterdir())[1::2]
    clips = [clip for path in files if len(clip := read_mono(path, RATE, 0, 3)[0]) == 3 * RATE]
    model, rng = load("birdnet-2.4"), np.random.default_rng(0)
    clean = confidences(model, clips)
    found = clean >= THRESHOLD
    with_birds = found.any(axis=1)
    print(f"{found.sum()} detections in {len(clips)} clips.\n\n| Other channel | auto | mix |\n|---|--:|--:|")
    pairs = [(clips[at], faulty_channels(clips[at], rng)) for at in np.flatnonzero(with_birds)]
    for fault in pairs[0][1]:
        stereo = [np.stack([others[fault], clip], axis=1) for clip, others in pairs]
        kept = [confidences(model, stereo, channel=one) >= THRESHOLD for one in ("auto", "mix")]
        print(f"| {fault} | {' | '.join(str((one & found[with_birds]).sum()) for one in kept)} |", flush=True)

    print("\n| At 8 kHz | Kept | New at 0.25 | New at 0.5 |\n|---|--:|--:|--:|")
    narrow = [np.round(soxr.resample(clip / np.abs(clip).max(), RATE, 8000) * 6000) / 32768 for clip in clips]
    for title, limit in (("birdid", scorer.FULL_BAND_RATE), ("With the band empty", 0)):
        scorer.FULL_BAND_RATE = limit
        scores = confidences(model, narrow, 8000)
        new = [((scores >= least) & (clean < 0.02)).sum() for least in (THRESHOLD, 0.5)]
        print(f"| {title} | {((scores >= THRESHOLD) & found).sum()} | {new[0]} | {new[1]} |", flush=True)


if __name__ == "__main__":
    main()
