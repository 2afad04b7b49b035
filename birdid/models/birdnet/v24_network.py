"""BirdNET 2.4's audio network, rebuilt from its TFLite weights in the form that ONNX Runtime runs fastest.

It is a stem, sixteen inverted residual blocks in four stages, and a head. The early layers have large
activations and small weights, so they take one window at a time and stay in the processor's cache. The late
layers are the reverse, and take the whole batch at once.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from birdid.models.birdnet.flatbuffer import LiteGraph, UnknownGraph
from birdid.models.birdnet.v24_spectrograms import SAMPLES, spectrograms
from birdid.models.builder import Builder
from birdid.models.graph import SCANNED_WINDOW

CLASSES, EMBEDDING_SIZE = 6522, 1024
_BLOCKS_BY_STAGE = (3, 4, 5, 4)
_CONVOLUTIONS = 77
_STEM_SIZE = (48, 128)
# On x86 the runtime keeps channels in groups of 8 or 16. It fills up the last group of a convolution whose
# channels are a multiple of 4, but pools and joins only whole groups without reordering the data.
_CHANNEL_MULTIPLE, _LARGEST_GROUP = 4, 16
_CACHED_FLOATS = 100_000


class Convolution(NamedTuple):
    kernel: np.ndarray
    """(output, input, height, width)"""
    bias: np.ndarray

    def outputs(self, part: slice) -> "Convolution":
        return Convolution(self.kernel[part], self.bias[part])


class Block(NamedTuple):
    expand: Convolution
    depthwise: Convolution
    gate: tuple[Convolution, ...]
    """The two layers of squeeze and excitation; none in the first stage."""
    project: Convolution
    halves: bool
    """The first block of a stage halves height and width. The others add their input to their output."""
    size: tuple[int, int]
    """Height and width of the output."""


def convert_audio(lite: LiteGraph) -> bytes:
    """An ONNX graph from (window, sample) to `logits` and `embedding`."""
    layers = _layers(lite)
    stem, merge = next(layers), next(layers)
    blocks = list(_blocks(layers))
    early, (turning, *late) = blocks[: -_BLOCKS_BY_STAGE[-1]], blocks[-_BLOCKS_BY_STAGE[-1] :]

    each = Builder(SCANNED_WINDOW)
    x = _stem(each, spectrograms(each, lite, "window"), stem, merge)
    for block in early:
        x = _block(each, x, block, batched=False)
    x = each("Squeeze", _concatenate(each, _widen(each, x, turning)), [0])
    body = each.graph({"window": [SAMPLES]}, {x: [len(turning.expand.bias), *turning.size]})

    graph = Builder("batch")
    x = _narrow(graph, [graph("Scan", "samples", body=body, num_scan_inputs=1)], turning, batched=True)
    for block in late:
        x = _block(graph, x, block, batched=True)
    _head(graph, x, lite, next(layers))
    outputs = {"logits": CLASSES, "embedding": EMBEDDING_SIZE}
    return graph.model(
        {"samples": ["windows", SAMPLES]}, {name: ["windows", width] for name, width in outputs.items()}
    )


def _layers(lite: LiteGraph) -> Iterator[Convolution]:
    axes = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2)}
    convolutions = [operator for operator in lite.operators if operator.kind in axes]
    last = lite.operators[-1]
    if len(convolutions) != _CONVOLUTIONS or last.kind != "FULLY_CONNECTED":
        raise UnknownGraph("its layers are not those of BirdNET 2.4")
    for operator in convolutions:
        kernel, bias = (lite.constants[i] for i in operator.inputs[1:])
        yield Convolution(kernel.transpose(axes[operator.kind]), bias)


def _blocks(layers: Iterator[Convolution]) -> Iterator[Block]:
    height, width = _STEM_SIZE
    for stage, count in enumerate(_BLOCKS_BY_STAGE):
        height, width = height // 2, width // 2
        for number in range(count):
            expand, depthwise = next(layers), next(layers)
            gate = (next(layers), next(layers)) if stage else ()
            yield Block(expand, depthwise, gate, next(layers), halves=number == 0, size=(height, width))


def _convolve(graph: Builder, x: str, layer: Convolution, **attributes: Any) -> str:
    groups = len(layer.kernel) if layer.kernel.shape[1] == 1 else 1
    return graph("Conv", x, layer.kernel, layer.bias, group=groups, **attributes)


def _filled(first: Convolution, second: Convolution, multiple: int) -> tuple[Convolution, Convolution]:
    """Two layers in a row, with the channels between them filled up with zeros."""
    more, nothing = (0, -len(first.bias) % multiple), (0, 0)
    return (
        Convolution(np.pad(first.kernel, (more, nothing, nothing, nothing)), np.pad(first.bias, more)),
        Convolution(np.pad(second.kernel, (nothing, more, nothing, nothing)), second.bias),
    )


def _channel_group() -> int:
    """This processor's. On any other the graph gives the same answers, a little more slowly."""
    found = np.show_config("dicts")["SIMD Extensions"].get("found", ())
    return _LARGEST_GROUP if {"AVX512F", "X86_V4"} & set(found) else 8


def _silu(graph: Builder, x: str) -> str:
    return graph("Mul", x, graph("Sigmoid", x))


def _stem(graph: Builder, x: str, stem: Convolution, merge: Convolution) -> str:
    # `merge` takes two poolings side by side. A sum of its halves saves copying them together.
    kernels = np.split(merge.kernel, 2, axis=1)
    (stem, of_largest), (_, of_mean) = (
        _filled(stem, Convolution(kernel, merge.bias / 2), _channel_group()) for kernel in kernels
    )
    x = graph("Relu", _convolve(graph, x, stem, strides=[2, 2], pads=[1, 3, 1, 4]))
    largest, mean = (
        graph(kind, x, kernel_shape=[1, 2], strides=[1, 2]) for kind in ("MaxPool", "AveragePool")
    )
    return graph("Add", _convolve(graph, largest, of_largest), _convolve(graph, mean, of_mean))


def _block(graph: Builder, x: str, block: Block, batched: bool) -> str:
    y = _narrow(graph, _widen(graph, x, block), block, batched)
    return y if block.halves else graph("Add", y, x)


def _widen(graph: Builder, x: str, block: Block) -> list[str]:
    """Before halving, activations are at their largest: there, a few channels at a time fit the cache."""
    stride = 2 if block.halves else 1
    parts = []
    for part in _channel_parts(block):
        y = _silu(graph, _convolve(graph, x, block.expand.outputs(part)))
        y = _convolve(graph, y, block.depthwise.outputs(part), strides=[stride] * 2, pads=[1] * 4)
        parts.append(_silu(graph, y))
    return parts


def _channel_parts(block: Block) -> list[slice]:
    channels = step = len(block.expand.bias)
    if block.halves:
        fitting = _CACHED_FLOATS // (4 * block.size[0] * block.size[1])
        step = max(_LARGEST_GROUP, fitting - fitting % _LARGEST_GROUP)
    return [slice(first, first + step) for first in range(0, channels, step)]


def _concatenate(graph: Builder, parts: list[str]) -> str:
    return graph("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]


def _narrow(graph: Builder, parts: list[str], block: Block, batched: bool) -> str:
    if not block.gate:
        kernel, bias = block.project
        shares = [Convolution(kernel[:, part], bias / len(parts)) for part in _channel_parts(block)]
        projected = [_convolve(graph, part, share) for part, share in zip(parts, shares, strict=True)]
        return reduce(partial(graph, "Add"), projected)
    x = _concatenate(graph, parts)
    squeeze, excite = _filled(block.gate[0], block.gate[1], _CHANNEL_MULTIPLE)
    squeezed = _silu(graph, _convolve(graph, graph("GlobalAveragePool", x), squeeze))
    gate = graph("Sigmoid", _convolve(graph, squeezed, excite))
    if not batched:
        # Broadcasting would make the runtime reorder the activations twice.
        scales = np.array([1, 1, *block.size], float)
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        gate = graph("Resize", gate, "", scales, **nearest)
    return _convolve(graph, graph("Mul", x, gate), block.project)


def _head(graph: Builder, x: str, lite: LiteGraph, last: Convolution) -> None:
    _, channels, height, span = last.kernel.shape
    scale, offset = (lite.operands(kind, (channels,))[0][:, None, None] for kind in ("MUL", "ADD"))
    x = graph("Relu", graph("Add", graph("Mul", x, scale), offset))
    # As one matrix product, the last convolution reads its 7 MB of weights once for the whole batch.
    frames = _STEM_SIZE[1] >> len(_BLOCKS_BY_STAGE)
    patches = np.add.outer(np.arange(frames - span + 1), np.arange(span))
    x = graph("Gather", graph("Transpose", x, perm=[0, 3, 2, 1]), patches, axis=1)
    x = graph("Reshape", x, [-1, span * height * channels])
    x = graph("Relu", graph("Gemm", x, last.kernel.T.reshape(-1, EMBEDDING_SIZE), last.bias))
    x = graph("Reshape", x, [-1, len(patches), EMBEDDING_SIZE])
    # ReduceMean would round differently in a batch of one.
    x = graph("MatMul", np.full((1, len(patches)), 1 / len(patches)), x)
    x = graph("Reshape", x, [-1, EMBEDDING_SIZE], named="embedding")
    weights, bias = (lite.operands("FULLY_CONNECTED", s)[0] for s in ((CLASSES, EMBEDDING_SIZE), (CLASSES,)))
    graph("Gemm", x, weights, bias, transB=1, named="logits")
