"""What an AudioMoth writes about a recording: a comment in the file, and CONFIG.TXT beside it."""

import datetime
import re
from contextlib import suppress
from pathlib import Path

from birdid.audio.decoder import FormatError, open_file
from birdid.audio.metadata.record import AUDIOMOTH, SourceMetadata, moment, zone

# The first firmware gives no zone, and means UTC. The newest may name a deployment in place of the device.
_COMMENT = re.compile(
    r"Recorded at (\d\d):(\d\d):(\d\d)(?:\.(\d+))? (\d\d)/(\d\d)/(\d{4}) "
    r"(?:\(UTC([+-][\d:]+)?\)|(?=by AudioMoth))",
    re.ASCII,
)
_DEVICE = re.compile(r"AudioMoth ([0-9A-F]{16})")
_CONFIG_DEVICE = re.compile(rb"Device ID *: ([0-9A-F]{16})")
# From firmware 1.10 on, the zone follows the time at which the file was written.
_CONFIG_ZONE = re.compile(rb"(?:Time zone *: |Device time *: [^(\r\n]*\()UTC([+-][\d:]+)")


def comment_metadata(comment: str, artist: str) -> SourceMetadata:
    start = None
    if match := _COMMENT.search(comment):
        hour, minute, second, fraction, day, month, year, offset = match.groups()
        start = moment((year, month, day, hour, minute, second), fraction, offset or "Z")
    device = _DEVICE.search(f"{artist} {comment}")
    if not match and not device:
        return SourceMetadata()
    return SourceMetadata(
        start, recorder_id=device[1] if device else "", make=AUDIOMOTH, source="AudioMoth comment"
    )


def card_settings(folder: Path) -> tuple[str, datetime.timezone] | None:
    """The device and the zone of its file names, if `folder` is the copy of an AudioMoth's card."""
    text = b""
    for name in ("CONFIG.TXT", "CONFIG.txt", "config.txt"):
        with suppress(OSError, FormatError), open_file(folder / name) as file:
            text = file.read(4096)
            break
    if not (device := _CONFIG_DEVICE.search(text)):
        return None
    offset = _CONFIG_ZONE.search(text)
    return device[1].decode(), (offset and zone(offset[1].decode())) or datetime.UTC
