"""The networks of Schlüter 2018: two trunks for audio, one on metadata, and their sum.

A trunk goes from (batch, 1, frame, 80 bands) to (batch, output, step, 1).
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from birdid.models.card import Geometry
from birdid.training.nets.audio_net import NORM_EPSILON

PLAIN_GEOMETRY = Geometry(receptive_field=103, stride=9, padding=0)
RESIDUAL_GEOMETRY = Geometry(receptive_field=119, stride=9, padding=16)


def _initialise_orthogonally(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.orthogonal_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _convolution(inputs: int, outputs: int, kernel: tuple[int, int]) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, bias=False),
        nn.BatchNorm2d(outputs, eps=NORM_EPSILON),
        nn.LeakyReLU(0.01, inplace=True),
    ]


def _activation(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels, eps=NORM_EPSILON), nn.ReLU(inplace=True)]


class _ResidualUnit(nn.Module):
    def __init__(self, inputs: int, outputs: int, pre_activate: bool = True) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *(_activation(inputs) if pre_activate else []),
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            *_activation(outputs),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.shortcut(features) + self.residual(features)


def _trunk(front: list[nn.Module], bands_left: int, outputs: int) -> nn.Sequential:
    trunk = nn.Sequential(
        *front,
        *_convolution(128, 128, (3, bands_left - 4)),
        nn.MaxPool2d((3, 5)),
        nn.Dropout(0.5),
        *_convolution(128, 1024, (9, 1)),
        nn.Dropout(0.5),
        *_convolution(1024, 1024, (1, 1)),
        nn.Dropout(0.5),
        nn.Conv2d(1024, outputs, 1),
    )
    _initialise_orthogonally(trunk)
    return trunk


def plain_trunk(outputs: int) -> nn.Sequential:
    front = [
        *_convolution(1, 64, (3, 3)),
        *_convolution(64, 64, (3, 3)),
        nn.MaxPool2d(3),
        *_convolution(64, 128, (3, 3)),
        *_convolution(128, 128, (3, 3)),
    ]
    return _trunk(front, 21, outputs)


def residual_trunk(outputs: int) -> nn.Sequential:
    front = [
        _ResidualUnit(1, 64, pre_activate=False),
        _ResidualUnit(64, 64),
        nn.MaxPool2d(3),
        _ResidualUnit(64, 128),
        _ResidualUnit(128, 128),
        *_activation(128),
    ]
    return _trunk(front, 26, outputs)


class MetadataNet(nn.Module):
    """On date, time and place (section 3.2)."""

    def __init__(self, inputs: int, classes: int, hidden: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        widths = [inputs, *hidden]
        layers = [
            layer
            for width, next_width in itertools.pairwise(widths)
            for layer in (nn.Linear(width, next_width), nn.LeakyReLU(0.01))
        ]
        self.layers = nn.Sequential(*layers, nn.Dropout(dropout), nn.Linear(widths[-1], classes))
        _initialise_orthogonally(self.layers)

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
