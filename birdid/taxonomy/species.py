"""One class that a model or a label can name."""

from typing import Literal

import msgspec


class Species(msgspec.Struct, frozen=True, array_like=True):
    scientific_name: str
    common_name: str = ""
    code: str = ""
    """The eBird code, where there is one."""
    kind: Literal["wildlife", "human", "noise"] = "wildlife"
    """Only wildlife counts as a species. `human` classes drive the privacy screen."""

    @property
    def name(self) -> str:
        """What people call it."""
        return self.common_name or self.scientific_name


HUMAN_SPEECH = Species("Human vocal", "Human vocal", kind="human")
