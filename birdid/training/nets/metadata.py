"""The network on date, time and place (Schlüter 2018, section 3.2), alone or joined to an audio network."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from birdid.training.nets.schlueter import initialise_orthogonally


class MetadataNet(nn.Module):
    def __init__(self, inputs: int, classes: int, hidden: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        widths = [inputs, *hidden]
        layers = [
            layer
            for width, next_width in itertools.pairwise(widths)
            for layer in (nn.Linear(width, next_width), nn.LeakyReLU(0.01))
        ]
        self.layers = nn.Sequential(*layers, nn.Dropout(dropout), nn.Linear(widths[-1], classes))
        initialise_orthogonally(self.layers)

    def forward(self, encoded: Tensor) -> Tensor:
        # bfloat16 would round a position to several kilometres.
        with torch.autocast(encoded.device.type, enabled=False):
            return self.layers(encoded)


class JointNet(nn.Module):
    def __init__(self, audio: nn.Module, metadata: nn.Module, metadata_weight: float) -> None:
        super().__init__()
        self.audio, self.metadata, self.metadata_weight = audio, metadata, metadata_weight

    def forward(self, magnitudes: Tensor, encoded: Tensor) -> Tensor:
        return self.audio(magnitudes) + self.metadata_weight * self.metadata(encoded)
