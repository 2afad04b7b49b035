"""The networks of several models on one list of species, and the model file that some of them make."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from birdid.errors import UsageError
from birdid.models.card import AudioMember, Card, PlaceMember
from birdid.models.file import names_parts
from birdid.models.model import Model
from birdid.taxonomy.names import NameIndex
from birdid.taxonomy.species import Species

MOST_BYTES = 1_400_000_000
"""An ONNX file holds 2 GB, and all graphs but the first grow by a third in it."""


class Candidate(NamedTuple):
    model: int
    member: AudioMember | PlaceMember
    """With its classes on the common list. The weights of a model's audio members sum to 1."""
    alone: Model
    """A model of this member only, at weight 1."""

    @property
    def is_audio(self) -> bool:
        return isinstance(self.member, AudioMember)


class Members:
    """Audio members come first. The species are those of all models that have audio, or else of all."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = models
        with_audio = [model for model in models if model.card.audio]
        self.window_s = max(model.card.window_s for model in with_audio or models)
        self.species: list[Species] = []
        columns = {model: self._columns(model, may_add=True) for model in with_audio or models}
        self._places = [columns.get(model) or self._columns(model, may_add=False) for model in models]
        audio = [(at, member) for at, model in enumerate(models) for member in model.card.audio]
        place = [(at, member) for at, model in enumerate(models) for member in model.card.place]
        self.candidates = [self._candidate(*one) for one in audio] + [self._candidate(*one) for one in place]
        self.audio = len(audio)

    def _columns(self, model: Model, may_add: bool) -> list[int]:
        """Where each of the model's species is on the common list, or -1."""
        index, columns, taken = NameIndex(self.species), [], set()
        for species in model.card.species:
            found = index.find(species) if index.species else None
            if found is None or found in taken:
                found = len(self.species) if may_add else -1
                if may_add:
                    self.species.append(species)
            columns.append(found)
            taken.add(found)
        if max(columns) < 0:
            raise UsageError(f"{model.path} knows none of the species of the audio models")
        return columns

    def _candidate(self, at: int, member: AudioMember | PlaceMember) -> Candidate:
        model, places = self.models[at], self._places[at]
        own = range(len(places)) if member.classes is None else member.classes
        classes = tuple(places[index] if index >= 0 else -1 for index in own)
        is_audio = isinstance(member, AudioMember)
        total = sum(one.weight for one in model.card.audio) if is_audio else 1
        unit = msgspec.structs.replace(
            member, classes=None if classes == tuple(range(len(self.species))) else classes, weight=1.0
        )
        alone = model.with_card(
            species=tuple(self.species),
            window_s=self.window_s,
            audio=(unit,) if is_audio else (),
            place=() if is_audio else (unit,),
        )
        return Candidate(at, msgspec.structs.replace(unit, weight=member.weight / total), alone)

    def audio_models(self) -> list[Model]:
        return [one.alone for one in self.candidates[: self.audio]]

    def knows(self) -> np.ndarray:
        """(candidate, species)"""
        every = np.arange(len(self.species))
        return np.array([np.isin(every, one.member.classes or every) for one in self.candidates])

    def weights_of(self, by_model: Sequence[float] | np.ndarray) -> np.ndarray:
        """Each candidate's weight, if each model keeps the balance between its own members."""
        return np.array([by_model[one.model] * one.member.weight for one in self.candidates])

    def _names(self, used: Sequence[int]) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for at in used:
            for locale in self.models[at].card.locales:
                listed = names.setdefault(locale, [""] * len(self.species))
                own = self.models[at].common_names(locale)
                for column, name in zip(self._places[at], own, strict=False):
                    if column >= 0:
                        listed[column] = listed[column] or name
        return names

    def assemble(self, name: str, weights: np.ndarray) -> tuple[Card, dict[str, bytes]]:
        """An audio model's own place network stays at weight 0: it still says what is unexpected."""
        scored = {
            one.model for one, weight in zip(self.candidates, weights, strict=True) if weight and one.is_audio
        }
        members, parts, used = [], {}, dict[int, Card]()
        for one, weight in zip(self.candidates, weights.tolist(), strict=True):
            if weight or (not one.is_audio and one.model in scored):
                graph = f"{one.model}/{one.member.graph}"
                members.append(msgspec.structs.replace(one.member, graph=graph, weight=weight))
                parts[graph] = self.models[one.model].part(one.member.graph)
                used[one.model] = self.models[one.model].card
        if sum(map(len, parts.values())) > MOST_BYTES:
            raise UsageError(
                f"an ensemble holds at most {MOST_BYTES / 1e9} GB of networks: give fewer models"
            )
        names = self._names(list(used))
        card = Card(
            name=name,
            description=f"An ensemble of {', '.join(card.name for card in used.values())}",
            license="; ".join(dict.fromkeys(card.license for card in used.values() if card.license)),
            credits=tuple(dict.fromkeys(credit for card in used.values() for credit in card.credits)),
            species=tuple(self.species),
            window_s=self.window_s,
            audio=tuple(member for member in members if isinstance(member, AudioMember)),
            place=tuple(member for member in members if isinstance(member, PlaceMember)),
            locales=tuple(names),
        )
        return card, parts | names_parts(names)
