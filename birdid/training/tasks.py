"""Putting together what a recipe trains: its network, its examples and any models that it starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from msgspec.structs import replace

from birdid.errors import UsageError
from birdid.models.card import AudioMember, Encoding, PlaceMember
from birdid.models.model import Model
from birdid.training.audio_examples import AudioExamples
from birdid.training.examples import Examples, Labels
from birdid.training.image_examples import ImageExamples
from birdid.training.nets.koh import ImageNet
from birdid.training.nets.metadata import JointNet
from birdid.training.networks import AUDIO_NETWORKS, metadata_network, reopen, trained_recipe
from birdid.training.place_examples import PlaceExamples, fit_encoding
from birdid.training.recipe import Recipe

_SPECTROGRAM_KEYS = ("sample_rate", "fft_size", "hop", "bands", "lowest_hz", "highest_hz", "window_s")


class Piece(NamedTuple):
    """One graph of the model to be. A task's pieces are in the order of a batch's inputs."""

    network: torch.nn.Module
    recipe: Recipe
    encoding: Encoding | None = None


class Task(NamedTuple):
    network: torch.nn.Module
    examples: Examples
    pieces: list[Piece]
    teacher: torch.nn.Module | None = None


def check_sources(recipe: Recipe, sources: Sequence[Model]) -> None:
    if recipe.network == "joint" and not (
        len(sources) in (1, 2) and any(m.card.audio for m in sources) and any(m.card.place for m in sources)
    ):
        raise UsageError("a joint model starts from two others: --from audio.onnx --from place.onnx")
    if recipe.born_again and len(sources) != 1:
        raise UsageError("Born-Again training needs one teacher: --from teacher.onnx")
    if sources and recipe.network != "joint" and not recipe.born_again:
        raise UsageError(
            "--from is for the joint and Born-Again recipes. To add species to a model, use --base."
        )
    if len({model.card.species for model in sources}) > 1:
        raise UsageError("the models given with --from must have been trained on the same species")


def _teacher(model: Model, recipe: Recipe, encoding: Encoding | None) -> torch.nn.Module:
    """It gets the very inputs of its student, so it must have been trained on their kind."""
    members: list[AudioMember | PlaceMember] = [
        m for m in model.card.place if encoding and m.encoding == encoding
    ]
    members += [m for m in model.card.audio if not encoding and m.frontend == recipe.frontend]
    if not members:
        raise UsageError(
            f"{model.path} cannot teach this recipe: it takes another spectrogram or other metadata"
        )
    return reopen(model, members[0])


def _joint(labels: Labels, recipe: Recipe, sources: Sequence[Model]) -> Task:
    hearer = next(model for model in sources if model.card.audio)
    placer = next(model for model in sorted(sources, key=lambda m: m is hearer) if model.card.place)
    audio, place = hearer.card.audio[0], placer.card.place[0]
    audio_recipe, place_recipe = trained_recipe(hearer, audio), trained_recipe(placer, place)
    if audio_recipe.uses_images or not place.encoding:
        raise UsageError("a joint model needs a spectrogram network and a metadata network")
    pieces = [
        Piece(reopen(hearer, audio), audio_recipe),
        Piece(reopen(placer, place), place_recipe, place.encoding),
    ]
    recipe = replace(recipe, **{key: getattr(audio_recipe, key) for key in _SPECTROGRAM_KEYS})
    examples = AudioExamples(labels, recipe, PlaceExamples(labels, recipe, place.encoding))
    return Task(JointNet(pieces[0].network, pieces[1].network, recipe.place_weight), examples, pieces)


def make_task(labels: Labels, recipe: Recipe, sources: Sequence[Model] = ()) -> Task:
    if recipe.network == "joint":
        return _joint(labels, recipe, sources)
    classes, encoding = len(labels.species), None
    examples: Examples
    if recipe.network == "metadata":
        encoding = fit_encoding(labels, recipe)
        network: torch.nn.Module = metadata_network(recipe, encoding, classes)
        examples = PlaceExamples(labels, recipe, encoding)
    elif isinstance(network := AUDIO_NETWORKS[recipe.network](recipe, classes), ImageNet):
        examples = images = ImageExamples(labels, recipe)
        if recipe.normalise:
            network.mean[0], network.deviation[0] = images.statistics()
    else:
        examples = AudioExamples(labels, recipe)
    teacher = _teacher(sources[0], recipe, encoding) if recipe.born_again else None
    return Task(network, examples, [Piece(network, recipe, encoding)], teacher)
