"""A model's embeddings and logits for labelled recordings and for made-up noise, kept on disk."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from birdid.errors import AudioError
from birdid.files import WriteError, fingerprint, replacing
from birdid.inference.embeddings import Quantised, quantise
from birdid.inference.runner import Runner, ScoredSegment, ScoreOptions, Segment
from birdid.inference.scorer import Scorer, WindowOutputs, concatenate
from birdid.models import catalog
from birdid.models.logits import log_odds
from birdid.models.model import Model
from birdid.progress import Progress
from birdid.training.sampling import noise

CACHE_FORMAT = 2

_OPTIONS = ScoreOptions(embeddings=True)
_NOISE_WINDOWS = 128
# No insects: they may be what is to be learned.
_NOISES = (noise.hiss, noise.wind, noise.rain, noise.engine)
_NOISE_RATES = (16_000, 24_000, 32_000, 48_000)
_SHORTEST_TAIL = 1 / 3


class EmbeddedWindows(NamedTuple):
    roots: np.ndarray
    logits: np.ndarray
    """The log-odds of the model's confidence, for the classes that were asked for."""


class EmbeddingCache:
    def __init__(self, model: Model, classes: Sequence[int] = ()) -> None:
        self._model, self._classes = model, list(classes)
        name = hashlib.sha256(model.identity.encode()).hexdigest()[:16]
        self._folder = catalog.home() / "cache" / f"embeddings-{CACHE_FORMAT}" / name

    def segments(self, segments: Sequence[Segment], progress: Progress) -> list[EmbeddedWindows | AudioError]:
        """Only those that are new or have changed are analysed."""
        found: dict[Segment, EmbeddedWindows | AudioError] = {}
        missing = []
        for segment in dict.fromkeys(segments):
            key = _key(segment)
            if cached := self._read(key):
                found[segment] = cached
            else:
                missing.append(segment)
        with Runner([self._model], _OPTIONS) as runner:
            found |= zip(missing, runner.map(self._analyse, missing, progress), strict=True)
        return [found[segment] for segment in segments]

    def noise(self, seed: int = 0) -> EmbeddedWindows:
        """At several rates and lengths, lest a species be known by its clips' bandwidth or padding."""
        if cached := self._read(("noise", seed)):
            return cached
        rng, scorer, parts = np.random.default_rng(seed), Scorer(self._model, _OPTIONS), []
        for number in range(_NOISE_WINDOWS):
            rate, share = int(rng.choice(_NOISE_RATES)), min(1, rng.uniform(0.1, 2))
            sound = _NOISES[number % len(_NOISES)](rng, int(self._model.card.window_s * rate), rate)
            level = noise.log_uniform(rng, 1e-3, 0.1)
            parts.append(scorer.score(noise.unit_level(sound[: int(share * len(sound))]) * level, rate))
        return self._write(("noise", seed), *self._compact(concatenate(parts)))

    def _analyse(self, scored: ScoredSegment) -> EmbeddedWindows:
        codes, scale, logits = map(np.concatenate, zip(*map(self._compact, scored), strict=True))
        path, start_s = scored.segment[:2]
        if not len(codes):
            raise AudioError(path, "it holds no sound" + (f" from {start_s:g} s on" if start_s else ""))
        return self._write(_key(scored.segment), codes, scale, logits)

    def _compact(self, windows: WindowOutputs) -> tuple[np.ndarray, ...]:
        """Without silent windows, and without a last one that is mostly padding."""
        assert windows.embeddings is not None
        codes, scale = quantise(windows.embeddings)
        long_enough = windows.end_s - windows.start_s >= _SHORTEST_TAIL * self._model.card.window_s
        kept = (scale > 0) & (long_enough | (windows.start_s == 0))
        logits = log_odds(self._model.confidence(windows.logits[kept]))
        return codes[kept], scale[kept], logits.astype(np.float16)

    def _path(self, key: tuple) -> Path:
        return self._folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.npz"

    def _read(self, key: tuple) -> EmbeddedWindows | None:
        try:
            with self._path(key).open("rb") as file, np.load(file) as kept:
                return self._wanted(kept["codes"], kept["scale"], kept["logits"])
        except (OSError, BadZipFile, ValueError, EOFError):  # Absent or damaged: it is made again.
            return None

    def _write(self, key: tuple, codes: np.ndarray, scale: np.ndarray, logits: np.ndarray) -> EmbeddedWindows:
        with suppress(WriteError), replacing(self._path(key)) as temporary, temporary.open("wb") as file:
            np.savez(file, codes=codes, scale=scale, logits=logits)
        return self._wanted(codes, scale, logits)

    def _wanted(self, codes: np.ndarray, scale: np.ndarray, logits: np.ndarray) -> EmbeddedWindows:
        return EmbeddedWindows(Quantised(codes, scale).roots(), logits[:, self._classes].astype(np.float32))


def _key(segment: Segment) -> tuple:
    path = Path(segment.path)
    modified = path.stat().st_mtime_ns if path.is_file() else 0
    return str(path.resolve()), fingerprint(path), modified, segment.start_s, segment.end_s
