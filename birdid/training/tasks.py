"""Putting together what a recipe trains: its network, its sampler and any models that it starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from birdid.errors import UsageError
from birdid.models.card import AudioMember, Encoding, PlaceMember
from birdid.models.model import Model
from birdid.training.nets.koh import KohClassifier
from birdid.training.nets.schlueter import JointNet
from birdid.training.networks import AUDIO_NETWORKS, metadata_network, reopen, trained_recipe
from birdid.training.recipe import Recipe
from birdid.training.sampling.audio_sampler import AudioSampler
from birdid.training.sampling.image_sampler import ImageSampler
from birdid.training.sampling.place_sampler import PlaceSampler, fit_encoding
from birdid.training.sampling.training_set import BatchSampler, TrainingSet

_SPECTROGRAM_KEYS = ("sample_rate", "fft_size", "hop", "bands", "lowest_hz", "highest_hz")
_NETWORK_KEYS = ("network", "attention_heads", "trunk", "depths", *_SPECTROGRAM_KEYS)


class Subnetwork(NamedTuple):
    """One graph of the model to be. A task's subnetworks are in the order of a batch's inputs."""

    network: torch.nn.Module
    recipe: Recipe
    encoding: Encoding | None = None


class TrainingTask(NamedTuple):
    network: torch.nn.Module
    sampler: BatchSampler
    subnetworks: list[Subnetwork]
    teacher: torch.nn.Module | None = None


def check_sources(recipe: Recipe, sources: Sequence[Model]) -> None:
    if recipe.start_share and (recipe.born_again or not sources):
        raise UsageError("start_share needs a model to train further: `start_from=earlier.onnx`")
    if recipe.network == "joint":
        if len(sources) > 2 or not (
            any(m.card.audio for m in sources) and any(m.card.place for m in sources)
        ):
            raise UsageError(
                "a joint model starts from two others: give `start_from=` an audio and a place model"
            )
    elif recipe.born_again:
        if len(sources) != 1:
            raise UsageError("Born-Again training needs one teacher: `start_from=teacher.onnx`")
    elif sources:
        if len(sources) > 1 or not sources[0].card.audio:
            raise UsageError("training can go on from one audio model: `start_from=earlier.onnx`")
        earlier = trained_recipe(sources[0], sources[0].card.audio[0])
        if differing := [key for key in _NETWORK_KEYS if getattr(earlier, key) != getattr(recipe, key)]:
            raise UsageError(f"{sources[0].path} and this recipe differ in: {', '.join(differing)}")
    if len({model.card.species for model in sources}) > 1:
        raise UsageError("the models given with `start_from=` must have been trained on the same species")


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


def _joint(data: TrainingSet, recipe: Recipe, sources: Sequence[Model]) -> TrainingTask:
    audio_model = next(model for model in sources if model.card.audio)
    place_model = next(model for model in sorted(sources, key=lambda m: m is audio_model) if model.card.place)
    audio, place = audio_model.card.audio[0], place_model.card.place[0]
    audio_recipe, place_recipe = trained_recipe(audio_model, audio), trained_recipe(place_model, place)
    if audio_recipe.uses_images or not place.encoding:
        raise UsageError("a joint model needs a spectrogram network and a metadata network")
    subnetworks = [
        Subnetwork(reopen(audio_model, audio), audio_recipe),
        Subnetwork(reopen(place_model, place), place_recipe, place.encoding),
    ]
    recipe = replace(recipe, **{key: getattr(audio_recipe, key) for key in (*_SPECTROGRAM_KEYS, "window_s")})
    sampler = AudioSampler(data, recipe, PlaceSampler(data, recipe, place.encoding))
    return TrainingTask(
        JointNet(subnetworks[0].network, subnetworks[1].network, recipe.place_weight), sampler, subnetworks
    )


def _audio_network(data: TrainingSet, recipe: Recipe, sources: Sequence[Model]) -> torch.nn.Module:
    """A new one or, given a source that is no teacher, one with that model's weights."""
    if not sources or recipe.born_again:
        return AUDIO_NETWORKS[recipe.network](recipe, len(data.species))
    earlier = sources[0]
    if len(np.unique(data.foreground[data.train])) < len(data.species):  # it would unlearn the others
        raise UsageError(
            f"training goes on from {earlier.card.name} only with recordings of all of its species. "
            "To add or improve some, use `base=`"
        )
    network = AUDIO_NETWORKS[recipe.network](replace(recipe, pretrained=False), len(data.species))
    network.load_state_dict(reopen(earlier, earlier.card.audio[0]).state_dict())
    return network


def make_task(data: TrainingSet, recipe: Recipe, sources: Sequence[Model] = ()) -> TrainingTask:
    if recipe.network == "joint":
        return _joint(data, recipe, sources)
    encoding = None
    sampler: BatchSampler
    if recipe.network == "metadata":
        encoding = fit_encoding(data, recipe)
        network: torch.nn.Module = metadata_network(recipe, encoding, len(data.species))
        sampler = PlaceSampler(data, recipe, encoding)
    elif isinstance(network := _audio_network(data, recipe, sources), KohClassifier):
        sampler = images = ImageSampler(data, recipe)
        if recipe.normalise:
            network.mean[0], network.deviation[0] = images.statistics()
    else:
        sampler = AudioSampler(data, recipe)
    teacher = _teacher(sources[0], recipe, encoding) if recipe.born_again else None
    return TrainingTask(network, sampler, [Subnetwork(network, recipe, encoding)], teacher)
