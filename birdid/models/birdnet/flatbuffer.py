"""Reads a TFLite file as a list of operators, without TensorFlow."""

import struct
from typing import Any, NamedTuple

import numpy as np
import tflite

_TYPES = {
    tflite.TensorType.FLOAT32: np.float32,
    tflite.TensorType.FLOAT16: np.float16,
    tflite.TensorType.INT32: np.int32,
}
_OPTION_CLASSES = {number: name for name, number in vars(tflite.BuiltinOptions).items() if name[0] != "_"}


class UnknownGraph(Exception):
    """The file is not a graph that birdid can convert."""


class Operator(NamedTuple):
    kind: str
    inputs: tuple[int, ...]
    output: int
    options: Any
    """The flatbuffer table of this kind of operator, such as `Conv2DOptions`, or None."""


class LiteGraph(NamedTuple):
    operators: list[Operator]
    constants: dict[int, np.ndarray]
    """By tensor number. Weights keep the precision in which they were stored."""
    input: int
    output: int

    def operands(self, kind: str, shape: tuple[int, ...]) -> list[np.ndarray]:
        """The weights of this shape that operators of this kind take, in order, in double precision."""
        taken = (i for operator in self.operators if operator.kind == kind for i in operator.inputs)
        weights = (self.constants[i] for i in taken if i in self.constants)
        found = [w.astype(np.float64) for w in weights if w.shape == shape and w.dtype.kind == "f"]
        if not found:
            raise UnknownGraph(f"it has no {kind} with weights of shape {shape}")
        return found


def read_tflite(content: bytes) -> LiteGraph:
    if content[4:8] != b"TFL3":
        raise UnknownGraph("it is not a TFLite file")
    try:
        return _read(tflite.Model.GetRootAs(content, 0))
    except (struct.error, TypeError, IndexError, ValueError) as error:
        raise UnknownGraph("it is damaged or cut off") from error


def _read(model: tflite.Model) -> LiteGraph:
    graph = model.Subgraphs(0)
    constants = {}
    for number in range(graph.TensorsLength()):
        tensor = graph.Tensors(number)
        buffer = model.Buffers(tensor.Buffer())
        if not buffer.DataLength():
            continue
        if tensor.Type() not in _TYPES:
            raise UnknownGraph("its weights are quantised; only FP32 and FP16 can be converted")
        shape = [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]
        constants[number] = buffer.DataAsNumpy().view(_TYPES[tensor.Type()]).reshape(shape)

    operators = []
    for number in range(graph.OperatorsLength()):
        stored = graph.Operators(number)
        kind = tflite.opcode2name(model.OperatorCodes(stored.OpcodeIndex()).BuiltinCode())
        inputs = tuple(stored.InputsAsNumpy().tolist())
        if kind == "DEQUANTIZE" and inputs[0] in constants:
            constants[stored.Outputs(0)] = constants[inputs[0]]
        else:
            operators.append(Operator(kind, inputs, stored.Outputs(0), _options(stored)))
    return LiteGraph(operators, constants, graph.Inputs(0), graph.Outputs(0))


def _options(stored: tflite.Operator) -> Any:
    table = stored.BuiltinOptions()
    if table is None:
        return None
    options = getattr(tflite, _OPTION_CLASSES[stored.BuiltinOptionsType()])()
    options.Init(table.Bytes, table.Pos)
    return options
