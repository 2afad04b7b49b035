"""Any ONNX classifier, with a card that the user writes."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError

from birdid.errors import BirdidError
from birdid.models.builder import Builder
from birdid.models.card import AudioMember, Calibration, Card, Frontend
from birdid.models.makers_files import Converted
from birdid.models.probe import answers, check_probabilities, class_output, noise
from birdid.tables.reading import read_text
from birdid.taxonomy.model_labels import species_of_labels
from birdid.taxonomy.names import identify


class UserCard(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    sample_rate: Annotated[int, msgspec.Meta(ge=1000, le=500_000)]
    window_s: Annotated[float, msgspec.Meta(ge=0.1, le=120)]
    labels: str | list[str]
    """In the order of the outputs; or a file of them, one a line, relative to the card."""
    gives: Literal["logits", "softmax-logits", "probabilities"]
    output: str | None = None
    embedding: str | None = None
    min_confidence: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.25
    name: str = ""
    version: str = "1"
    description: str = ""
    license: str = ""
    credits: tuple[str, ...] = ()


def convert(path: Path, card_path: Path) -> Converted:
    try:
        typed = msgspec.toml.decode(read_text(card_path), type=UserCard)
    except msgspec.MsgspecError as error:
        raise BirdidError(f"{card_path}: {error}") from error
    labels = typed.labels
    if isinstance(labels, str):
        labels = [line for line in read_text(card_path.parent / labels).splitlines() if line.strip()]
    samples = round(typed.sample_rate * typed.window_s)
    content, batch_size = _taking_rows(path, samples)
    outputs = answers(content, path, noise(batch_size, samples))
    for name in filter(None, (typed.output, typed.embedding)):
        if name not in outputs:
            raise BirdidError(f"{card_path}: {path} has no output '{name}'. It has: {', '.join(outputs)}")
    candidates = {name: rows for name, rows in outputs.items() if typed.output in (None, name)}
    widths = {rows.shape[1] for rows in candidates.values()}
    # One label too many is a heading, unless it is a bird.
    if len(labels) not in widths and len(labels) - 1 in widths and not identify(labels[0]).code:
        labels = labels[1:]
    output = class_output(candidates, len(labels), path)
    member = AudioMember(
        graph="audio",
        output=output,
        frontend=Frontend(sample_rate=typed.sample_rate),
        window_s=typed.window_s,
        gives="probabilities" if typed.gives == "probabilities" else "logits",
        embedding=typed.embedding,
        batch_size=batch_size,
    )
    card = Card(
        name=typed.name or path.stem,
        version=typed.version,
        description=typed.description,
        license=typed.license,
        credits=typed.credits,
        species=tuple(species_of_labels(labels)),
        window_s=typed.window_s,
        audio=(member,),
        calibration=Calibration(competition=float(typed.gives == "softmax-logits")),
        min_confidence=typed.min_confidence,
    )
    _check_scores(outputs[output], typed, path)
    return Converted(card, {"audio": content}, [])


def _check_scores(scores: np.ndarray, typed: UserCard, path: Path) -> None:
    if typed.gives == "probabilities":
        check_probabilities(scores, path)
    elif scores.min() >= 0 and scores.max() <= 1:
        # As logits, these would make every class a detection in every window.
        raise BirdidError(f'{path}: its scores on noise lie from 0 to 1, so write: gives = "probabilities"')


def _taking_rows(path: Path, samples: int) -> tuple[bytes, int]:
    """The graph with one (window, sample) input and no weights in other files, and its batch size."""
    try:
        proto = onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise BirdidError(f"{path}: not a complete ONNX model ({error})") from error
    if proto.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        raise BirdidError(f"{path}: a model may have at most 2 GB")
    weights = {tensor.name for tensor in proto.graph.initializer}
    inputs = [value for value in proto.graph.input if value.name not in weights]
    if len(inputs) != 1:
        raise BirdidError(f"{path}: the model must have one input, the samples, but has {len(inputs)}")
    shape = [max(axis.dim_value, 0) for axis in inputs[0].type.tensor_type.shape.dim] or [0, 0]
    windows, *rest = shape if len(shape) > 1 else [1, *shape]
    if windows > 1 or [size for size in rest if size != 1] not in ([0], [samples]):
        shown = " x ".join(str(size or "any") for size in shape)
        raise BirdidError(f"{path}: its input is {shown}, but the card gives windows of {samples} samples")
    if len(shape) != 2:
        graph = Builder("birdid")
        sizes = [size if size == 1 else samples for size in rest]
        graph("Reshape", "birdid/rows", [-1, *sizes] if len(shape) > 1 else sizes, named=inputs[0].name)
        graph.prepend_to(proto.graph, inputs[0].name, {"birdid/rows": ["windows", samples]})
    return proto.SerializeToString(), windows or 4
