"""BirdNET 2.4's range model, translated from TFLite to ONNX operator by operator."""

import numpy as np
from onnx import TensorProto

from birdid.models.birdnet.flatbuffer import LiteGraph, Operator, UnknownGraph
from birdid.models.birdnet.v24_network import CLASSES
from birdid.models.builder import Builder

_ELEMENTWISE = {
    "ADD": "Add",
    "SUB": "Sub",
    "MUL": "Mul",
    "DIV": "Div",
    "SIN": "Sin",
    "LOGISTIC": "Sigmoid",
    "GREATER": "Greater",
    "LESS": "Less",
    "SELECT_V2": "Where",
}
_RELU = 1


def convert_range(lite: LiteGraph) -> bytes:
    """An ONNX graph from rows of latitude, longitude and week to `probabilities`."""
    lite.operands("FULLY_CONNECTED", (CLASSES,))
    graph = Builder("range")
    names = {lite.input: "places"}
    for operator in lite.operators:
        result = _translate(graph, operator, [names.get(i, lite.constants.get(i)) for i in operator.inputs])
        activation = getattr(operator.options, "FusedActivationFunction", int)()
        if activation > _RELU:
            raise UnknownGraph("it has an activation that BirdNET's range model does not")
        names[operator.output] = graph("Relu", result) if activation else result
    graph("Identity", names[lite.output], named="probabilities")
    return graph.model({"places": ["rows", 3]}, {"probabilities": ["rows", CLASSES]})


def _translate(graph: Builder, operator: Operator, operands: list) -> str:
    match operator.kind, operands:
        case kind, _ if kind in _ELEMENTWISE:
            return graph(_ELEMENTWISE[kind], *operands)
        case "STRIDED_SLICE", [places, np.ndarray() as begin, _, _] if places == "places":
            return graph("Gather", places, begin[1], axis=1)
        case "EXPAND_DIMS", [x, axis]:
            return graph("Unsqueeze", x, axis.reshape(1))
        case "CONCATENATION", _:
            return graph("Concat", *operands, axis=operator.options.Axis())
        case "FULLY_CONNECTED", [x, weights, bias]:
            # Every start of birdid reads these bytes, so they take half precision if that loses nothing.
            if np.array_equal(weights, weights.astype(np.float16)):
                weights = graph("Cast", graph.constant(weights, np.float16), to=TensorProto.FLOAT)
            return graph("Gemm", x, weights, bias, transB=1)
    raise UnknownGraph(f"it has a {operator.kind}, which BirdNET's range model does not")
