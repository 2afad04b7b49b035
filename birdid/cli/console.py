"""Messages and progress bars, all on standard error."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from birdid.progress import Progress, no_progress

if TYPE_CHECKING:
    from rich.console import Console

_FLAGS = {"start_from": "from", "first_date": "from", "last_date": "to", "purpose": "for"}
"""Options whose flag cannot be a name in Python."""

# So that a table fits a terminal of 80 columns.
_NARROW: dict[str, Any] = {"show_edge": False, "pad_edge": False, "padding": (0, 1, 0, 0)}


@cache
def console(stderr: bool = True) -> "Console":
    from rich.console import Console

    # No markup or emoji codes: file and species names must be shown as typed.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def with_flags(message: str) -> str:
    """The library names options as Python takes them, such as `min_confidence=0.5`. Here they are flags."""

    def flag(option: re.Match[str]) -> str:
        name, value = option.groups()
        return (
            "--"
            + _FLAGS.get(name, name).replace("_", "-")
            + (f" {value}" if value not in ("", "True") else "")
        )

    return re.sub(r"`([a-z_]+)=([^`]*)`", flag, message)


def say(message: str, style: str | None = None) -> None:
    console().print(with_flags(message), style=style, soft_wrap=True)


def warn(messages: Iterable[str], most: int = 20) -> None:
    messages = list(messages)
    for message in messages[:most]:
        say(message, "yellow")
    if len(messages) > most:
        say(f"... and {len(messages) - most} more", "yellow")


def print_table(columns: Iterable[str], rows: Iterable[Iterable[object]], title: str | None = None) -> None:
    """A table on standard output."""
    from rich import box
    from rich.table import Column, Table

    headers = (Column(name, overflow="fold") for name in columns)
    table = Table(*headers, title=title, title_justify="left", box=box.SIMPLE_HEAD, **_NARROW)
    for row in rows:
        table.add_row(*map(str, row))
    console(stderr=False).print(table)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Yield a `progress(done, total)` callback that draws a bar with the time left, on a terminal only."""
    if not console().is_terminal:
        yield no_progress
        return
    from rich.progress import Progress as Bar

    with Bar(console=console(), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
