"""A model's side of learning: its last layer, and its file with the heads built in."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx
from msgspec.structs import replace

from birdid.errors import BirdidError, UsageError
from birdid.inference.embeddings import LARGEST_CODE
from birdid.models.builder import Builder
from birdid.models.card import Calibration, Card
from birdid.models.file import names_parts, write_model
from birdid.models.logits import SILENCE_LOGIT
from birdid.models.model import Model
from birdid.store.learned import LEAST_LENGTH, SLOPE_UNDER_SUPPORT, Heads, Readout
from birdid.training.transfer.fit import UNHEARD_LOGIT


def check_extendable(card: Card) -> None:
    member = card.audio[0] if len(card.audio) == 1 else None
    if not member or not member.embedding or member.window_s != card.window_s:
        raise UsageError(f"{card.name} is not one network with embeddings. Use another, such as birdnet-2.4")
    if member.classes is not None:
        raise UsageError(
            f"{card.name} is an ensemble. Train on its network, and then make the ensemble again"
        )


def readout_of(
    layer: tuple[np.ndarray, np.ndarray] | None, sources: Sequence[int], features: int, floor: float
) -> Readout:
    """The part of a `last_layer` for some classes."""
    weights = np.zeros((features, len(sources)), np.float32)
    bias = np.full(len(sources), UNHEARD_LOGIT, np.float32)
    for column, source in enumerate(sources):
        if layer and 0 <= source < len(layer[1]):
            weights[:, column], bias[column] = layer[0][source], layer[1][source]
    return Readout(weights, bias, floor)


def last_layer(model: Model) -> tuple[np.ndarray, np.ndarray] | None:
    """Weights (class, feature) and biases, if the logits are linear in the embedding, as BirdNET's are.

    A model that has learned before still holds those of its base.
    """
    card, member = model.card, model.card.audio[0]
    if len(card.audio) > 1 or member.classes is not None or card.calibration != Calibration():
        return None
    graph = onnx.load_model_from_string(model.part(member.graph)).graph
    outputs, tensors = {one.name for one in graph.output}, {one.name: one for one in graph.initializer}
    for node in graph.node:
        is_layer = node.op_type == "Gemm" and node.input[0] == member.embedding and node.output[0] in outputs
        if is_layer and len(tensors.keys() & node.input[1:]) == 2:
            weights, bias = (onnx.numpy_helper.to_array(tensors[name]) for name in node.input[1:])
            is_transposed = any(one.name == "transB" and one.i for one in node.attribute)
            if bias.size <= len(card.species):
                return weights if is_transposed else weights.T, bias.ravel()
    return None


def write_learned_model(path: Path, base: Model, heads: Heads, only_new: bool = False) -> Card:
    """With `only_new` it has no classes but those of the heads."""
    if not heads.species:
        raise BirdidError("no species gains from these labels, so no model was written. Give more of them")
    card, parts, member = base.card, base.parts(), base.card.audio[0]
    count = len(card.species)
    # Each output is a column of the base model's logits followed by the heads'.
    columns = [] if only_new else list(range(count))
    for column, source in enumerate(heads.sources, count):
        if source >= 0 and not only_new:
            columns[source] = column
        else:
            columns.append(column)
    origins = [column if column < count else heads.sources[column - count] for column in columns]
    position = {origin: index for index, origin in enumerate(origins) if origin >= 0}

    parts[member.graph], output = _extended(parts[member.graph], card, heads, columns)
    for locale in card.locales:
        names = dict(enumerate(base.common_names(locale)))
        parts |= names_parts({locale: [names.get(origin, "") for origin in origins]})
    # A species that a place member does not cover is expected everywhere.
    place = tuple(
        replace(one, classes=tuple(position.get(index, -1) for index in one.classes or range(count)))
        for one in card.place
    )
    every = [*card.species, *heads.species]
    learned = replace(
        card,
        name=path.stem,
        description=f"{card.name}, with {len(heads.species)} species learned from labels",
        species=tuple(
            every[origin if origin >= 0 else at] for origin, at in zip(origins, columns, strict=True)
        ),
        audio=(replace(member, output=output, gives="logits", geometry=None),),
        place=place,
        calibration=Calibration(),
        training={
            "base": card.name,
            "base_identity": base.identity,
            "effects": msgspec.to_builtins(heads.accounts),
        },
    )
    write_model(path, learned, parts)
    return learned


def _extended(content: bytes, card: Card, heads: Heads, columns: Sequence[int]) -> tuple[bytes, str]:
    """Only operators that read the same in every opset, as the base graph chooses it."""
    proto, member = onnx.load_model_from_string(content), card.audio[0]
    graph = Builder(f"learned{len(proto.graph.node)}")
    logits, embedding = (
        graph("Cast", x, to=onnx.TensorProto.FLOAT) for x in (member.output, member.embedding)
    )
    if member.gives == "probabilities":
        against = graph("Max", graph("Sub", 1.0, logits), 1e-7)
        logits = graph("Log", graph("Div", graph("Max", logits, np.exp(SILENCE_LOGIT)), against))
    if card.calibration != Calibration():
        logits = _calibrated(graph, logits, card.calibration, len(card.species))
    roots = _stored_roots(graph, embedding)
    learned = _shifted(graph, _own_logits(graph, logits, roots, heads), roots, heads)
    output = graph("Gather", graph("Concat", logits, learned, axis=1), columns, axis=1)
    proto.graph.node.extend(graph.nodes)
    proto.graph.initializer.extend(graph.weights)
    proto.graph.output.extend(graph.graph({}, {output: ["windows", len(columns)]}).output)
    return proto.SerializeToString(), output


def _calibrated(graph: Builder, logits: str, calibration: Calibration, classes: int) -> str:
    """As `logits.confidence`, before the sigmoid. Learned classes must not compete with the others."""
    odds = graph("Exp", graph("Cast", graph("Min", logits, 30.0), to=onnx.TensorProto.DOUBLE))
    total = graph("MatMul", odds, graph.constant(np.ones((classes, 1)), np.float64))
    others = graph("Max", graph("Cast", graph("Sub", total, odds), to=onnx.TensorProto.FLOAT), 0.0)
    competition = graph("Mul", graph("Log", graph("Add", others, 1.0)), float(calibration.competition))
    scaled = graph("Add", graph("Mul", logits, float(calibration.scale)), float(calibration.bias))
    return graph("Sub", scaled, competition)


def _stored_roots(graph: Builder, embedding: str) -> str:
    """As `quantise` rounds them, so that the model gives the scores that a rescored season has."""
    roots = graph("Sqrt", graph("Abs", embedding))
    largest = graph("Flatten", graph("GlobalMaxPool", graph("Reshape", roots, [0, 1, -1])))
    scale = graph("Div", graph("Max", largest, LEAST_LENGTH), float(LARGEST_CODE))
    codes = graph("Floor", graph("Add", graph("Div", roots, scale), 0.5))
    return graph("Mul", graph("Mul", codes, scale), graph("Sign", embedding))


def _own_logits(graph: Builder, logits: str, roots: str, heads: Heads) -> str:
    """As `Readout.logits`, which knows only what a store keeps."""
    readout, floor_logit = heads.readout, heads.readout.floor_logit
    own = graph("Gather", logits, np.maximum(heads.sources, 0), axis=1)
    embedding = graph("Mul", roots, graph("Abs", roots))
    estimate = graph("Add", graph("MatMul", embedding, readout.weights), readout.bias)
    is_new = np.array(heads.sources) < 0
    is_kept = graph("Greater", own, np.where(is_new, np.inf, floor_logit))
    return graph("Where", is_kept, own, graph("Min", estimate, np.where(is_new, np.inf, floor_logit)))


def _shifted(graph: Builder, logits: str, roots: str, heads: Heads) -> str:
    """As `project` and `Layer.shifted`."""
    layer = heads.layer
    centred = graph("Sub", roots, heads.centre)
    length = graph("Sqrt", graph("MatMul", graph("Mul", centred, centred), np.ones((len(heads.centre), 1))))
    shift = graph("Div", graph("MatMul", centred, layer.weights), graph("Max", length, LEAST_LENGTH))
    shift = graph("Min", graph("Max", shift, layer.least_shift), layer.most_shift)
    surplus = graph("Sub", shift, layer.support)
    ceiling = graph("Max", surplus, graph("Mul", surplus, SLOPE_UNDER_SUPPORT))
    ceiling = graph("Add", ceiling, heads.threshold_logit)
    raised = graph("Sub", ceiling, graph("Softplus", graph("Sub", ceiling, graph("Add", logits, shift))))
    return graph("Max", raised, graph("Add", logits, graph("Min", shift, 0.0)))
