"""The columns that manifests, timed labels and species lists share: names, call types and verdicts."""

import re
from collections.abc import Iterable

from birdid.tables import values
from birdid.tables.reading import Row, RowError, Table
from birdid.taxonomy.groups import in_doubt, is_unidentified
from birdid.taxonomy.names import (
    call_type_of,
    identify,
    identify_call,
    identify_fields,
    is_word_as_code,
    meanings,
)
from birdid.taxonomy.species import Species

FILE_HEADINGS = ["filepath", "file", "filename", "audio_path", "audio_file", "audio", "recording"]
SPECIES_COLUMNS = {
    "scientific_name": ["sci_name", "latin_name", "scientific", "latin", "binomial"],
    "common_name": ["english_name", "VernacularNames", "vernacular_name", "common", "english"],
    "ebird_code": ["species_code", "code", "alpha_code", "class_code", "banding_code"],
    "species": ["species_name", "label", "primary_label", "class", "class_name", "annotation", "taxon"],
}
VERDICT_COLUMNS = {
    "verdict": [
        *(
            "valid",
            "is_valid",
            "validated",
            "validation",
            "correct",
            "is_correct",
            "verified",
            "verification",
        ),
        *("confirmed", "true_positive", "TP", "eval", "review", "outcome"),
    ],
    "other_species": ["correct_species", "corrected_species", "true_species", "actual_species"],
}


def row_species(row: Row) -> Species | None:
    """What a row's name columns say, or None if they are empty."""
    scientific, common, code, label = ("" if _is_blank(row[name]) else row[name] for name in SPECIES_COLUMNS)
    if row["genus"] and label.partition(".")[0].islower() and " " not in label:
        scientific, label, common = scientific or f"{row['genus']} {label}", "", common.split(",")[0]
    if label and not scientific:
        named = identify(label)
        if meanings(named) or is_unidentified(named) or not (common or code):
            return named
    if not (scientific or common or code):
        return None
    species = identify_fields(scientific, common, code)
    is_understood = meanings(species) or is_unidentified(species) or call_type_of(species)[1]
    if species.kind == "wildlife" and not is_understood:
        # A slip in one column, or a name that we lack, is made good by another.
        return next((one for one in map(identify, (common, label)) if meanings(one)), species)
    return species


def _is_blank(cell: str) -> bool:
    """As R and spreadsheets fill empty cells."""
    return cell in ("NA", "N/A", "#N/A", "NaN", "-")


def notes_on_codes(where: object, names: Iterable[str]) -> list[str]:
    """For each name that is read as a banding code, though it may be a word typed in capitals."""
    words = sorted(filter(is_word_as_code, {name.strip() for cell in set(names) for name in cell.split(";")}))
    return [f"{where}: {word} is read as the banding code of {identify(word).name}" for word in words]


def table_notes(table: Table) -> list[str]:
    columns = [name for name in ("species", "common_name", "scientific_name", "background") if name in table]
    return notes_on_codes(table.path, (row[column] for row in table.rows for column in columns))


def row_call_type(row: Row) -> str:
    """From a column of its own, or from a label such as `Parus major_song`."""
    if not values.is_missing(row["call_type"]):
        return row["call_type"].lower()
    return identify_call(row["species"])[1] if row["species"] else ""


def listed_species(text: str) -> list[Species]:
    """Names parted by semicolons or commas, or Kaggle's Python lists."""
    if text.startswith("["):
        names = [quoted[1] for quoted in re.findall(r"""(['"])(.+?)\1(?=[,\]])""", text)]
    else:
        names = text.split(";" if ";" in text or "_" in text else ",")
    return [identify(name) for name in names if not values.is_missing(name)]


def blank_verdict(table: Table) -> str:
    """What a row without a verdict is: `right` among a person's own labels, where only mistakes are marked.

    In a table of things to check it is unchecked, which is the empty verdict.
    """
    if "verdict" not in table:
        return "right"
    is_for_checking = "confidence" in table or "other_species" in table
    given = {row["verdict"] for row in table.rows}
    return "" if is_for_checking or any(map(_says_right, given)) else "right"


def _says_right(cell: str) -> bool:
    try:
        return values.parse_verdict(cell) == "right"
    except ValueError:
        return False


def row_verdict(row: Row, blank: str) -> tuple[str, Species | None]:
    """The verdict, and the species that was heard in place of the row's. Raises RowError."""
    cell = "" if _is_blank(row["verdict"]) else row["verdict"]
    other = None if values.is_missing(row["other_species"]) else identify(row["other_species"])
    if name := next(filter(is_word_as_code, (cell, row["other_species"])), ""):
        raise RowError(f"{row.where}: {name} may be a word or a banding code; write the bird's full name")
    try:
        verdict = values.parse_verdict(cell) if cell else "other" if other else blank
    except ValueError as error:
        verdict, other = "other", identify(cell)  # People also write the right name in place of a verdict.
        if other.kind == "wildlife" and not meanings(other):
            raise RowError(f"{row.where}, {row.table.heading('verdict')}: {error}") from None
    return ("other", other) if other and verdict in ("wrong", "other") else (verdict, None)


def judged_species(species: Species, verdict: str, other: Species | None) -> Species:
    """What a row labels once its verdict is applied. A rejected call is sound without a species."""
    if verdict == "right" or (species.kind == "noise" and not other):
        return species
    if verdict in ("wrong", "other"):
        return other or identify("noise")
    return in_doubt(species)
