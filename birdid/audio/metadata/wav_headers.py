"""Time, position and recorder from the chunks of a WAV file."""

import re
import struct
from typing import BinaryIO

from birdid.audio import riff
from birdid.audio.metadata.audiomoth import comment_metadata
from birdid.audio.metadata.record import AUDIOMOTH, SourceMetadata, iso_time, merged, position

_WAMD_FIELD = struct.Struct("<HI")
_WAMD_SERIAL, _WAMD_TIME, _WAMD_GPS, _WAMD_SET_POSITION = 0x02, 0x05, 0x06, 0x14
_EDITORS = re.compile(
    "adobe|audacity|audition|cubase|izotope|lavf|libsndfile|logic|pro tools|reaper|sound forge|wavelab",
    re.IGNORECASE,
)


def wav_metadata(file: BinaryIO) -> SourceMetadata:
    chunks = riff.list_chunks(file)
    return merged(
        [read(chunk.read(file)) for name, read in _READERS.items() for chunk in chunks if chunk.name == name]
    )


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace").strip()


def _guano(body: bytes) -> SourceMetadata:
    """Lines of `key: value`. The guano package refuses a whole file for one odd field, so it is not used."""
    lines = (line.partition(":") for line in _text(body).splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    coordinates = fields.get("Loc Position", "").replace(",", " ").split()
    place = SourceMetadata()
    if len(coordinates) == 2:
        place = position(coordinates[0], coordinates[1], fields.get("Loc Elevation"))
    return place._replace(
        start=iso_time(fields.get("Timestamp", "")),
        recorder_id=fields.get("Serial", ""),
        make=AUDIOMOTH if AUDIOMOTH in fields.get("Model", "") else fields.get("Make", ""),
        source="GUANO",
    )


def _wamd(body: bytes) -> SourceMetadata:
    fields, offset = {}, 0
    while offset + _WAMD_FIELD.size <= len(body):
        key, size = _WAMD_FIELD.unpack_from(body, offset)
        offset += _WAMD_FIELD.size + size
        if offset <= len(body):
            fields[key] = _text(body[offset - size : offset])
    place = merged([_wamd_position(fields.get(key, "")) for key in (_WAMD_GPS, _WAMD_SET_POSITION)])
    return place._replace(
        start=iso_time(fields.get(_WAMD_TIME, "")),
        recorder_id=fields.get(_WAMD_SERIAL, ""),
        make="Wildlife Acoustics",
        source="wamd",
    )


def _wamd_position(text: str) -> SourceMetadata:
    """`WGS84,54.5,N,115.0,W`. The Echo Meter's form, without hemispheres, loses signs and is ignored."""
    match [part.strip() for part in text.upper().split(",")]:
        case [_, latitude, "N" | "S" as north, longitude, "E" | "W" as east, *rest]:
            return position(
                ("-" if north == "S" else "") + latitude.lstrip("-"),
                ("-" if east == "W" else "") + longitude.lstrip("-"),
                rest[0] if rest else None,
            )
    return SourceMetadata()


def _info(body: bytes) -> SourceMetadata:
    texts = riff.info_texts(body)
    return comment_metadata(_text(texts.get(b"ICMT", b"")), _text(texts.get(b"IART", b"")))


def _bext(body: bytes) -> SourceMetadata:
    originator = _text(body[256:288])
    if _EDITORS.search(originator):  # they write when the file was saved
        return SourceMetadata()
    return SourceMetadata(
        iso_time(f"{_text(body[320:330])} {_text(body[330:338])}"), make=originator, source="bext"
    )


_READERS = {b"guan": _guano, b"wamd": _wamd, b"LIST": _info, b"bext": _bext}  # the most trusted first
