"""Frontend, trunk and pooling over time: the shape of every spectrogram network."""

import torch
from torch import Tensor, nn


def log_mean_exp(local: Tensor) -> Tensor:
    return torch.logsumexp(local, dim=-1) - torch.ones_like(local[:1, :1]).sum(-1).log()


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
