"""The card of a model that has just been trained."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import torch

from birdid.models.card import AudioMember, Calibration, Card, PlaceMember
from birdid.models.logits import log_odds
from birdid.models.model import Model
from birdid.training.calibration import choose_threshold, fit_calibration
from birdid.training.losses import log_probabilities
from birdid.training.networks import geometry
from birdid.training.onnx_export import EMBEDDING_OUTPUT, output_names
from birdid.training.recipe import Recipe
from birdid.training.sampling.excerpts import HELD_OUT_NOISES
from birdid.training.sampling.training_set import TrainingSet
from birdid.training.tasks import Subnetwork
from birdid.training.validation import Validation

_UNEXPECTED_UNDER = 0.1
"""Of an even share of the place network's probability."""


def _place_member(subnetwork: Subnetwork, weight: float) -> PlaceMember:
    return PlaceMember(
        graph="place", encoding=subnetwork.encoding, weight=weight, threshold=_UNEXPECTED_UNDER
    )


def _audio_member(recipe: Recipe) -> AudioMember:
    return AudioMember(
        graph="audio",
        output=output_names(recipe)[0],
        gives="probabilities" if recipe.uses_images else "logits",
        frontend=recipe.frontend,
        window_s=recipe.input_s,
        embedding=EMBEDDING_OUTPUT,
        batch_size=2,
        geometry=geometry(recipe),
    )


def _calibrated(card: Card, recipe: Recipe, result: Validation) -> Card:
    logits = result.window_logits
    if recipe.uses_images:
        shares = [log_probabilities(torch.from_numpy(part), recipe).exp().numpy() for part in logits]
        logits = [log_odds(part[:, : len(card.species)]) for part in shares]
    is_softmax = recipe.loss == "softmax" and not recipe.uses_images
    calibration = fit_calibration(logits, result.targets, Calibration(competition=float(is_softmax)))
    threshold = choose_threshold(logits, result.targets, calibration, HELD_OUT_NOISES)
    return msgspec.structs.replace(card, calibration=calibration, min_confidence=threshold)


def new_card(
    name: str,
    data: TrainingSet,
    recipe: Recipe,
    subnetworks: Mapping[str, Subnetwork],
    accounts: dict[str, Any],
    result: Validation,
    sources: Sequence[Model],
) -> Card:
    audio, place = subnetworks.get("audio"), subnetworks.get("place")
    used = [data.recordings[row] for row in (*data.train, *data.train_none)]
    licences = sorted({recording.license for recording in used} - {""})
    terms = [f"That of its recordings: {', '.join(licences)}"] if licences else []
    terms += [f"That of {one.card.name}: {one.card.license}" for one in sources if one.card.license]
    card = Card(
        name=name,
        description=f"Trained on {len(used)} recordings",
        license=". ".join(terms),
        credits=tuple(sorted({recording.recordist for recording in used} - {""})),
        species=data.species,
        window_s=(audio.recipe if audio else recipe).window_s,
        audio=(_audio_member(audio.recipe),) if audio else (),
        place=(_place_member(place, recipe.place_weight if audio else 1),) if place else (),
        training=accounts,
    )
    return _calibrated(card, audio.recipe, result) if audio else card
