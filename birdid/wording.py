"""Counts and lists in messages and pages."""

import re
from collections.abc import Sequence


def counted(number: int, one: str, many: str = "") -> str:
    """`1 file` or `1,200 files`."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def listed(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def quoted(path: object) -> str:
    """For a command that the user is to type: every shell would split it at a space."""
    return str(path) if re.fullmatch(r"[\w.:/\\~+-]+", str(path)) else f'"{path}"'
