"""An image network from timm as a trunk: (batch, 1, frame, band) to (batch, output, step, 1)."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from birdid.errors import BirdidError, UsageError

_HIDDEN = 512


def _backbone(name: str, depths: Sequence[int], drop_path: float, pretrained: bool) -> nn.Module:
    if not timm.is_model(name):
        raise UsageError(f"timm has no network '{name}'")
    options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
    if name.startswith("tf_"):
        options["pad_type"] = ""  # TensorFlow's padding depends on the input size, which exports badly
    try:
        network = timm.create_model(name, pretrained, num_classes=0, global_pool="", **options)
    except (OSError, RuntimeError) as error:
        raise BirdidError(
            f"the pretrained weights of {name} could not be fetched from huggingface.co ({error}). "
            "Go online for one run, or train without them: set pretrained = false in the recipe"
        ) from error
    if not depths:
        return network
    if not isinstance(network, timm.models.EfficientNet | timm.models.MobileNetV3):
        raise UsageError(f"`depths` suits EfficientNets and MobileNets only: set it to [] for {name}")
    stages = [stage[:depth] for stage, depth in zip(network.blocks, depths, strict=False)]  # type: ignore[index]
    return nn.Sequential(network.conv_stem, network.bn1, *stages)


class PretrainedTrunk(nn.Module):
    """`depths` keeps only so many blocks of each stage, and drops the stages after them."""

    def __init__(
        self,
        name: str,
        bands: int,
        outputs: int,
        depths: Sequence[int] = (),
        drop_path: float = 0.0,
        dropout: float = 0.0,
        pretrained: bool = True,
    ) -> None:
        super().__init__()
        self.backbone = _backbone(name, depths, drop_path, pretrained)
        with torch.no_grad():
            _, channels, rows, _ = self.backbone.eval()(torch.zeros(1, 3, bands, 64)).shape
        # The head spans all frequencies: unlike place in a photograph, pitch tells species apart.
        output = nn.Conv2d(_HIDDEN, outputs, 1)
        nn.init.constant_(output.bias, -4)  # type: ignore[arg-type]
        self.head = nn.Sequential(
            nn.Conv2d(channels, _HIDDEN, (rows, 1), bias=False),
            nn.BatchNorm2d(_HIDDEN),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
            output,
        )

    def forward(self, spectrogram: Tensor) -> Tensor:
        # As an image with time across, which runs faster. One colour has steady sounds taken out.
        image = spectrogram.transpose(2, 3)
        changes = image - image.mean(dim=3, keepdim=True)
        return self.head(self.backbone(torch.cat([image, changes, image], dim=1))).transpose(2, 3)
