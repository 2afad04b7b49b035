"""What the base model hears in labelled recordings and in made-up noise, cached on disk."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.datasets.recording import Recording, lacking_audio
from birdid.errors import AudioError
from birdid.files import replacing
from birdid.inference.pipeline import Pipeline, ScoredSegment, Segment
from birdid.inference.scorer import ScoreOptions, Scorer, WindowOutputs
from birdid.models import catalog
from birdid.models.logits import SILENCE_LOGIT
from birdid.models.model import Model
from birdid.parallel import attempts
from birdid.progress import Progress
from birdid.training.sampling import noise

CACHE_FORMAT = 1
NOISE_WINDOWS = 192
# No insects: a user may be teaching them.
_NOISES = (noise.hiss, noise.wind, noise.rain, noise.engine)
_NOISE_RATES = (16_000, 24_000, 32_000, 48_000)
_SHORTEST_TAIL = 1 / 3


class Heard(NamedTuple):
    """A row for each window."""

    embeddings: np.ndarray
    logits: np.ndarray
    """The base model's, for the classes that were asked for."""


def joined(parts: Iterable[Heard]) -> Heard:
    return Heard(*map(np.concatenate, zip(*parts, strict=True)))


class Ear:
    def __init__(self, model: Model, classes: Sequence[int]) -> None:
        self._model, self._classes = model, list(classes)
        self._folder = catalog.home() / "cache" / f"embeddings-{CACHE_FORMAT}" / model.checksum[:16]

    def recordings(
        self, recordings: Sequence[Recording], progress: Progress
    ) -> tuple[dict[Recording, Heard], list[str]]:
        """Those that can be heard, and a message for each file that cannot."""
        wanted = {one: Segment(one.path, one.start_s, one.end_s) for one in recordings if one.path}
        stretches, heard, problems = list(dict.fromkeys(wanted.values())), {}, lacking_audio(recordings)
        for done, answer in enumerate(attempts(self._stretch, stretches)):
            if isinstance(answer, AudioError):
                problems.append(f"{answer}; left out")
            else:
                heard[stretches[done]] = answer
            progress(done + 1, len(stretches))
        return {one: heard[at] for one, at in wanted.items() if at in heard}, list(dict.fromkeys(problems))

    def noise(self, seed: int) -> Heard:
        """At several rates and lengths, lest a species be known by its clips' bandwidth or padding."""

        def listen() -> Iterable[WindowOutputs]:
            rng = np.random.default_rng(seed)
            for number in range(NOISE_WINDOWS):
                rate, share = int(rng.choice(_NOISE_RATES)), min(1, rng.uniform(0.1, 2))
                sound = _NOISES[number % len(_NOISES)](rng, int(self._model.card.window_s * rate), rate)
                level = noise.log_uniform(rng, 1e-3, 0.1)
                samples = noise.unit_level(sound[: int(share * len(sound))]) * level
                yield Scorer(self._model, ScoreOptions(embeddings=True)).score(samples, rate)

        return self._cached(("noise", seed), lambda: map(_rows, listen()))

    def _stretch(self, stretch: Segment) -> Heard:
        path, start_s, end_s = Path(stretch.path), stretch.start_s, stretch.end_s
        shortest_s = _SHORTEST_TAIL * self._model.card.window_s

        def listen() -> Iterable[Heard]:
            pipeline, parts = Pipeline([Scorer(self._model, ScoreOptions(embeddings=True))]), []
            [scored] = pipeline.run(list, [ScoredSegment(Segment(path, start_s, end_s))])
            if isinstance(scored, AudioError):
                raise scored
            for windows in scored:
                long_enough = windows.end_s - windows.start_s >= shortest_s
                audible = windows.logits.max(axis=1) > SILENCE_LOGIT
                parts.append(_rows(windows, audible & (long_enough | (windows.start_s == 0))))
            if not any(len(part.logits) for part in parts):
                raise AudioError(path, "it holds no sound" + (f" from {start_s:g} s on" if start_s else ""))
            return parts

        try:
            file = path.stat()
        except OSError as error:
            raise AudioError(path, f"cannot be read: {error.strerror}") from None
        return self._cached((path.resolve(), file.st_size, file.st_mtime_ns, start_s, end_s), listen)

    def _cached(self, key: tuple, listen: Callable[[], Iterable[Heard]]) -> Heard:
        path = self._folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.npz"
        if not path.exists():
            heard = joined(listen())
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(file, embeddings=heard.embeddings, logits=heard.logits)
        with np.load(path) as kept:
            return Heard(kept["embeddings"], kept["logits"][:, self._classes].astype(np.float32))


def _rows(windows: WindowOutputs, kept: np.ndarray | slice = slice(None)) -> Heard:
    assert windows.embeddings is not None
    return Heard(windows.embeddings[kept], windows.logits[kept].astype(np.float16))
