"""BirdNET+ 3.0 and its range model. Both come as ONNX, and are installed as they are."""

import csv
import hashlib
import io
from pathlib import Path

import numpy as np

from birdid.errors import BirdidError
from birdid.models.card import AudioMember, Card, Frontend, PlaceMember
from birdid.models.file import names_parts, published_identity
from birdid.models.makers_files import Converted, File, Published, Source, on_zenodo
from birdid.models.probe import answers, check_probabilities, class_output, noise
from birdid.taxonomy.model_labels import is_voice
from birdid.taxonomy.species import Species

_RECORD = 24362980
_AUDIO, _RANGE = "BirdNET+_V3.0_Global_12K_", "BirdNET+_Geomodel_V3.0.5_Global_14K"
_FETCHED = f"{_AUDIO}FP16.onnx"
# Of release 3.0.1. The first release used the same file names.
_CHECKSUMS = {
    f"{_AUDIO}FP32.onnx": "1486452fd754cbddca267f1ef6f15bd244178f117fd1461a4fbc0b14a8dca223",
    _FETCHED: "ae9c42ae50e39f4d70fb1e5a90549456f8357a183450b60afb88d3f1061f8928",
    f"{_AUDIO}FP16_pruned.onnx": "feadeccc84feb021aeb9c51ec5288f6f5bd7065fe3773e2d48a69ea8a26b412a",
}
_LABELS_CHECKSUM = "88d976477fac81127ac8ac4c215c37749d0a6537944112ea606d321317cb7640"

_SAMPLE_RATE, _WINDOW_S, _EMBEDDING_SIZE = 32_000, 3, 1280
_COLUMNS = ("birdnet_id", "scientific_name")
_NOT_ANIMALS = {"Anthropogenic", "Geophony", "Music"}
_CREDIT = "Lasseck, Eibl, Klinck and Kahl (2026). BirdNET+ V3.0 model files. doi:10.5281/zenodo.24362980"

Row = dict[str, str]


def convert(source: Source) -> Converted:
    file, labels = source.need(*_CHECKSUMS), _labels(source.need(f"{_AUDIO}Labels.csv"))
    parts, notes, origin = {"audio": file.read()}, [], Path(file.path)
    released = hashlib.sha256(parts["audio"]).hexdigest() in _CHECKSUMS.values()
    if not released:
        notes.append(f"{origin} does not have the checksum of release 3.0.1, so its scores may differ.")
    # The names and the order of the outputs have varied between exports; their widths have not.
    outputs = answers(parts["audio"], origin, noise(2, _SAMPLE_RATE * _WINDOW_S))
    scores = class_output(outputs, len(labels), origin)
    check_probabilities(outputs[scores], origin)
    audio = AudioMember(
        graph="audio",
        output=scores,
        frontend=Frontend(sample_rate=_SAMPLE_RATE),
        window_s=_WINDOW_S,
        gives="probabilities",
        embedding=next((name for name, rows in outputs.items() if rows.shape[1] == _EMBEDDING_SIZE), None),
    )
    place = []
    if range_file := source.first(f"{_RANGE}_FP16.onnx", f"{_RANGE}_FP32.onnx"):
        parts["range"] = range_file.read()
        range_labels = _labels(source.need(f"{_RANGE}_Labels.csv"))
        place.append(_range_member(parts["range"], Path(range_file.path), range_labels, labels))
    else:
        notes.append(f"{source.path} holds no {_RANGE}.zip: place and date will not be used.")
    translations = _translations(labels)
    card = Card(
        name=PUBLISHED.name,
        version="3.0.1" if released else "3.0, unverified",
        description=PUBLISHED.description,
        license=PUBLISHED.license,
        credits=(_CREDIT,),
        species=tuple(map(_species, labels)),
        window_s=_WINDOW_S,
        audio=(audio,),
        place=tuple(place),
        locales=tuple(translations),
    )
    return Converted(card, parts | names_parts(translations), notes, published_identity(parts["audio"]))


def _labels(file: File) -> list[Row]:
    reader = csv.DictReader(io.StringIO(file.text(), newline=""), restval="")
    if lacking := [column for column in _COLUMNS if column not in (reader.fieldnames or ())]:
        raise BirdidError(f"{file.path}: this is not the makers' file, which has a column {lacking[0]}")
    return list(reader)


def _species(row: Row) -> Species:
    scientific, common = row["scientific_name"], row.get("common_name") or row["scientific_name"]
    animal = row.get("taxon_group") not in _NOT_ANIMALS
    if scientific.lower() == "homo sapiens" or (not animal and is_voice(f"{scientific} {common}")):
        return Species(scientific, common, kind="human")
    return Species(scientific, common, row.get("ebird_code", ""), "wildlife" if animal else "noise")


def _range_member(content: bytes, origin: Path, range_labels: list[Row], labels: list[Row]) -> PlaceMember:
    outputs = answers(content, origin, np.array([[52, 4, 1], [-33, 151, 48]]))
    output = class_output(outputs, len(range_labels), origin)
    check_probabilities(outputs[output], origin)
    positions = {row["birdnet_id"]: position for position, row in enumerate(labels) if row["birdnet_id"]}
    classes = tuple(positions.get(row["birdnet_id"], -1) for row in range_labels)
    return PlaceMember(graph="range", output=output, classes=classes)


def _translations(labels: list[Row]) -> dict[str, list[str]]:
    return {
        heading.removeprefix("common_name_"): [" ".join(row[heading].split()) for row in labels]
        for heading in labels[0]
        if heading.startswith("common_name_")
    }


PUBLISHED = Published(
    name="birdnet-3.0",
    description="BirdNET+ 3.0: 11,725 classes worldwide",
    license="Apache-2.0, with the makers' acceptable-use policy",
    commercial=True,
    species=11_700,
    megabytes=293,
    downloads=(
        on_zenodo(_RECORD, _FETCHED, f"sha256:{_CHECKSUMS[_FETCHED]}", 173_871_766),
        on_zenodo(_RECORD, f"{_AUDIO}Labels.csv", f"sha256:{_LABELS_CHECKSUM}", 8_007_144),
        on_zenodo(_RECORD, f"{_RANGE}.zip", "md5:d30b7f51ad301889ab193a384c72f1a1"),
    ),
    convert=convert,
)
