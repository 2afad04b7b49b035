"""Writing BirdCLEF's submission lines. `datasets.annotations` reads them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from birdid.audio.find import as_unicode
from birdid.datasets.recording import Recording
from birdid.errors import BirdidError
from birdid.evaluation.items import ItemMetrics, LabelSpace
from birdid.files import replacing
from birdid.models.logits import log_sum_exp, sigmoid
from birdid.taxonomy.species import Species


def media_ids(recordings: Sequence[Recording]) -> list[str]:
    ids = [one.id or (as_unicode(one.path.stem) if one.path else "") for one in recordings]
    if not all(ids) or len(set(ids)) < len(ids) or any(";" in name for name in ids):
        raise BirdidError(
            "a submission needs an id or a file name of its own for each recording, without a ;"
        )
    return ids


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"


def _lines(
    rows: Sequence[Recording], metrics: ItemMetrics, classes: Sequence[str], timed: bool
) -> Iterator[str]:
    for row, best in zip(rows, metrics.best, strict=True):
        scores = np.array([score for _, score in best] or [0])
        chances = sigmoid(scores) if timed else np.exp(scores - log_sum_exp(scores, 0))
        for rank, ((column, _), chance) in enumerate(zip(best, chances, strict=False), 1):
            if timed:
                span = f"{_clock(row.start_s)}-{_clock(row.end_s or 0)}"
                yield f"{row.id};{span};{classes[column]};{chance:.9g}\n"
            else:
                yield f"{row.id};{classes[column]};{chance:.9g};{rank}\n"


def write_submission(
    path: Path,
    rows: Sequence[Recording],
    space: LabelSpace,
    metrics: ItemMetrics,
    class_ids: dict[Species, str],
    timed: bool,
) -> None:
    """A class is named as the data set names it, or else by its eBird code or its scientific name."""
    own = {space.index.find(species, wider=True): name for species, name in class_ids.items()}
    classes = [own.get(at) or one.code or one.scientific_name for at, one in enumerate(space.species)]
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_lines(rows, metrics, classes, timed))
