"""Google's Perch 2, which comes as ONNX and without a range model."""

import hashlib
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from birdid.errors import BirdidError
from birdid.models.builder import Builder
from birdid.models.card import AudioMember, Calibration, Card, Frontend
from birdid.models.file import published_identity
from birdid.models.makers_files import Converted, Download, Published, Source
from birdid.models.probe import answers, class_output, noise
from birdid.taxonomy.model_labels import species_of_labels

_GRAPH, _LABELS = "perch_v2_no_dft.onnx", "labels.csv"
_GRAPH_SHA256 = "4dcf71c18a147198545944bb5149697e89e3ad2e16637fa8f0edf6d13035a017"
_SAMPLE_RATE, _WINDOW_S = 32_000, 5
_SAMPLES = _SAMPLE_RATE * _WINDOW_S
_PEAK = 0.25
_OUTPUTS = ("label", "embedding")
_CREDIT = "van Merriënboer et al. (2025). Perch 2.0: The Bittern Lesson for Bioacoustics. arXiv:2508.04665"


def convert(source: Source) -> Converted:
    file = source.need(_GRAPH, "perch_v2.onnx")
    labels = source.need(_LABELS).text().strip().splitlines()[1:]
    content, origin, notes = file.read(), Path(file.path), []
    released = hashlib.sha256(content).hexdigest() == _GRAPH_SHA256
    if not released:
        notes.append(f"{origin} does not have the checksum of {_GRAPH}, so its scores may differ.")
    identity, content = published_identity(content), _with_levelling(content, origin)
    audio = AudioMember(
        graph="audio",
        output=class_output(answers(content, origin, noise(1, _SAMPLES)), len(labels), origin),
        frontend=Frontend(sample_rate=_SAMPLE_RATE),
        window_s=_WINDOW_S,
        embedding="embedding",
        batch_size=2,
    )
    card = Card(
        name=PUBLISHED.name,
        version="2" if released else "2, unverified",
        description=PUBLISHED.description,
        license=PUBLISHED.license,
        credits=(_CREDIT,),
        species=tuple(species_of_labels(labels)),
        window_s=_WINDOW_S,
        audio=(audio,),
        calibration=Calibration(competition=1.0),  # It was trained with a softmax.
    )
    return Converted(card, {"audio": content}, notes, identity)


def _with_levelling(content: bytes, origin: Path) -> bytes:
    """Google's code takes out each window's mean and scales its peak, before the graph. Here it is inside."""
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError as error:
        raise BirdidError(f"{origin}: not a complete ONNX model; fetch it again") from error
    outputs = [output for output in proto.graph.output if output.name in _OUTPUTS]
    if len(proto.graph.input) != 1 or len(outputs) != len(_OUTPUTS):
        raise BirdidError(f"{origin}: not Perch 2, which has one input, and outputs {' and '.join(_OUTPUTS)}")
    # Pooling, since the reductions take their axes in one way before opset 18 and in another since.
    graph = Builder("birdid")
    rows = graph("Reshape", "birdid/samples", [-1, 1, _SAMPLES])
    centred = graph("Sub", rows, graph("GlobalAveragePool", rows))
    peak = graph("Max", graph("GlobalMaxPool", graph("Abs", centred)), 1e-12)
    levelled = graph("Mul", centred, graph("Div", _PEAK, peak))
    graph("Reshape", levelled, [-1, _SAMPLES], named=proto.graph.input[0].name)
    graph.prepend_to(proto.graph, proto.graph.input[0].name, {"birdid/samples": ["windows", _SAMPLES]})
    del proto.graph.output[:]
    proto.graph.output.extend(outputs)
    return proto.SerializeToString()


def _on_hugging_face(repository: str, commit: str, path: str) -> tuple[str]:
    return (f"https://huggingface.co/{repository}/resolve/{commit}/{path}",)


PUBLISHED = Published(
    name="perch-2",
    description="Perch 2: 14,795 classes worldwide, with frogs, insects and mammals",
    license="Apache-2.0",
    commercial=True,
    species=14_600,
    megabytes=414,
    downloads=(
        Download(
            _GRAPH,
            _on_hugging_face("justinchuby/Perch-onnx", "da88bf8c37c0b3068fc706fe509f633b9fbd28c1", _GRAPH),
            f"sha256:{_GRAPH_SHA256}",
            413_350_933,
        ),
        Download(
            _LABELS,
            _on_hugging_face(
                "cgeorgiaw/Perch", "c3c3c816976a6c1bb75140b8fbaef7397a6f708f", f"assets/{_LABELS}"
            ),
            "sha256:e4d5c0397d8fb08bf90c6b13a34810af53504faad927e472fcc567793c9de057",
            312_716,
        ),
    ),
    convert=convert,
)
