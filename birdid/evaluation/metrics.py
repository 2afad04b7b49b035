"""One average precision, and the measures built on it. Scores and truth are (items, species).

Ties count against the model: an answer's rank is the number of scores at least as high as its own.
A score of -inf or NaN means "not named": if true, it adds nothing and stays in the divisor.
"""

import numpy as np

# Up to this many true answers a row, counting the higher scores is faster than sorting the row.
_FEW = 6
_CACHED_SCORES = 1 << 17


def _ranks(scores: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many scores in each of `rows`, which ascend, are at least the matching value."""
    ranks = np.empty(len(rows), np.int64)
    if len(rows) <= _FEW * len(scores):
        step = max(1, _CACHED_SCORES // max(1, scores.shape[1]))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            higher = np.packbits(scores[rows[part]] >= values[part, None], axis=1)
            ranks[part] = np.bitwise_count(higher).sum(axis=1)
        return ranks
    edges = np.searchsorted(rows, np.arange(len(scores) + 1))
    for row in np.unique(rows).tolist():
        part = slice(edges[row], edges[row + 1])
        ranks[part] = np.searchsorted(np.sort(-scores[row]), -values[part], side="right")
    return ranks


def _hits(rows: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each true answer, how many true answers of its row rank as well as it or better."""
    row_starts = rows * (ranks.max(initial=0) + 1)
    ordered = np.sort(row_starts + ranks)
    return np.searchsorted(ordered, row_starts + ranks, side="right") - np.searchsorted(ordered, row_starts)


def _floats(scores: np.ndarray) -> np.ndarray:
    scores = np.asarray(scores)
    return scores if scores.dtype.kind == "f" else scores.astype(np.float64)


def average_precision(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The mean precision at each true answer, over the last axis. NaN where nothing is true."""
    scores, truth = _floats(scores), np.asarray(truth, bool)
    if scores.shape != truth.shape:
        raise ValueError(f"scores have shape {scores.shape} but the truth has {truth.shape}")
    shape, width = scores.shape[:-1], scores.shape[-1]
    scores = scores.reshape(int(np.prod(shape)), width)
    rows, columns = np.divmod(np.flatnonzero(truth), max(1, width))
    true_counts = np.bincount(rows, minlength=len(scores))
    values = scores[rows, columns]
    named = values > -np.inf
    rows, values = rows[named], values[named]
    ranks = _ranks(scores, rows, values)
    precisions = np.bincount(rows, _hits(rows, ranks) / ranks, minlength=len(scores))
    with np.errstate(invalid="ignore"):
        return (precisions / true_counts).reshape(shape)


def mean_defined(values: np.ndarray) -> float:
    """The mean of the values that are not NaN, or NaN."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else float("nan")


def foreground_ranks(scores: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """The rank, from 1, of each row's `foreground` column. Infinite for column -1: a species not known."""
    scores, foreground = _floats(scores), np.asarray(foreground, np.int64)
    rows = np.flatnonzero(foreground >= 0)
    rows = rows[scores[rows, foreground[rows]] > -np.inf]
    ranks = np.full(len(scores), np.inf)
    ranks[rows] = _ranks(scores, rows, scores[rows, foreground[rows]])
    return ranks


def map_fg(scores: np.ndarray, foreground: np.ndarray) -> float:
    """MAP of the foreground species alone, given as column numbers: its mean reciprocal rank."""
    return mean_defined(1 / foreground_ranks(scores, foreground))


def map_bg(scores: np.ndarray, truth: np.ndarray) -> float:
    """MAP over recordings, where `truth` marks the foreground and the background species alike."""
    return mean_defined(average_precision(scores, truth))


def rmap(scores: np.ndarray, truth: np.ndarray) -> float:
    """Species ranked in each segment, averaged over the segments that hold a true species."""
    return mean_defined(average_precision(scores, truth))


def cmap(scores: np.ndarray, truth: np.ndarray) -> float:
    """Segments ranked for each species, averaged over the species that are in the truth."""
    return mean_defined(average_precision(np.transpose(scores), np.transpose(truth)))
