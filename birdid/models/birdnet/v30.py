"""BirdNET+ 3.0 and its range model. Both come as ONNX, and are installed as they are."""

import hashlib
import re
from pathlib import Path

import numpy as np

from birdid.errors import BirdidError
from birdid.models.card import AudioMember, Card, Frontend, PlaceMember
from birdid.models.file import names_parts
from birdid.models.probe import answers, check_probabilities, class_output, noise
from birdid.models.source import Converted, Download, File, Source
from birdid.tables.reader import Row, Table, read_table
from birdid.taxonomy.species import Species

NAME = "birdnet-3.0"
DESCRIPTION = "BirdNET+ 3.0: 11,725 classes worldwide"
LICENSE = "Apache-2.0, with the makers' acceptable-use policy; for the range model, see the makers' record"
ADDRESS = "https://zenodo.org/records/24362980/files/"

_AUDIO, _RANGE = "BirdNET+_V3.0_Global_12K_", "BirdNET+_Geomodel_V3.0.5_Global_14K"
# Of release 3.0.1. The first release used the same file names.
_CHECKSUMS = {
    f"{_AUDIO}FP32.onnx": "1486452fd754cbddca267f1ef6f15bd244178f117fd1461a4fbc0b14a8dca223",
    f"{_AUDIO}FP16.onnx": "ae9c42ae50e39f4d70fb1e5a90549456f8357a183450b60afb88d3f1061f8928",
    f"{_AUDIO}FP16_pruned.onnx": "feadeccc84feb021aeb9c51ec5288f6f5bd7065fe3773e2d48a69ea8a26b412a",
}
_LABELS_CHECKSUM = "88d976477fac81127ac8ac4c215c37749d0a6537944112ea606d321317cb7640"
DOWNLOADS = (
    Download(f"{_AUDIO}FP16.onnx", 173_871_766, _CHECKSUMS[f"{_AUDIO}FP16.onnx"]),
    Download(f"{_AUDIO}Labels.csv", 8_007_144, _LABELS_CHECKSUM),
    Download(f"{_RANGE}.zip"),
)

_SAMPLE_RATE, _WINDOW_S, _EMBEDDING_SIZE = 32_000, 3, 1280
_COLUMNS = ("birdnet_id", "scientific_name", "common_name", "taxon_group", "ebird_code")
_NOT_ANIMALS = {"Anthropogenic", "Geophony", "Music"}
_HUMAN = re.compile(r"human|speech|voice|talk|whisper|laugh", re.IGNORECASE)
_CREDIT = "Lasseck, Eibl, Klinck and Kahl (2026). BirdNET+ V3.0 model files. doi:10.5281/zenodo.24362980"


def convert(source: Source) -> Converted:
    file, labels = source.need(*_CHECKSUMS), _labels(source.need(f"{_AUDIO}Labels.csv"))
    parts, notes, origin = {"audio": file.read()}, [], Path(file.path)
    released = hashlib.sha256(parts["audio"]).hexdigest() in _CHECKSUMS.values()
    if not released:
        notes.append(f"{origin} does not have the checksum of release 3.0.1, so its scores may differ.")
    # The names and the order of the outputs have varied between exports; their widths have not.
    outputs = answers(parts["audio"], origin, noise(2, _SAMPLE_RATE * _WINDOW_S))
    scores = class_output(outputs, len(labels.rows), origin)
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
        name=NAME,
        version="3.0.1" if released else "3.0, unverified",
        description=DESCRIPTION,
        license=LICENSE,
        credits=(_CREDIT,),
        species=tuple(map(_species, labels.rows)),
        window_s=_WINDOW_S,
        audio=(audio,),
        place=tuple(place),
        locales=tuple(translations),
    )
    return Converted(card, parts | names_parts(translations), notes)


def _labels(file: File) -> Table:
    table = read_table(Path(file.path), dict.fromkeys(_COLUMNS, ()), _COLUMNS[:2], file.text())
    if table.problems:
        raise BirdidError(table.problems[0])
    return table


def _species(row: Row) -> Species:
    scientific, common = row["scientific_name"], row["common_name"] or row["scientific_name"]
    animal = row["taxon_group"] not in _NOT_ANIMALS
    if scientific.lower() == "homo sapiens" or (not animal and _HUMAN.search(f"{scientific} {common}")):
        return Species(scientific, common, kind="human")
    return Species(scientific, common, row["ebird_code"], "wildlife" if animal else "noise")


def _range_member(content: bytes, origin: Path, range_labels: Table, labels: Table) -> PlaceMember:
    outputs = answers(content, origin, np.array([[52, 4, 1], [-33, 151, 48]]))
    output = class_output(outputs, len(range_labels.rows), origin)
    check_probabilities(outputs[output], origin)
    positions = {row["birdnet_id"]: position for position, row in enumerate(labels.rows) if row["birdnet_id"]}
    classes = tuple(positions.get(row["birdnet_id"], -1) for row in range_labels.rows)
    return PlaceMember(graph="range", output=output, classes=classes)


def _translations(labels: Table) -> dict[str, list[str]]:
    def name(row: Row, column: int) -> str:
        return " ".join(row.cells[column].split()) if column < len(row.cells) else ""

    return {
        heading.removeprefix("common_name_"): [name(row, column) for row in labels.rows]
        for column, heading in enumerate(labels.headings)
        if heading.startswith("common_name_")
    }
