"""From a recipe to its network, and back from a model file to the network that it was made from."""

from collections.abc import Callable
from functools import partial

import msgspec
import onnx
import torch

from birdid.errors import UsageError
from birdid.models.card import Encoding, Geometry, Member
from birdid.models.encoding import encode, raw_values
from birdid.models.model import Model
from birdid.training.nets import koh, schlueter
from birdid.training.nets.audio_net import AudioNet, MelCompression
from birdid.training.recipe import Recipe, recipe_from

GEOMETRIES = {"plain": schlueter.PLAIN_GEOMETRY, "residual": schlueter.RESIDUAL_GEOMETRY}


def _mel(recipe: Recipe, exponent_logit: float = 0, level: bool = False) -> MelCompression:
    return MelCompression(
        recipe.frontend, recipe.bands, recipe.lowest_hz, recipe.highest_hz, exponent_logit, level
    )


def _schlueter(trunk: Callable[[int], torch.nn.Module], recipe: Recipe, classes: int) -> AudioNet:
    return AudioNet(_mel(recipe), trunk(classes + recipe.attention_heads), recipe.attention_heads)


def _timm(recipe: Recipe, classes: int) -> AudioNet:
    from birdid.training.nets.pretrained import PretrainedTrunk

    outputs = classes + recipe.attention_heads
    trunk = PretrainedTrunk(
        recipe.trunk,
        recipe.bands,
        outputs,
        recipe.depths,
        recipe.drop_path,
        recipe.dropout,
        recipe.pretrained,
    )
    # It starts from the exponent at which the paper's networks ended.
    return AudioNet(_mel(recipe, -1.4, level=True), trunk, recipe.attention_heads)


AUDIO_NETWORKS: dict[str, Callable[[Recipe, int], torch.nn.Module]] = {
    "plain": partial(_schlueter, schlueter.plain_trunk),
    "residual": partial(_schlueter, schlueter.residual_trunk),
    "timm": _timm,
    "koh-resnet18": lambda recipe, classes: koh.narrow_resnet((2, 2, 2, 2), classes),
    "koh-resnet34": lambda recipe, classes: koh.narrow_resnet((3, 4, 6, 3), classes),
    "koh-inception": lambda recipe, classes: koh.narrow_inception(classes),
}


def metadata_network(recipe: Recipe, encoding: Encoding, classes: int) -> schlueter.MetadataNet:
    inputs = encode(raw_values([]), encoding).shape[1]
    return schlueter.MetadataNet(inputs, classes, recipe.hidden, recipe.dropout)


def geometry(recipe: Recipe) -> Geometry | None:
    shape = GEOMETRIES.get(recipe.network)
    return shape and msgspec.structs.replace(shape, attention_heads=recipe.attention_heads)


def trained_recipe(model: Model, member: Member) -> Recipe:
    try:
        return recipe_from(model.card.training[member.graph]["recipe"])
    except (KeyError, msgspec.ValidationError):
        raise UsageError(
            f"{model.path} was not written by `birdid train`, so training cannot start from it"
        ) from None


def reopen(model: Model, member: Member) -> torch.nn.Module:
    """Export keeps the names of the weights, so a graph's constants are its network's state."""
    recipe, classes = trained_recipe(model, member), len(model.card.species)
    if encoding := getattr(member, "encoding", None):
        network: torch.nn.Module = metadata_network(recipe, encoding, classes)
    else:
        network = AUDIO_NETWORKS[recipe.network](msgspec.structs.replace(recipe, pretrained=False), classes)
    constants = onnx.load_model_from_string(model.part(member.graph)).graph.initializer
    stored = {
        tensor.name.removeprefix("network."): onnx.numpy_helper.to_array(tensor) for tensor in constants
    }
    state = network.state_dict()
    network.load_state_dict(
        {
            name: state[name] if name.endswith("num_batches_tracked") else torch.tensor(stored[name])
            for name in state
        }
    )
    return network
