"""A GPT that attends over averages of K positions, and repeats each result K times."""

import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.layers.attention import attend, merge_heads, split_qkv
from lm_zoo.layers.cache import Cache
from lm_zoo.layers.causal_mix import CausalMix
from lm_zoo.layers.dropout import Dropout
from lm_zoo.layers.init import keras_init
from lm_zoo.layers.packing import Packing
from lm_zoo.workloads.pooled_gpt.config import PooledGPTConfig


class PooledAttention(nn.Module):
    """Window m averages positions mK − K + 1 to mK and serves positions mK to mK + K − 1, so none sees ahead."""

    def __init__(self, config: PooledGPTConfig) -> None:
        super().__init__()
        self.pool, self.heads, size = config.pool, config.heads, config.width // config.heads
        self.project = nn.Linear(config.width, 3 * config.width)
        self.upsample = nn.Linear(size, size)  # shared by the heads
        self.out = nn.Linear(config.width, config.width)

    def forward(self, e: Tensor) -> Tensor:
        """(batch, T, width) -> (batch, T, width)"""
        length, pool = e.size(1), self.pool
        windows = -(-length // pool)
        # Averaging and repeating commute with the linear maps, so those run on a K-th of the positions.
        pooled = F.pad(e, (0, 0, pool - 1, 0))[:, : windows * pool].unflatten(1, (windows, pool)).mean(2)
        q, k, v = self._project(pooled, starts_row=True)
        served = self._finish(attend(q, k, v, causal=True))
        return served[:, :, None].expand(-1, -1, pool, -1).flatten(1, 2)[:, :length]

    def step(self, e: Tensor, cache: Cache) -> Tensor:
        """(batch, width) -> (batch, width)"""
        window = cache.append((self, "window"), e[:, None], self.pool)
        if cache.count % self.pool == 0:
            q, k, v = self._project(window.sum(1, keepdim=True) / self.pool, starts_row=cache.count == 0)
            k, v = (cache.append((self, name), x)[:, :, :: self.pool] for name, x in (("k", k), ("v", v)))
            cache.append(self, self._finish(attend(q, k, v, cache.written()[:, :: self.pool].contiguous())), 1)
        return cache.held(self)[:, 0]

    def _project(self, pooled: Tensor, starts_row: bool) -> tuple[Tensor, ...]:
        qkv = self.project(pooled)
        if starts_row:  # the first window holds one token and K − 1 zeros, so a K-th of the bias
            qkv[:, 0] -= (1 - 1 / self.pool) * self.project.bias
        return split_qkv(qkv, self.heads)

    def _finish(self, mixed: Tensor) -> Tensor:
        return self.out(merge_heads(self.upsample(mixed)))


class Layer(nn.Module):
    def __init__(self, config: PooledGPTConfig, max_length: int) -> None:
        super().__init__()
        width, inner = config.width, config.feed_forward or 4 * config.width
        self.positions = nn.Embedding(max_length, width)
        # Pooling hides the last few tokens from most positions; the mix shows them again.
        self.mix = CausalMix(width, config.pool - 1) if config.mix and config.pool > 1 else None
        self.attention = PooledAttention(config)
        self.attention_norm = nn.LayerNorm(width, eps=1e-6)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width), nn.LayerNorm(width, eps=1e-6)
        )
        self.dropout = Dropout(config.dropout)

    def forward(self, h: Tensor, packing: Packing) -> Tensor:
        e = self._placed(self.mix(h, packing.positions) if self.mix else h, packing.positions)
        return self._finish(e, packing.map(lambda rows, _: self.attention(rows), e))

    def step(self, h: Tensor, cache: Cache) -> Tensor:
        e = self._placed(self.mix.step(h, cache) if self.mix else h, cache.position)
        return self._finish(e, self.attention.step(e, cache))

    def _placed(self, h: Tensor, positions: Tensor) -> Tensor:
        return h.add(self.positions(positions), alpha=h.size(-1) ** 0.5)

    def _finish(self, e: Tensor, attended: Tensor) -> Tensor:
        a = e + self.attention_norm(attended)
        return a + self.dropout(self.feed_forward(a))


class PooledGPT(nn.Module):
    def __init__(self, config: PooledGPTConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.scale = config.width**0.5
        self.embedding = nn.Embedding(vocab_size, config.width)
        self.layers = nn.ModuleList(Layer(config, max_length) for _ in range(config.layers))
        self.head = nn.Linear(config.width, vocab_size)
        self.apply(keras_init)

    def forward(self, tokens: Tensor, packing: Packing) -> Tensor:
        """(N,) -> (N, width)"""
        h = self.embedding(tokens) * self.scale
        for layer in self.layers:
            h = layer(h, packing)
        return h

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        """(batch,) -> (batch, width)"""
        h = self.embedding(tokens) * self.scale
        for layer in self.layers:
            h = layer.step(h, cache)  # type: ignore[operator]
        return h
