"""Joining consecutive windows into events."""

import numpy as np

from birdid.evidence.rows import RIGHT

_TOUCHING_S = 0.0015  # Times are stored to the millisecond.


def merge_windows(rows: np.ndarray) -> np.ndarray:
    """Windows of one species that touch or overlap in a file become one row, with their highest confidence.

    An event is "right" if any of its windows is, and else has the verdict of its best window.
    It has the strongest of their statuses.
    """
    if not len(rows):
        return rows
    rows = rows[np.lexsort([rows[key] for key in ("start_s", "unexpected", "species", "file")])]
    earlier, later = rows[:-1], rows[1:]
    continues = later["start_s"] <= earlier["end_s"] + _TOUCHING_S
    for key in ("file", "species", "unexpected"):
        continues &= later[key] == earlier[key]
    begins = np.concatenate([[True], ~continues])
    firsts = np.flatnonzero(begins)
    events = rows[np.lexsort((-rows["confidence"], begins.cumsum()))[firsts]]
    events["start_s"], events["end_s"] = rows["start_s"][firsts], np.maximum.reduceat(rows["end_s"], firsts)
    events["verdict"][np.logical_or.reduceat(rows["verdict"] == RIGHT, firsts)] = RIGHT
    events["status"] = np.minimum.reduceat(rows["status"], firsts)
    return events[np.lexsort((-events["confidence"], events["start_s"], events["file"]))]
