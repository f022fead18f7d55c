"""A GPT that attends over averages of K positions, and repeats each result K times."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.layers.attention import attend, merge_heads, split_qkv
from lm_zoo.layers.cache import Cache, Prompts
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
        qkv = self.project(self._pooled(e))
        qkv[:, 0] -= self._surplus()
        q, k, v = split_qkv(qkv, self.heads)
        served = self._finish(attend(q, k, v, causal=True))
        return served[:, :, None].expand(-1, -1, self.pool, -1).flatten(1, 2)[:, : e.size(1)]

    def remember(self, e: Tensor, prompts: Prompts) -> None:
        first = prompts.positions()[:, :: self.pool, None] == 0
        qkv = self.project(self._pooled(prompts.latest(e))) - first * self._surplus()
        prompts.kept[self, "window"] = [prompts.latest(e, self.pool)]
        prompts.kept[self, "keys"] = split_qkv(qkv, self.heads)[1:]

    def step(self, e: Tensor, cache: Cache) -> Tensor:
        """(batch, 1, width) -> the same"""
        (window,), pool = cache.append((self, "window"), e, limit=self.pool), self.pool
        if cache.count % pool:
            return cache.buffers[self][0]
        first = cache.now("first", lambda: (cache.positions() == 0).float()[..., None, None])
        qkv = self.project(window.sum(1, keepdim=True) / pool)
        q, k, v = split_qkv(qkv.addcmul_(first, cache.constant(self, self._surplus), value=-1), self.heads)
        k, v = cache.append((self, "keys"), k, v, every=pool)
        bias = cache.now("bias", lambda: cache.bias()[..., ::pool].contiguous())
        return cache.append(self, self._finish(attend(q, k, v, bias)), limit=1)[0]

    def _pooled(self, e: Tensor) -> Tensor:
        """Averaging and repeating commute with the linear maps, so those run on a K-th of the positions."""
        pool, windows = self.pool, -(-e.size(1) // self.pool)
        return F.pad(e, (0, 0, pool - 1, 0))[:, : windows * pool].unflatten(1, (windows, pool)).mean(2)

    def _surplus(self) -> Tensor:
        """A row's first window holds one token and K − 1 zeros, so it gets only a K-th of the bias."""
        return (1 - 1 / self.pool) * self.project.bias

    def _finish(self, mixed: Tensor) -> Tensor:
        return self.out(merge_heads(self.upsample(mixed)))


class Layer(nn.Module):
    def __init__(self, config: PooledGPTConfig, max_length: int) -> None:
        super().__init__()
        width, inner = config.width, config.feed_forward or 4 * config.width
        self.scale = width**0.5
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
        return self.attended(self._placed(h, packing), packing)

    def attended(self, e: Tensor, packing: Packing) -> Tensor:
        return self._finish(e, packing.map(lambda rows, _: self.attention(rows), e))

    def remember(self, h: Tensor, packing: Packing, prompts: Prompts) -> Tensor:
        """Returns the input of `attended`."""
        if self.mix:
            self.mix.remember(h, prompts)
        self.attention.remember(e := self._placed(h, packing), prompts)
        return e

    def step(self, h: Tensor, cache: Cache) -> Tensor:
        places = cache.now(self, lambda: self.positions(cache.positions()[..., None]))
        e = (self.mix.step(h, cache) if self.mix else h).add(places, alpha=self.scale)
        return self._finish(e, self.attention.step(e, cache))

    def _placed(self, h: Tensor, packing: Packing) -> Tensor:
        h = self.mix(h, packing.positions) if self.mix else h
        return h.add(self.positions(packing.positions), alpha=self.scale)

    def _finish(self, e: Tensor, attended: Tensor) -> Tensor:
        a = e + self.attention_norm(attended)
        return a + self.dropout(self.feed_forward(a))


class PooledGPT(nn.Module):
    layers: Any  # of `Layer`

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

    def remember(self, tokens: Tensor, packing: Packing, prompts: Prompts) -> None:
        h, (*layers, last) = self.embedding(tokens) * self.scale, self.layers
        for layer in layers:
            h = layer.attended(layer.remember(h, packing, prompts), packing)
        last.remember(h, packing, prompts)

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        """(batch,) -> (batch, width)"""
        h = self.embedding(tokens[:, None]) * self.scale
        for layer in self.layers:
            h = layer.step(h, cache)
        return h[:, 0]
