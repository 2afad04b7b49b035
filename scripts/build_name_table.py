"""Builds taxonomy.tsv and groups.tsv: python scripts/build_name_table.py ../shared/data/taxonomy

A line of taxonomy.tsv joins a species of eBird 2021 to a species of eBird 2025 that shares birds with it. The
lines are in taxonomic order, so that relatives stand together.
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "birdid" / "taxonomy"
HEADER = """\
# birdid name table 1. Built by scripts/build_name_table.py; do not edit.
# Names and codes: eBird/Clements taxonomy, 2021 and 2025, Cornell Lab of Ornithology.
# Banding codes: The Institute for Bird Populations (P. Pyle and D. DeSante), 2021.
# Columns: scientific name, common name and code in 2025; the same in 2021 ("=": unchanged); other names
# of the 2025 species; other names of the 2021 species.
"""
GROUPS_HEADER = """\
# Built by scripts/build_name_table.py; do not edit. eBird/Clements taxonomy 2025, Cornell Lab of Ornithology.
# genera: an order or a family; its genera.
# group: the English name or the code of a slash or a "sp."; its scientific name.
# subspecies: a subspecies written as a species, as other lists may rank it; its species.
"""
NAMES = ("SCI_NAME", "PRIMARY_COM_NAME", "SPECIES_CODE")

Taxa = dict[str, dict[str, str]]


def read(path: Path, key: str) -> Taxa:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}


def species_by(taxa: Taxa, column: str) -> dict[str, str]:
    return {row[column]: code for code, row in taxa.items() if row["CATEGORY"] == "species"}


def species_of(taxa: Taxa, code: str) -> str:
    """The species that a code names or belongs to, or nothing."""
    if code not in taxa or taxa[code]["CATEGORY"] in ("hybrid", "slash", "spuh", "intergrade"):
        return ""
    return code if taxa[code]["CATEGORY"] == "species" else taxa[code]["REPORT_AS"]


def halves(slash: str) -> list[str]:
    """`Astur gentilis/atricapillus` as two scientific names."""
    names, genus = [], ""
    for part in slash.split("/"):
        genus = part.split()[0] if part[0].isupper() else genus
        names.append(f"{genus} {part.split()[-1]}")
    return names


def overlaps(new: Taxa, old: Taxa) -> set[tuple[str, str]]:
    """Pairs of new and old species codes. A subspecies keeps its code, which shows where it went."""
    new_names, old_names = species_by(new, "SCI_NAME"), species_by(old, "SCI_NAME")
    pairs = {(species_of(new, code), species_of(old, code)) for code in new.keys() & old.keys()}
    pairs |= {(new_names[name], old_names[name]) for name in new_names.keys() & old_names.keys()}
    for code in new.keys() & old.keys():
        categories = new[code]["CATEGORY"], old[code]["CATEGORY"]
        if categories == ("slash", "species"):
            pairs |= {(new_names.get(name, ""), code) for name in halves(new[code]["SCI_NAME"])}
        if categories == ("species", "slash"):
            pairs |= {(code, old_names.get(name, "")) for name in halves(old[code]["SCI_NAME"])}
    pairs = {pair for pair in pairs if all(pair)}
    new_common, old_common = species_by(new, "PRIMARY_COM_NAME"), species_by(old, "PRIMARY_COM_NAME")
    pairs |= {(new_common[name], old_common[name]) for name in new_common.keys() & old_common.keys()}
    pairs |= {(code, "") for code in set(new_names.values()) - {pair[0] for pair in pairs}}
    return pairs | {("", code) for code in set(old_names.values()) - {pair[1] for pair in pairs}}


def other_names(new: Taxa, old: Taxa, banding: Taxa) -> dict[tuple[str, str], list[str]]:
    """By edition and species code: the codes of its subspecies, its banding codes and their names."""
    names = defaultdict(list)
    for edition, taxa in (("new", new), ("old", old)):
        for code in taxa:
            if species_of(taxa, code) not in ("", code) and (edition == "new" or code not in new):
                names[edition, species_of(taxa, code)].append(code)
    scientific, common = species_by(old, "SCI_NAME"), species_by(old, "PRIMARY_COM_NAME")
    for row in banding.values():
        words = row["SCINAME"].split()
        if "x" in words or "/" in row["SCINAME"] or "sp" in row["SCINAME"].replace(".", " ").split():
            continue
        if code := scientific.get(" ".join(words[:2])) or common.get(row["COMMONNAME"]):
            names["old", code] += [row["SPEC"], row["SPEC6"]]
            names["old", code] += [row["COMMONNAME"]] * (row["COMMONNAME"] not in common)
    return names


def taxonomy_table(new: Taxa, old: Taxa, banding: Taxa) -> str:
    others = other_names(new, old, banding)
    lines = []
    for new_code, old_code in overlaps(new, old):
        now = [new[new_code][column] if new_code else "" for column in NAMES]
        then = [old[old_code][column] if old_code else "" for column in NAMES]
        then = ["=" if name == current else name for name, current in zip(then, now, strict=True)]
        aliases = ["|".join(others.get(key, [])) for key in (("new", new_code), ("old", old_code))]
        order = float(new[new_code]["TAXON_ORDER"]) if new_code else float("inf")
        lines.append((order, "\t".join(now + then + aliases).rstrip("\t") + "\n"))
    return HEADER + "".join(line for _, line in sorted(lines))


def groups_table(new: Taxa, banding: Taxa) -> str:
    genera, species_of_binomial, lines = defaultdict(set), defaultdict(set), []
    for code, row in new.items():
        genus, *epithets = row["SCI_NAME"].split()
        if row["CATEGORY"] == "species":
            genera[row["ORDER"]].add(genus)
            genera[row["FAMILY"].split()[0]].add(genus)
        elif row["CATEGORY"] in ("slash", "spuh"):
            # The taxonomy does not say which birds a subfamily holds, but its English name does.
            group = row["PRIMARY_COM_NAME"] if genus.endswith("inae") else row["SCI_NAME"]
            lines += [f"group\t{name}\t{group}" for name in (row["PRIMARY_COM_NAME"], code) if name != group]
        elif row["CATEGORY"] == "issf":
            for epithet in set(re.findall(r"\b[a-z]{3,}", " ".join(epithets[1:]))) - {epithets[0]}:
                species_of_binomial[f"{genus} {epithet}"].add(f"{genus} {epithets[0]}")
    lines += [
        f"group\t{code}\t{row['COMMONNAME']}"
        for code, row in banding.items()
        if row["COMMONNAME"].startswith("Unidentified")
    ]
    lines += [f"genera\t{name}\t{'|'.join(sorted(members))}" for name, members in genera.items()]
    lines += [
        f"subspecies\t{binomial}\t{min(species)}"
        for binomial, species in sorted(species_of_binomial.items())
        if len(species) == 1
    ]
    return GROUPS_HEADER + "\n".join(lines) + "\n"


def main(source: Path) -> None:
    new = read(source / "eBird_taxonomy_v2025-4.csv", "SPECIES_CODE")
    old = read(source / "eBird_Taxonomy_v2021.csv", "SPECIES_CODE")
    banding = read(source / "IBP-AOS-LIST21.csv", "SPEC")
    tables = {"taxonomy.tsv": taxonomy_table(new, old, banding), "groups.tsv": groups_table(new, banding)}
    for name, text in tables.items():
        (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
