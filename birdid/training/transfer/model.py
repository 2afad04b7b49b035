"""A base model with a lesson built into its graph and its card."""

from collections.abc import Sequence

import numpy as np
import onnx
from msgspec.structs import replace

from birdid.models.builder import Builder
from birdid.models.card import AudioMember, Calibration, Card
from birdid.models.file import names_parts
from birdid.models.logits import SILENCE_LOGIT
from birdid.models.model import Model
from birdid.taxonomy.species import Species
from birdid.training.transfer.fit import Lesson


def taught_model(
    base: Model, lesson: Lesson, species: Sequence[Species], sources: Sequence[int], keep_species: bool
) -> tuple[Card, dict[str, bytes]]:
    """`sources` holds the base model's class for each of the lesson's `species`, or -1."""
    card, parts, member = base.card, base.parts(), base.card.audio[0]
    count = len(card.species)
    # Each output is a column of the base model's logits followed by the lesson's.
    columns = list(range(count)) if keep_species else []
    for column, source in enumerate(sources, count):
        if keep_species and source >= 0:
            columns[source] = column
        else:
            columns.append(column)
    origins = [column if column < count else sources[column - count] for column in columns]
    position = {origin: index for index, origin in enumerate(origins) if origin >= 0}

    parts[member.graph], output = _extended(parts[member.graph], member, lesson, sources, columns)
    for locale in card.locales:
        names = dict(enumerate(base.common_names(locale)))
        parts |= names_parts({locale: [names.get(origin, "") for origin in origins]})
    # A species that a place member does not cover is expected everywhere.
    place = tuple(
        replace(one, classes=tuple(position.get(index, -1) for index in one.classes or range(count)))
        for one in card.place
    )
    every = [*card.species, *species]
    return replace(
        card,
        species=tuple(every[column] for column in columns),
        audio=(replace(member, output=output, gives="logits", classes=None),),
        place=place,
        calibration=Calibration(),
    ), parts


def _extended(
    content: bytes, member: AudioMember, lesson: Lesson, sources: Sequence[int], columns: Sequence[int]
) -> tuple[bytes, str]:
    """Only operators that read the same in every opset, as the base graph chooses it."""
    proto = onnx.load_model_from_string(content)
    graph = Builder(f"taught{len(proto.graph.node)}")
    logits, embedding = (
        graph("Cast", x, to=onnx.TensorProto.FLOAT) for x in (member.output, member.embedding)
    )
    if member.gives == "probabilities":
        against = graph("Max", graph("Sub", 1.0, logits), 1e-7)
        logits = graph("Log", graph("Div", graph("Max", logits, np.exp(SILENCE_LOGIT)), against))
    before = graph("Mul", graph("Gather", logits, np.maximum(sources, 0), axis=1), lesson.known.astype(float))
    taught = graph("Add", before, graph("Add", graph("MatMul", embedding, lesson.weights), lesson.bias))
    output = graph("Gather", graph("Concat", logits, taught, axis=1), columns, axis=1)
    proto.graph.node.extend(graph.nodes)
    proto.graph.initializer.extend(graph.weights)
    proto.graph.output.extend(graph.graph({}, {output: ["windows", len(columns)]}).output)
    return proto.SerializeToString(), output
