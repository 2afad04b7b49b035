"""A tiny real model whose species are pure tones, for tests of everything around a model."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from birdid.models.card import AudioMember, Card, Frontend, PlaceMember
from birdid.models.file import write_model
from birdid.taxonomy.species import HUMAN_SPEECH, Species

BLACKBIRD = Species("Turdus merula", "Eurasian Blackbird", "eurbla")
GREAT_TIT = Species("Parus major", "Great Tit", "gretit1")
CARDINAL = Species("Cardinalis cardinalis", "Northern Cardinal", "norcar")
HERTZ = {BLACKBIRD: 1000, GREAT_TIT: 2000, CARDINAL: 3000, HUMAN_SPEECH: 500}
"""The cardinal is expected west of 30° W; the other birds east of it."""


def tone(species, seconds=3.0, rate=16_000, start_s=0.0, end_s=None, level=0.3):
    """Faint noise with the species' tone. Level 0.3 scores about 1, 0.05 scores 0.5, and 0 about 0."""
    times = np.arange(round(seconds * rate)) / rate
    sounding = (times >= start_s) & (times < (seconds if end_s is None else end_s))
    noise = np.random.default_rng(0).normal(0, 1e-3, len(times))
    return (level * np.sin(2 * np.pi * HERTZ[species] * times) * sounding + noise).astype(np.float32)


def tones_in_turn(pitches, seed=0, rate=16_000):
    """3 s of each pitch, or of each tuple of them together, in faint noise. 0 is quiet."""
    rng, times = np.random.default_rng(seed), np.arange(3 * rate) / rate
    waves = [np.sin(2 * np.pi * np.outer(hertz, times)).sum(axis=0) for hertz in pitches]
    sound = np.concatenate([rng.uniform(0.15, 0.22) * wave for wave in waves])
    return (sound + rng.normal(0, 1e-3, len(sound))).astype(np.float32)


def small_graph(nodes, input_rank, outputs, **constants):
    graph = helper.make_graph(
        [helper.make_node(kind, inputs, [output], **options) for kind, inputs, output, options in nodes],
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None] * input_rank)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in outputs],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    return helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()


def tone_model(path, name="tones", window_s=3.0, rate=16_000, species=tuple(HERTZ), locale="de"):
    size = rate // 50
    picks = np.zeros((size // 2, len(species)))
    picks[[HERTZ[one] // 50 for one in species], range(len(species))] = 4 / size * 160
    audio = small_graph(
        [
            ("ReduceMax", ["x"], "embedding", {"axes": [1], "keepdims": 0}),
            ("Gemm", ["embedding", "picks", "bias"], "unbounded", {}),
            ("Min", ["unbounded", "most"], "logits", {}),
        ],
        3,
        ["logits", "embedding"],
        picks=picks,
        bias=[-8.0] * len(species),
        most=6.0,
    )
    sides = np.array([-1.0 if one == CARDINAL else 1.0 for one in species])
    ranges = small_graph(
        [("Gemm", ["x", "slopes", "bias"], "odds", {}), ("Sigmoid", ["odds"], "probabilities", {})],
        2,
        ["probabilities"],
        slopes=np.outer([0, 1, 0], sides),
        bias=30 * sides,
    )
    frontend = Frontend(kind="stft", sample_rate=rate, fft_size=size, hop=size, bins=size // 2)
    card = Card(
        name=name,
        species=tuple(species),
        window_s=window_s,
        audio=(AudioMember(graph="audio", frontend=frontend, window_s=window_s, embedding="embedding"),),
        place=(PlaceMember(graph="range", output="probabilities"),),
        locales=(locale,),
    )
    names = "\n".join({BLACKBIRD: "Amsel", GREAT_TIT: "Kohlmeise"}.get(one, "") for one in species)
    write_model(path, card, {"audio": audio, "range": ranges, f"names/{locale}": names.encode()})
    return path
