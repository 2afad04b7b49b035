"""What is known of a recording without a table: from BirdCLEF's XML or JSON beside it, or its own header."""

import datetime
import json
import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from birdid.audio.metadata.neighbours import NameReader
from birdid.audio.metadata.read import read_header
from birdid.audio.metadata.record import is_plausible
from birdid.datasets.manifest import COLUMNS, read_row, row_metadata
from birdid.datasets.recording import Dataset, Recording
from birdid.tables.reading import Row, RowError, empty_table
from birdid.tables.source import Grid
from birdid.tables.time_and_place import Metadata

_SOURCE_OF_CLIP = re.compile(r"(?<![A-Za-z])XC\d+")


def _sidecar(path: Path) -> Row:
    try:
        if path.suffix.lower() == ".json":
            fields = json.loads(path.read_bytes())
        else:
            fields = {entry.tag: entry.text for entry in ElementTree.fromstring(path.read_bytes())}
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise RowError(f"{path}: cannot be read ({error})") from None
    if not isinstance(fields, dict) or "MediaId" not in fields:
        raise RowError(f"{path}: not a BirdCLEF sidecar, as it has no MediaId")
    cells = ["" if value is None else str(value).strip() for value in fields.values()]
    return Row(empty_table(Grid(path, []), list(fields), COLUMNS), 1, cells)


def read_sidecars(folder: Path) -> Dataset:
    """The XML files in `folder` or in its `xml` folder. The audio may be beside them, in `wav`, or absent."""
    paths = sorted(path for pattern in ("[!.]*.xml", "xml/[!.]*.xml") for path in folder.glob(pattern))
    recordings, problems = [], list[str]()
    for path in paths:
        try:
            recordings.append(read_row(_sidecar(path), problems, foreign=True))
        except RowError as error:
            problems.append(f"{error}; left out")
    return Dataset(recordings, problems, len(paths) - len(recordings))


def _from_metadata(audio: Path, names: NameReader) -> Recording:
    header = read_header(audio)
    name = names.read(audio, header).stated
    today = datetime.date.today()
    start = next((s.start for s in (header, name) if s.start and is_plausible(s.start, today)), None)
    position = name if header.latitude is None else header
    # A clock on UTC does not say what the local time was.
    time = start.time() if start and (start.tzinfo is None or start.utcoffset()) else None
    metadata = Metadata(
        start and start.date(), time, position.latitude, position.longitude, position.elevation
    )
    source = _SOURCE_OF_CLIP.search(audio.stem)
    group = source[0] if source else header.recorder_id or name.recorder_id
    return Recording(audio, None, metadata=metadata, split="", group=group)


def describe(audio: Path, names: NameReader) -> Recording:
    """All but the species. The group is the site, recordist, recorder or Xeno-canto number, where known."""
    for path in filter(Path.is_file, (audio.with_suffix(".json"), audio.with_suffix(".xml"))):
        with suppress(RowError):  # Many other programs leave such files.
            row = _sidecar(path)
            metadata, group = row_metadata(row, [], foreign=True), row["site"] or row["recordist"]
            return Recording(audio, None, metadata=metadata, split="", group=group, id=row["id"])
    return _from_metadata(audio, names)
