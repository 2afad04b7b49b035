"""From a torch network to an ONNX graph that is shown to give the same answers."""

import copy
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxscript import ir, optimizer

from birdid.errors import BirdidError
from birdid.inference.pooling import LOCAL_OUTPUT
from birdid.models.frontends import network_input
from birdid.models.graph import Graph
from birdid.training.losses import log_probabilities
from birdid.training.nets.audio_net import AudioNet
from birdid.training.networks import geometry
from birdid.training.recipe import Recipe

TOLERANCE = 2e-3
EMBEDDING_OUTPUT = "embedding"


class _Served(torch.nn.Module):
    """A network with the outputs that prediction reads, in the order of `output_names`."""

    def __init__(self, network: torch.nn.Module, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe

    def _scores(self, inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if isinstance(self.network, AudioNet) and geometry(self.recipe):
            local = self.network.local(inputs)
            return self.network.pool(local), local
        logits = self.network(inputs)
        if self.recipe.uses_images:  # their chunks are pooled by probability
            return (log_probabilities(logits, self.recipe).exp()[:, : logits.shape[1]],)
        return (logits,)

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if EMBEDDING_OUTPUT not in output_names(self.recipe):
            return self._scores(inputs)
        # The embedding is what the output layer takes: each feature's maximum over time.
        *_, output_layer = (
            layer for layer in self.network.modules() if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear)
        )
        taken: list[torch.Tensor] = []
        with output_layer.register_forward_pre_hook(lambda layer, arguments: taken.extend(arguments)):
            scores = self._scores(inputs)
        return *scores, taken[0] if taken[0].ndim == 2 else taken[0].amax(dim=(2, 3))


def output_names(recipe: Recipe) -> list[str]:
    if recipe.network == "metadata":
        return ["logits"]
    if recipe.uses_images:
        return ["probabilities", EMBEDDING_OUTPUT]
    return ["logits", LOCAL_OUTPUT, EMBEDDING_OUTPUT] if geometry(recipe) else ["logits", EMBEDDING_OUTPUT]


def _drop_zero_biases(model: ir.Model) -> None:
    """Torch gives a convolution without bias a computed one, which stops its fusion with batch norm."""
    for node in model.graph:
        bias = node.inputs[2] if node.op_type == "Conv" and len(node.inputs) == 3 else None
        if bias and (source := bias.producer()) and source.op_type == "Expand":
            node.replace_input_with(2, None)
    optimizer.remove_unused_nodes(model)


def _trace(served: _Served, inputs: torch.Tensor) -> onnx.ModelProto:
    free = {0: torch.export.Dim.DYNAMIC} | ({1: torch.export.Dim.DYNAMIC} if geometry(served.recipe) else {})
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Not optimised, so that the weights keep their names; ONNX Runtime optimises as it loads.
        program = torch.onnx.export(
            served,
            (inputs,),
            input_names=["input"],
            output_names=output_names(served.recipe),
            dynamic_shapes=(free,),
            opset_version=18,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    _drop_zero_biases(program.model)
    proto = program.model_proto
    # The exporter notes the source file of every node, which would give away the trainer's folders.
    graph = proto.graph
    for entry in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del entry.metadata_props[:]
    del graph.value_info[:]
    return proto


def export(network: torch.nn.Module, recipe: Recipe, inputs: np.ndarray) -> bytes:
    """`inputs` are at least two real examples."""
    if recipe.network == "timm":  # its graph takes one length: a window's, whatever the excerpts' was
        window = np.zeros((1, round(recipe.window_s * recipe.sample_rate)), np.float32)
        inputs = inputs.take(range(network_input(window, recipe.frontend).shape[1]), axis=1, mode="wrap")
    plain = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    served = _Served(plain, recipe).eval()
    graph = _trace(served, torch.from_numpy(inputs[:2])).SerializeToString()
    # Another batch size and length than were traced, to show that neither was baked in.
    probe = np.resize(inputs, (3, *inputs.shape[1:]))
    if geometry(recipe):
        probe = np.concatenate([probe, probe[:, :20]], axis=1)
    with torch.no_grad():
        expected = served(torch.from_numpy(probe))
    answers = Graph(graph, Path("the exported network"), "cpu").run(probe, *output_names(recipe))
    for ours, theirs in zip(answers, expected, strict=True):
        if not np.allclose(ours, theirs.numpy(), rtol=TOLERANCE, atol=TOLERANCE):
            gap = np.abs(ours - theirs.numpy()).max()
            raise BirdidError(
                f"the exported network differs from torch's by {gap:.2g}, so it was not written"
            )
    return graph
