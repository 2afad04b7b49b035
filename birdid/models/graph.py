"""Running one ONNX graph."""

from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from birdid.errors import BirdidError, UsageError

Device = Literal["auto", "cpu", "cuda"]

SCANNED_WINDOW = "window"
"""The name of a Scan's body that `without_scans` may unroll."""

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_RUNTIME_ERRORS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.InvalidProtobuf,
    runtime.NoModel,
    runtime.NoSuchFile,
    runtime.NotImplemented,
    runtime.RuntimeException,
)

onnxruntime.disable_telemetry_events()


class Graph:
    """Each run takes one core, and many threads may run at once: that scales better than splitting a run."""

    def __init__(self, source: Path | bytes, origin: Path, device: Device = "auto") -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures arrive as exceptions
        has_gpu = device != "cpu" and _CUDA in onnxruntime.get_available_providers()
        providers: list = [_CPU]
        if has_gpu:
            onnxruntime.preload_dlls()  # finds a CUDA that pip installed
            providers.insert(0, (_CUDA, {"use_tf32": "0"}))  # TF32 can move a confidence by 0.1
            source = without_scans(source if isinstance(source, bytes) else source.read_bytes())
        # The runtime takes a path as UTF-8, which it is not in every locale.
        if isinstance(source, Path) and not str(source).isascii():
            source = source.read_bytes()
        self._origin = origin
        try:
            self._session = onnxruntime.InferenceSession(source, options, providers)
        except _RUNTIME_ERRORS as error:
            raise BirdidError(f"{origin}: not a model that birdid can run ({error})") from error
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" and self.device != "cuda":
            raise UsageError(
                "ONNX Runtime finds no GPU. For an NVIDIA one, run: pip uninstall onnxruntime\n"
                'Then: pip install "onnxruntime-gpu[cuda,cudnn]"'
            )
        self._input = self._session.get_inputs()[0].name

    def properties(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    def run(self, inputs: np.ndarray, *outputs: str) -> list[np.ndarray]:
        try:
            return self._session.run(list(outputs), {self._input: np.ascontiguousarray(inputs, np.float32)})
        except _RUNTIME_ERRORS as error:
            raise BirdidError(f"{self._origin}: the model failed to run ({error})") from error


def without_scans(content: bytes) -> bytes:
    """The graph with all of its layers on the whole batch, as a GPU needs it.

    For a CPU's cache, BirdNET's early layers scan the batch one window at a time. Their body begins with a
    Reshape and ends with a Squeeze, and takes any number of windows in between.
    """
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError:
        return content  # The runtime says what is wrong with it.
    graph, nodes = proto.graph, []
    for node in graph.node:
        body = onnx.helper.get_node_attr_value(node, "body") if node.op_type == "Scan" else None
        if body is None or body.name != SCANNED_WINDOW:
            nodes.append(node)
            continue
        *layers, squeeze = body.node
        shapes = {layer.input[1] for layer in layers if layer.op_type == "Reshape"}
        for weights in body.initializer:
            if weights.name in shapes:  # In format 1 they begin with 1.
                shape = np.array([-1, *onnx.numpy_helper.to_array(weights)[1:]], np.int64)
                weights.CopyFrom(onnx.numpy_helper.from_array(shape, weights.name))
        graph.initializer.extend(body.initializer)
        nodes += [
            onnx.helper.make_node("Identity", node.input, [body.input[0].name]),
            *layers,
            onnx.helper.make_node("Identity", squeeze.input[:1], node.output),
        ]
    del graph.node[:]
    graph.node.extend(nodes)
    return proto.SerializeToString()
