"""The shape of every spectrogram network: a frontend, a trunk, and pooling over time."""

import torch
import torchaudio
from torch import Tensor, nn

from birdid.models.card import Frontend

NORM_EPSILON = 1e-4


class MelCompression(nn.Module):
    """Schlüter 2018, section 2.2: (batch, frame, bin) magnitudes to (batch, 1, frame, band).

    With `level`, each excerpt is divided by its mean, so that the recorder's gain does not matter.
    """

    filterbank: Tensor

    def __init__(
        self,
        frontend: Frontend,
        bands: int,
        lowest_hz: float,
        highest_hz: float,
        exponent_logit: float = 0.0,
        level: bool = False,
    ) -> None:
        super().__init__()
        triangles = torchaudio.functional.melscale_fbanks(
            frontend.fft_size // 2 + 1, lowest_hz, highest_hz, bands, frontend.sample_rate, mel_scale="htk"
        )[: frontend.bins]
        self.register_buffer("filterbank", triangles / triangles.sum(0).clamp(min=1e-9))
        self.exponent_logit = nn.Parameter(torch.full((1,), float(exponent_logit)))
        self.band_norm = nn.BatchNorm1d(bands, eps=NORM_EPSILON, affine=False)
        self.level = level

    def forward(self, magnitudes: Tensor) -> Tensor:
        with torch.autocast(magnitudes.device.type, enabled=False):
            mel = magnitudes @ self.filterbank
            if self.level:
                # The same power as below, in a form that runs several times faster but is undefined at 0.
                compressed = torch.exp(torch.log(mel + 1e-9) * torch.sigmoid(self.exponent_logit))
                compressed = compressed / compressed.mean((1, 2), keepdim=True)
            else:
                compressed = mel ** torch.sigmoid(self.exponent_logit)
            return self.band_norm(compressed.transpose(1, 2).contiguous()).transpose(1, 2).unsqueeze(1)


def log_mean_exp(local: Tensor) -> Tensor:
    """Over the last axis. Its length is counted in the graph, so that an exported one takes any."""
    return torch.logsumexp(local, dim=-1) - torch.ones_like(local[..., :1, :]).sum(-1).log()


def attention(local: Tensor, heads: int) -> Tensor:
    """The last `heads` channels say how much each step counts."""
    weights = local[:, -heads:].softmax(dim=-1).mean(dim=1, keepdim=True)
    return (local[:, :-heads] * weights).sum(dim=-1)


class AudioNet(nn.Module):
    def __init__(self, frontend: nn.Module, trunk: nn.Module, attention_heads: int = 0) -> None:
        super().__init__()
        self.frontend, self.trunk, self.attention_heads = frontend, trunk, attention_heads

    def local(self, magnitudes: Tensor) -> Tensor:
        """(batch, frame, bin) to (batch, class + head, step)."""
        return self.trunk(self.frontend(magnitudes)).squeeze(3).float()

    def pool(self, local: Tensor) -> Tensor:
        return attention(local, self.attention_heads) if self.attention_heads else log_mean_exp(local)

    def forward(self, magnitudes: Tensor) -> Tensor:
        return self.pool(self.local(magnitudes))
