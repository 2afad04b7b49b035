"""BirdNET 2.4, from the makers' archive or BirdNET-Analyzer's folder."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from birdid.errors import BirdidError
from birdid.models.birdnet.flatbuffer import LiteGraph, UnknownGraph, read_tflite
from birdid.models.birdnet.v24_network import CLASSES, convert_audio
from birdid.models.birdnet.v24_range import convert_range
from birdid.models.birdnet.v24_spectrograms import SAMPLES
from birdid.models.card import AudioMember, Card, Frontend, PlaceMember
from birdid.models.file import names_parts, published_identity
from birdid.models.makers_files import Converted, File, Published, Source, on_zenodo
from birdid.models.probe import answers, class_output, noise
from birdid.taxonomy.names import identify_fields
from birdid.taxonomy.species import Species

_ANALYZER = "BirdNET_GLOBAL_6K_V2.4_"
_AUDIO = (
    "audio-model.tflite",
    f"{_ANALYZER}Model_FP32.tflite",
    "audio-model-fp16.tflite",
    f"{_ANALYZER}Model_FP16.tflite",
)
_RANGE = ("meta-model.tflite", f"{_ANALYZER}MData_Model_V2_FP16.tflite")
_LABELS = ("en_us.txt", f"{_ANALYZER}Labels.txt")
_TRANSLATION = rf"(?:labels/|{re.escape(_ANALYZER)}Labels_)([a-z]{{2}}(?:[-_][a-z]{{2}})?)\.txt"
_CREDIT = (
    "BirdNET 2.4, by the K. Lisa Yang Center for Conservation Bioacoustics (Cornell Lab of Ornithology) and"
    " Chemnitz University of Technology. Kahl, Wood, Eibl and Klinck (2021), Ecological Informatics 61."
)


def convert(source: Source) -> Converted:
    audio_file, labels = source.need(*_AUDIO), _labels(source.need(*_LABELS))
    parts = {"audio": _graph(audio_file, convert_audio, noise(1, SAMPLES))}
    notes = []
    if range_file := source.first(*_RANGE):
        parts["range"] = _graph(range_file, convert_range, np.array([[0, 0, 1]]))
    else:
        notes.append(f"{source.path} holds no {' or '.join(_RANGE)}: place and date will not be used.")
    translations = _translations(source, notes)
    audio = AudioMember(
        graph="audio",
        frontend=Frontend(sample_rate=48_000),
        window_s=3.0,
        embedding="embedding",
        batch_size=16,
    )
    card = Card(
        name=PUBLISHED.name,
        version="2.4 FP16" if "fp16" in audio_file.path.name.lower() else "2.4",
        description=PUBLISHED.description,
        license=PUBLISHED.license,
        credits=(_CREDIT,),
        species=tuple(_species(*label) for label in labels),
        window_s=3.0,
        audio=(audio,),
        place=(PlaceMember(graph="range", output="probabilities"),) if range_file else (),
        locales=tuple(translations),
    )
    return Converted(card, parts | names_parts(translations), notes, published_identity(audio_file.read()))


def _graph(file: File, translate: Callable[[LiteGraph], bytes], trial: np.ndarray) -> bytes:
    try:
        content = translate(read_tflite(file.read()))
    except UnknownGraph as error:
        raise BirdidError(f"{file.path}: cannot be converted, as {error}") from error
    class_output(answers(content, Path(file.path), trial), CLASSES, Path(file.path))
    return content


def _labels(file: File) -> list[tuple[str, str]]:
    """By position: a name may occur twice."""
    lines = [line.partition("_") for line in file.text().strip().splitlines()]
    if len(lines) != CLASSES:
        raise BirdidError(f"{file.path}: has {len(lines)} labels instead of {CLASSES}")
    return [(scientific.strip(), common.strip()) for scientific, _, common in lines]


def _species(scientific_name: str, common_name: str) -> Species:
    known = identify_fields(scientific_name, common_name)
    return Species(scientific_name, common_name, known.code, known.kind)


def _translations(source: Source, notes: list[str]) -> dict[str, list[str]]:
    translations = {}
    for file in source.all(_TRANSLATION):
        locale = re.findall(_TRANSLATION, str(file.path), re.IGNORECASE)[-1]
        try:
            translations[locale] = [common for _, common in _labels(file)]
        except BirdidError as error:
            notes.append(f"{error}; this language is left out.")
    translations.pop("en_us", None)
    if "en_uk" in translations:
        translations["en_GB"] = translations["en_uk"]
    return dict(sorted(translations.items()))


PUBLISHED = Published(
    name="birdnet-2.4",
    description="BirdNET 2.4: 6,522 classes worldwide",
    license="CC BY-NC-SA 4.0: non-commercial use only; credit the makers, and share changed models alike",
    commercial=False,
    species=6_500,
    megabytes=77,
    downloads=(
        on_zenodo(15050749, "BirdNET_v2.4_tflite.zip", "md5:c13f7fd28a5f7a3b092cd993087f93f7", 76_822_925),
    ),
    convert=convert,
    tested=True,
)
