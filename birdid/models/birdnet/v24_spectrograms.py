"""BirdNET 2.4's two spectrograms, as convolutions.

They keep only the real part of the FFT and apply the mel matrix before squaring, so window, FFT and mel
matrix fold into one kernel for each band.
"""

import numpy as np
from onnx import TensorProto

from birdid.models.birdnet.flatbuffer import LiteGraph
from birdid.models.builder import Builder

SAMPLES = 144_000
BANDS, FRAMES = 96, 511
_HOP_BY_FFT_SIZE = {2048: 278, 1024: 280}
_LOW_RANK = 64
_ROUNDING = 1e-7


def spectrograms(graph: Builder, lite: LiteGraph, window: str) -> str:
    """From the samples of one window to the network's (1, 2, band, frame) input."""
    signal, level = _normalised(graph, graph("Reshape", window, [1, 1, 1, SAMPLES]))
    powers = lite.operands("POW", ())
    scales, offsets = lite.operands("MUL", (2,))[0], lite.operands("ADD", (2,))[0]
    images = []
    for index, (size, hop) in enumerate(_HOP_BY_FFT_SIZE.items()):
        taper = lite.operands("MUL", (size,))[0]
        mel = lite.operands("FULLY_CONNECTED", (BANDS, size // 2 + 1))[0][::-1]
        exponent = 2 * powers[index]
        gain = 2 * scales[index] ** (1 / exponent)
        transform = gain * np.fft.fft(mel, size).real
        bands = graph(
            "Add", _filtered(graph, signal, transform * taper, hop), _steady(graph, level, transform, taper)
        )
        # The runtime's Pow is not vectorised, and takes four times as long as these.
        compressed = graph("Exp", graph("Mul", graph("Log", graph("Abs", bands)), exponent))
        images.append(graph("Add", compressed, offsets[index]))
    return graph("Reshape", graph("Concat", *images, axis=1), [1, 2, BANDS, FRAMES])


def _normalised(graph: Builder, samples: str) -> tuple[str, str]:
    """The window scaled to run from -0.5 to 0.5, as a signal in which zero stays zero, plus a level."""
    lowest = graph("ReduceMin", samples, axes=[3])
    span = graph("Add", graph("Sub", graph("ReduceMax", samples, axes=[3]), lowest), 1e-6)
    zero = graph("Clip", graph("Div", graph("Neg", lowest), span), 0.0, 1.0)
    signal = graph("Sub", graph("Div", graph("Sub", samples, lowest), span), zero)
    return signal, graph("Reshape", graph("Sub", zero, 0.5), [1, 1])


def _steady(graph: Builder, level: str, transform: np.ndarray, taper: np.ndarray) -> str:
    """What a constant level adds to each band, with BirdNET's own rounding of level times taper.

    Where a window is padded with zeros, that rounding is all there is, and the compression magnifies it
    enough to move confidences by more than 0.001.
    """
    rounded = graph("Cast", graph("Mul", level, taper), to=TensorProto.DOUBLE)
    exact = graph("Mul", graph("Cast", level, to=TensorProto.DOUBLE), graph.constant(taper, np.float64))
    error = graph("Cast", graph("Sub", rounded, exact), to=TensorProto.FLOAT)
    response = graph("Gemm", error, transform.T, graph("Mul", level, transform @ taper))
    return graph("Reshape", response, [1, BANDS, 1, 1])


def _filtered(graph: Builder, signal: str, kernels: np.ndarray, hop: int) -> str:
    size = kernels.shape[1]
    hops = -(-size // hop)
    pieces = np.pad(kernels, ((0, 0), (0, hops * hop - size))).reshape(BANDS * hops, hop)
    _, strengths, basis = np.linalg.svd(pieces, full_matrices=False)
    if strengths[_LOW_RANK] > _ROUNDING * strengths[0]:
        return graph("Conv", signal, kernels[:, None, None], strides=[1, hop])
    # Kernels that hold only low frequencies see each hop through a few numbers: a third of the work.
    basis = basis[:_LOW_RANK]
    missing = (FRAMES + hops - 1) * hop - SAMPLES
    summaries = graph("Conv", signal, basis[:, None, None], strides=[1, hop], pads=[0, 0, 0, missing])
    return graph("Conv", summaries, (pieces @ basis.T).reshape(BANDS, 1, hops, -1).transpose(0, 3, 1, 2))
