"""An opened model file."""

import copy
import hashlib
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from birdid.errors import UsageError
from birdid.models import file, logits
from birdid.models.graph import Device, Graph
from birdid.models.prior import Prior, prior
from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.species import Species


class Model:
    """Safe to share between threads. Opening one reads data only: it runs no code from the file."""

    def __init__(self, path: Path, device: Device = "auto") -> None:
        self.path = Path(path)
        self._device = device
        self._first = Graph(self.path, self.path, device)
        self.device = self._first.device
        self._properties = self._first.properties()
        self.card = file.read_card(self.path, self._properties)
        self._graphs = {file.first_graph(self.card): self._first}
        self._opening = threading.Lock()

    def __repr__(self) -> str:
        return f"Model({self.card.name!r}, {len(self.card.species)} classes)"

    @cached_property
    def checksum(self) -> str:
        with self.path.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    @cached_property
    def identity(self) -> str:
        """Stays the same for as long as the scores do, however the graphs are laid out."""
        return self._properties.get(file.IDENTITY) or self.checksum

    def has_identity(self, identity: str, name: str, version: str | None = None) -> bool:
        """Whether this model made what was stored under that identity, name and, if known, version.

        An older install of published weights went by its file's checksum, which a new conversion cannot
        know. There, name and version tell.
        """
        if self.identity.startswith(file.PUBLISHED_PREFIX) and not identity.startswith(file.PUBLISHED_PREFIX):
            return name == self.card.name and version in (None, self.card.version)
        return identity == self.identity

    def with_card(self, **changes: Any) -> "Model":
        """The same open graphs under a changed card."""
        for member in (*self.card.audio, *self.card.place):
            self.graph(member.graph)  # Only the file's own card can find them.
        changed = copy.copy(self)
        changed.card = msgspec.structs.replace(self.card, **changes)
        return changed

    def part(self, name: str) -> bytes:
        return file.read_part(self.path, self.card, self._properties, name)

    def parts(self) -> dict[str, bytes]:
        """All that `write_model` needs to write this model again."""
        return {name: self.part(name) for name in file.part_names(self.card, self._properties)}

    def graph(self, name: str) -> Graph:
        with self._opening:
            if name not in self._graphs:
                self._graphs[name] = Graph(self.part(name), self.path, self._device)
            return self._graphs[name]

    def common_names(self, locale: str) -> list[str]:
        """As `file.names_parts` took them, for one of the card's `locales`."""
        return self.part(file.NAMES + locale).decode().split("\n")

    def species(self, locale: str | None = None) -> tuple[Species, ...]:
        """The card's species, with the common names of `locale` (`de`, `pt-BR`) where the model has them."""
        if locale is None:
            return self.card.species
        wanted = locale.lower().replace("-", "_")
        language = wanted.partition("_")[0]
        offered = {name.lower().replace("-", "_"): name for name in self.card.locales}
        dialects = [name for key, name in offered.items() if key.partition("_")[0] == language]
        if language == "en" and wanted not in offered:
            return self.card.species
        if not dialects:
            known = ", ".join(self.card.locales) or "en"
            raise UsageError(f"the model {self.card.name} has no names in '{locale}'. It has: {known}")
        names = self.common_names(offered.get(wanted, dialects[0]))
        return tuple(
            msgspec.structs.replace(species, common_name=name) if name else species
            for species, name in zip(self.card.species, names, strict=False)
        )

    def confidence(self, window_logits: np.ndarray) -> np.ndarray:
        return logits.confidence(window_logits, self.card.calibration)

    def prior(self, places: Sequence[Metadata]) -> Prior:
        return prior(self.card, self.graph, places)
