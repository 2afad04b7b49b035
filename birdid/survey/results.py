"""A results folder, as Python programs see it."""

from birdid.store.reader import open_results

__all__ = ["open_results"]
