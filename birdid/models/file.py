"""The model file: one ONNX graph, with the card and any other parts in its metadata."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from birdid.errors import BirdidError
from birdid.files import replacing
from birdid.models.card import FORMAT_VERSION, Card

_CARD = "birdid.card"
_PART = "birdid.part."
NAMES = "names/"
IDENTITY = "birdid.identity"
PUBLISHED_PREFIX = "published:"
"""Begins the identity of a conversion of weights that others have published."""


class _Versioned(msgspec.Struct):
    format: int


def published_identity(weights: bytes) -> str:
    """From the makers' own file, so that it outlives changes in how birdid converts it."""
    return PUBLISHED_PREFIX + hashlib.sha256(weights).hexdigest()


def first_graph(card: Card) -> str:
    return (*card.audio, *card.place)[0].graph


def names_parts(translations: Mapping[str, Iterable[str]]) -> dict[str, bytes]:
    """The parts for each locale's common names, in the order of the card's species. "" is no name."""
    return {NAMES + locale: "\n".join(names).encode() for locale, names in translations.items()}


def write_model(path: Path, card: Card, parts: Mapping[str, bytes], identity: str = "") -> None:
    """`parts` holds each member's graph under the name in its `graph`, and anything else to keep.

    Give an earlier file's `identity` if this one gives the same scores. Without any, the checksum serves.
    """
    import onnx

    first = first_graph(card)
    proto = onnx.load_model_from_string(parts[first])
    others = {_PART + name: base64.b64encode(part).decode() for name, part in parts.items() if name != first}
    others |= {IDENTITY: identity} if identity else {}
    onnx.helper.set_model_props(proto, {_CARD: msgspec.json.encode(card).decode(), **others})
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())


def read_card(path: Path, properties: Mapping[str, str]) -> Card:
    if _CARD not in properties:
        raise BirdidError(
            f"{path}: this ONNX file has no birdid card. Give it one with `birdid models add --help`."
        )
    try:
        version = msgspec.json.decode(properties[_CARD], type=_Versioned).format
        if version > FORMAT_VERSION:
            raise BirdidError(f"{path}: this model has format {version}, which needs a newer birdid")
        return msgspec.json.decode(properties[_CARD], type=Card)
    except msgspec.MsgspecError as error:
        raise BirdidError(f"{path}: the model's card is damaged: {error}") from error


def part_names(card: Card, properties: Mapping[str, str]) -> list[str]:
    return [first_graph(card), *(key.removeprefix(_PART) for key in properties if key.startswith(_PART))]


def read_part(path: Path, card: Card, properties: Mapping[str, str], name: str) -> bytes:
    if name != first_graph(card):
        return base64.b64decode(properties[_PART + name])
    import onnx

    proto = onnx.load_model_from_string(path.read_bytes())
    del proto.metadata_props[:]
    return proto.SerializeToString()
