"""BirdNET 2.4's two spectrograms, as convolutions.

They keep only the real part of the FFT and apply the mel matrix before squaring, so window, FFT and mel
matrix fold into one kernel for each band.
"""

from functools import partial, reduce

import numpy as np
from onnx import TensorProto

from birdid.models.birdnet.flatbuffer import LiteGraph
from birdid.models.builder import Builder

SAMPLES = 144_000
BANDS, FRAMES = 96, 511
_HOP_BY_FFT_SIZE = {2048: 278, 1024: 280}
_RANK = 32
_ROUNDING = 1e-7


def spectrograms(graph: Builder, lite: LiteGraph, windows: str) -> str:
    """From samples to the network's (window, 2, band, frame) input."""
    signal, gain, level = _normalised(graph, graph("Reshape", windows, [-1, 1, 1, SAMPLES]))
    powers = lite.operands("POW", ())
    scales, offsets = lite.operands("MUL", (2,))[0], lite.operands("ADD", (2,))[0]
    images = []
    for index, (size, hop) in enumerate(_HOP_BY_FFT_SIZE.items()):
        taper = lite.operands("MUL", (size,))[0]
        mel = lite.operands("FULLY_CONNECTED", (BANDS, size // 2 + 1))[0][::-1]
        exponent = 2 * powers[index]
        transform = 2 * scales[index] ** (1 / exponent) * np.fft.fft(mel, size).real
        filtered = graph("Mul", _filtered(graph, signal, transform * taper, hop), gain)
        bands = graph("Add", filtered, _steady(graph, level, transform, taper))
        # The runtime's Pow is not vectorised, and takes four times as long as these.
        compressed = graph("Exp", graph("Mul", graph("Log", graph("Abs", bands)), exponent))
        images.append(graph("Add", compressed, offsets[index]))
    return graph("Reshape", graph("Concat", *images, axis=1), [-1, 2, BANDS, FRAMES])


def _normalised(graph: Builder, samples: str) -> tuple[str, str, str]:
    """The window scaled to run from -0.5 to 0.5, as signal times gain plus level. Zero stays zero in it."""
    lowest, highest = (graph(kind, samples, axes=[3]) for kind in ("ReduceMin", "ReduceMax"))
    span = graph("Add", graph("Sub", highest, lowest), 1e-6)
    origin = graph("Min", graph("Max", lowest, 0.0), highest)
    level = graph("Sub", graph("Div", graph("Sub", origin, lowest), span), 0.5)
    return graph("Sub", samples, origin), graph("Reciprocal", span), graph("Reshape", level, [-1, 1])


def _steady(graph: Builder, level: str, transform: np.ndarray, taper: np.ndarray) -> str:
    """What a constant level adds to each band, with BirdNET's own rounding of level times taper.

    Where a window is padded with zeros, that rounding is all there is, and the compression magnifies it
    enough to move confidences by more than 0.001.
    """
    rounded = graph("Cast", graph("Mul", level, taper), to=TensorProto.DOUBLE)
    exact = graph("Mul", graph("Cast", level, to=TensorProto.DOUBLE), graph.constant(taper, np.float64))
    error = graph("Cast", graph("Sub", rounded, exact), to=TensorProto.FLOAT)
    response = graph("Gemm", error, transform.T, graph("Mul", level, transform @ taper))
    return graph("Reshape", response, [-1, BANDS, 1, 1])


def _filtered(graph: Builder, signal: str, kernels: np.ndarray, hop: int) -> str:
    """The highest band comes first. As many of the low ones as allow it take the short way."""
    for first in (0, BANDS // 2):
        if low := _through_summaries(graph, signal, kernels[first:], hop):
            if not first:
                return low
            return graph(
                "Concat", graph("Conv", signal, kernels[:first, None, None], strides=[1, hop]), low, axis=1
            )
    return graph("Conv", signal, kernels[:, None, None], strides=[1, hop])


def _through_summaries(graph: Builder, signal: str, kernels: np.ndarray, hop: int) -> str | None:
    """Kernels that hold only low frequencies see each hop of the signal through a few numbers.

    A kernel is symmetric, so a hop before a frame's centre and its mirror image after it share their weights.
    Their summaries are added first, the odd ones with opposite signs, which halves the work again.
    """
    centre = kernels.shape[1] // 2
    hops = -(-centre // hop)
    half = np.pad(kernels[:, centre:], ((0, 0), (0, hops * hop + 1 - centre)))
    pieces = np.stack([half[:, at * hop : (at + 1) * hop + 1] for at in range(hops)])
    pieces[..., [0, -1]] /= 2  # Neighbours share a sample.
    bases = []
    for sign in (1, -1):
        rows = (pieces + sign * pieces[..., ::-1]).reshape(-1, hop + 1)
        _, strengths, basis = np.linalg.svd(rows, full_matrices=False)
        if strengths[_RANK] > _ROUNDING * strengths[0]:
            return None
        bases.append(basis[:_RANK])
    basis, before = np.concatenate(bases), hops * hop - centre
    after = (FRAMES + 2 * hops - 1) * hop + 1 - before - SAMPLES
    summaries = graph(
        "Conv", signal, basis[:, None, None], strides=[1, hop], pads=[0, before, 0, max(after, 0)]
    )
    shares = []
    for at, piece in enumerate(pieces):
        pairing = np.zeros((len(basis), 1, 1, 2 * hops))
        pairing[:, 0, 0, hops + at], pairing[:, 0, 0, hops - 1 - at] = 1, np.repeat([1, -1], _RANK)
        paired = graph("Conv", summaries, pairing, group=len(basis))
        shares.append(graph("Conv", paired, (piece @ basis.T)[:, :, None, None]))
    return reduce(partial(graph, "Add"), shares)
