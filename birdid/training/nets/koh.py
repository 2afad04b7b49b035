"""The networks of Koh et al. 2019, from torchvision's parts: (batch, 128 bands, 256 frames) to logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models import inception, resnet


class KohClassifier(nn.Module):
    """`mean` and `deviation` are those of the training images, or 0 and 1 to leave images as they are."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(1))
        self.register_buffer("deviation", torch.ones(1))
        self.layers = layers
        for layer in layers.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.normal_(layer.weight, 0, 0.02)
            elif isinstance(layer, nn.BatchNorm2d):
                nn.init.normal_(layer.weight, 1, 0.02)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers((images.unsqueeze(1) - self.mean) / self.deviation).float()


def narrow_resnet(depths: Sequence[int], classes: int) -> KohClassifier:
    layers = [
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
    ]
    for width, depth in zip((16, 32, 64, 128), depths, strict=True):
        if width == 16:
            layers.append(resnet.BasicBlock(width, width))
        else:
            shortcut = nn.Sequential(resnet.conv1x1(width // 2, width, 2), nn.BatchNorm2d(width))
            layers.append(resnet.BasicBlock(width // 2, width, 2, shortcut))
        layers += [resnet.BasicBlock(width, width) for _ in range(depth - 1)]
    head = [nn.BatchNorm2d(128), nn.AvgPool2d(7, stride=1), nn.Flatten(), nn.Linear(2560, classes)]
    return KohClassifier(nn.Sequential(*layers, *head))


def narrow_inception(classes: int) -> KohClassifier:
    """Inception-v3 with one input channel, a first stride of 1 and a stem of half the width."""
    network = inception.Inception3(classes, aux_logits=False, init_weights=False)
    network.Conv2d_1a_3x3 = inception.BasicConv2d(1, 16, kernel_size=3)
    network.Conv2d_2a_3x3 = inception.BasicConv2d(16, 16, kernel_size=3)
    network.Conv2d_2b_3x3 = inception.BasicConv2d(16, 32, kernel_size=3, padding=1)
    network.Conv2d_3b_1x1 = inception.BasicConv2d(32, 40, kernel_size=1)
    network.Conv2d_4a_3x3 = inception.BasicConv2d(40, 96, kernel_size=3)
    network.Mixed_5b = inception.InceptionA(96, pool_features=32)
    nn.init.trunc_normal_(network.fc.weight, std=0.1, a=-0.2, b=0.2)
    return KohClassifier(network)
