"""Attention over [memory ; segment], with Dai's relative positions or with rotary ones."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.layers.attention import as_bias, attend, merge_heads, split_heads, split_qkv
from lm_zoo.layers.cache import Cache
from lm_zoo.layers.positions import angles, rotate, rotations
from lm_zoo.layers.precision import product_dtype
from lm_zoo.workloads.gated_xl.config import GatedXLConfig


class Geometry(NamedTuple):
    """What all layers share about S queries that are the last of K keys."""

    bias: Tensor  # (batch, 1, S, K), or (S, K) for all rows; minus infinity where a key is not visible
    distance: Tensor  # (S, K), from query back to key; meaningless where not visible
    code: Tensor  # rotary: (K, head size / 2) by key; relative: (window + 1, width) by distance

    @classmethod
    def of(cls, config: GatedXLConfig, queries: int, keys: int, window: int, reach: Tensor) -> "Geometry":
        """reach: (batch, S), how far back each query may look; at most `window`."""
        places = torch.arange(keys, device=reach.device)
        distance = places[-queries:, None] - places
        visible = ((distance >= 0) & (distance <= reach[..., None]))[:, None]
        if config.positions == "rotary":
            code = rotations(places, config.width // config.heads)
        else:
            code = _sinusoids(places[: window + 1], config.width)
        return cls(as_bias(visible, product_dtype(reach.device)), distance.clamp(0, window), code)

    @classmethod
    def of_step(cls, config: GatedXLConfig, cache: Cache, window: int, reach: Callable[[Tensor], Tensor]) -> "Geometry":
        """For one query over the cache's ring, whose keys were turned by the clock. `reach` takes positions."""
        limit = window + 1
        bias = cache.now("bias", lambda: cache.bias(reach(cache.positions()), limit))
        ages = cache.now("ages", lambda: cache.ages(limit))
        if config.positions == "rotary":
            return cls(bias, ages, cache.now("turns", lambda: turns(config, cache.clocks[:, 0])[:, None]))
        code = cache.constant("sinusoids", lambda: _sinusoids(torch.arange(limit, device=cache.device), config.width))
        return cls(bias, ages, code)


def turns(config: GatedXLConfig, clocks: Tensor) -> Tensor:
    """Rotary positions from float64, since a text may grow long."""
    return rotations(clocks.cpu().double(), config.width // config.heads).to(clocks.device, torch.complex64)


def _sinusoids(distances: Tensor, width: int) -> Tensor:
    turn = angles(distances, width)
    return torch.stack([turn.sin(), turn.cos()], -1).flatten(1)


class Attention(nn.Module):
    def __init__(self, config: GatedXLConfig) -> None:
        super().__init__()
        width, self.heads, size = config.width, config.heads, config.width // config.heads
        self.scale = (size if config.score_scale == "head" else width) ** -0.5
        self.normalizes = config.block == "modern"
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.position = nn.Linear(width, width, bias=False) if config.positions == "relative" else None
        if self.position:
            self.content_bias = nn.Parameter(torch.randn(self.heads, 1, size) * 0.05)  # u
            self.position_bias = nn.Parameter(torch.randn(self.heads, 1, size) * 0.05)  # w

    def keys_and_values(self, h: Tensor, geometry: Geometry, earlier: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(batch, S, width) -> two of (batch, heads, K, size). `earlier` comes from `project_memory`."""
        projected = self.key_value(h)
        k, v = split_qkv(projected if earlier is None else torch.cat([earlier, projected], 1), self.heads, 2)
        return self._placed(k, geometry), v

    def project_memory(self, memory: Tensor, norm: nn.LayerNorm) -> Tensor:
        """key_value(norm(memory)), with the norm's gain and bias folded into the weights.

        Then nothing of the memory's size needs a gradient, which saves a third of this product's cost.
        """
        weight = self.key_value.weight
        return F.linear(F.layer_norm(memory, memory.shape[-1:]), weight * norm.weight, F.linear(norm.bias, weight))

    def forward(self, h: Tensor, k: Tensor, v: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor | None]:
        """The output (batch, S, width) and, with relative positions, the weights (batch, heads, S, K)."""
        q = self._placed(split_heads(self.query(h), self.heads), geometry)
        mixed, weights = self._read(q, k, v, self._relative(geometry), geometry)
        return self.out(merge_heads(mixed)), weights

    def step(self, h: Tensor, geometry: Geometry, limit: int, cache: Cache) -> Tensor:
        """(batch, width) -> the same. A step costs its number of calls, so q, k and v share theirs."""
        weight = cache.constant(self, lambda: torch.cat([self.query.weight, self.key_value.weight]))
        projected = F.linear(h, weight).view(h.shape[0], 3 * self.heads, 1, -1)
        turned, v = projected.split_with_sizes([2 * self.heads, self.heads], 1)
        q, k = self._placed(turned, geometry).chunk(2, 1)
        k, v = cache.append(self, k, v, limit=limit)
        r = cache.constant((self, "r"), lambda: self._relative(geometry))
        return self.out(self._read(q, k, v, r, geometry)[0].flatten(1))

    def _relative(self, geometry: Geometry) -> Tensor | None:
        """(heads, distances, size), with relative positions."""
        return split_heads(self.position(geometry.code), self.heads) if self.position else None

    def _read(
        self, q: Tensor, k: Tensor, v: Tensor, r: Tensor | None, geometry: Geometry
    ) -> tuple[Tensor, Tensor | None]:
        if r is None:
            return attend(q, k, v, geometry.bias, scale=self.scale), None
        by_distance = torch.einsum("bhsd,hkd->bhsk", (q + self.position_bias) * self.scale, r)
        scores = ((q + self.content_bias) * self.scale) @ k.mT
        scores = scores + by_distance.gather(-1, geometry.distance.expand_as(scores))
        weights = (scores + geometry.bias).softmax(-1)
        return weights @ v, weights

    def _placed(self, x: Tensor, geometry: Geometry) -> Tensor:
        """Queries or keys of the last positions, after QK-norm and rotary positions where those are on."""
        dtype, rotary = x.dtype, self.position is None
        if rotary:  # rotating needs float32, and the norm this layout: one copy serves both
            x = x.to(torch.float32, memory_format=torch.contiguous_format)
        if self.normalizes:  # it bounds the scores, which lets the model train at a high rate
            x = torch.layer_norm(x, x.shape[-1:])
        return (rotate(x, geometry.code[-x.size(2) :]) if rotary else x).to(dtype)
