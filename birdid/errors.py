"""Failures that a user can act on. The message is all that they see: name the file and the cause.

A notebook or a web page may show it, so it names no flag. It writes an option as Python takes it, in
backticks: `min_confidence=` or `overlap=1.5`. The command line shows those as its flags.
"""


class BirdidError(Exception):
    """The job could not be done (exit code 1)."""


class UsageError(BirdidError):
    """The request itself is wrong (exit code 2)."""


class AudioError(BirdidError):
    """One audio file could not be read. A batch reports it and goes on."""

    def __init__(self, path: object, reason: str, disk_error: bool = False) -> None:
        super().__init__(path, reason, disk_error)
        self.path = path
        self.reason = reason
        self.disk_error = disk_error
        """The fault is the disk's, so another try may do better."""

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"
