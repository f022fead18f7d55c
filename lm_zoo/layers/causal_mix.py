"""A learned, per-channel mix of the few positions before each token."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.layers.cache import Cache, Prompts
from lm_zoo.layers.precision import product_dtype


class CausalMix(nn.Module):
    """y[t] = x[t] + Σ taps[k] ⊙ x[t − 1 − k], over the tokens of the same row."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.limit = reach + 1
        self.taps = nn.Parameter(torch.randn(reach, width) * 0.3 / torch.arange(1, reach + 1)[:, None])

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        """x: (tokens, width), packed; positions: (tokens,)"""
        reach, dtype = len(self.taps), product_dtype(x.device)
        padded = F.pad(x.to(dtype), (0, 0, reach, 0))
        same_row = (positions > torch.arange(reach, device=x.device)[:, None]).to(dtype)
        return x + sum(
            padded[reach - 1 - k : -1 - k] * same_row[k, :, None] * tap for k, tap in enumerate(self.taps.to(dtype))
        )

    def remember(self, x: Tensor, prompts: Prompts) -> None:
        prompts.kept[self] = [prompts.latest(x, self.limit)]

    def step(self, x: Tensor, cache: Cache) -> Tensor:
        """x: (batch, 1, width), the next token of every row."""
        taps = cache.now(self, lambda: F.pad(self.taps, (0, 0, 1, 0), value=1)[cache.ages(self.limit)])
        return (cache.append(self, x, limit=self.limit)[0] * taps).sum(1, keepdim=True)
