"""Writing ONNX graphs as expressions: `y = graph("Relu", graph("Gemm", x, weights))`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
_IR_VERSION = 8

Shapes = Mapping[str, Sequence[int | str]]


class Builder:
    def __init__(self, prefix: str) -> None:
        """`prefix` starts every name, which keeps them apart from those of any other graph."""
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Any, named: str = "", **attributes: Any) -> str:
        """Add a node and return the name of its result. An operand is such a name, or numbers."""
        result = named or f"{self._prefix}/{operator}{len(self.nodes)}"
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [result], result, **attributes))
        return result

    def constant(self, value: Any, dtype: type | None = None) -> str:
        """Floats become float32, unless `dtype` says otherwise."""
        array = np.asarray(value)
        name = f"{self._prefix}/weights{len(self.weights)}"
        dtype = dtype or (np.float32 if array.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(array.astype(dtype), name))
        return name

    def graph(self, inputs: Shapes, outputs: Shapes) -> onnx.GraphProto:
        taken, given = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
            for shapes in (inputs, outputs)
        )
        return helper.make_graph(self.nodes, self._prefix, taken, given, self.weights)

    def prepend_to(self, graph: onnx.GraphProto, old_input: str, new_input: Shapes) -> None:
        """Put these nodes, the last of which is named `old_input`, in front of another maker's graph."""
        for position, node in enumerate(self.nodes):
            graph.node.insert(position, node)
        graph.initializer.extend(self.weights)
        replaced = next(value for value in graph.input if value.name == old_input)
        replaced.CopyFrom(self.graph(new_input, {}).input[0])

    def model(self, inputs: Shapes, outputs: Shapes) -> bytes:
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self.graph(inputs, outputs), ir_version=_IR_VERSION, opset_imports=opsets)
        return model.SerializeToString()
