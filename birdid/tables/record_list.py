"""Tables for Python programs: lists of dicts that pandas takes with their columns and types."""

import math
from collections.abc import Iterable, KeysView, Mapping, Sequence
from typing import Any

import numpy as np

_MISSING = {str: "", float: math.nan}


class Records(list[dict[str, Any]]):
    """A dict for each row. Missing text is empty and a missing number NaN, so that columns keep one type."""

    def __init__(
        self, columns: Mapping[str, type], rows: Iterable[Sequence[Any]] = (), notes: Iterable[str] = ()
    ) -> None:
        self.columns = dict(columns)
        """Each with the type of its cells."""
        names, missing = list(columns), [_MISSING.get(kind) for kind in columns.values()]
        for row in rows:
            if None in row:
                row = [empty if cell is None else cell for cell, empty in zip(row, missing, strict=True)]
            self.append(dict(zip(names, row, strict=True)))
        self.notes = list(notes)  # Last, because reading the rows may add to them.
        """What the command would have said beside the table."""

    def __getitem__(self, key: Any) -> Any:
        """A row by its number, or a column by its name, as an array."""
        if isinstance(key, str):
            return np.array([row[key] for row in self], self.columns[key])
        return super().__getitem__(key)

    def keys(self) -> KeysView[str]:
        return self.columns.keys()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """pandas finds a list's columns in its rows. So without rows, it passes for a dict of columns too."""
        return Records if self else dict

    def __reduce_ex__(self, protocol: object) -> tuple:
        return Records, (self.columns,), vars(self), iter(self)
