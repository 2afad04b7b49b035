"""Species and sites as they are typed, for the commands that filter a survey."""

from pathlib import Path
from typing import TYPE_CHECKING

from birdid.cli.console import warn
from birdid.errors import UsageError

if TYPE_CHECKING:
    from birdid.evidence.rule import Evidence
    from birdid.store.reader import Results
    from birdid.taxonomy.species import Species


def typed_species(evidence: "Evidence", given: list[str]) -> "list[Species]":
    from birdid.datasets.species_list import read_species_list
    from birdid.taxonomy.names import NameIndex

    index, found = NameIndex(evidence.species), []
    for text in given:
        if Path(text).is_file():
            listed, problems = read_species_list(Path(text), index)
            warn(problems)
            found += listed
        elif positions := index.find_all(text):
            warn(filter(None, [index.caveat(text)]))
            found += positions
        else:
            raise UsageError(f"--species: {index.explain(text)}")
    return [evidence.species[position] for position in found]


def typed_sites(results: "Results", given: list[str]) -> list[str]:
    known = list(dict.fromkeys(file.site_or_folder for file in results.files))
    found = []
    for text in given:
        alike = [site for site in known if site.casefold() == text.strip().casefold()]
        if not alike:
            offered = ", ".join(known[:50])
            raise UsageError(f"--site: there is no site '{text}'. The results have {offered}")
        found += [text] if text in known else alike
    return found
