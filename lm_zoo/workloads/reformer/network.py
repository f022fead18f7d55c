"""Reformer (Kitaev et al. 2020), made strictly causal and free of padding."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lm_zoo.layers.cache import Cache, Prompts
from lm_zoo.layers.causal_mix import CausalMix
from lm_zoo.layers.dropout import Dropout
from lm_zoo.layers.packing import Packing
from lm_zoo.workloads.reformer.attention import ATTENTION_KINDS
from lm_zoo.workloads.reformer.config import LayerKind, ReformerConfig
from lm_zoo.workloads.reformer.reversible import Branch, couple


class AxialPositions(nn.Module):
    """Position t is [rows[t div C] ; columns[t mod C]], on a near-square grid that holds `max_length`."""

    def __init__(self, width: int, max_length: int, std: float) -> None:
        super().__init__()
        rows = 2 ** int(math.log2(max_length) / 2)
        self.rows, self.columns = (nn.Embedding(rows, width // 4), nn.Embedding(-(-max_length // rows), width * 3 // 4))
        for table in (self.rows, self.columns):
            nn.init.normal_(table.weight, std=std)

    def forward(self, positions: Tensor) -> Tensor:
        columns = self.columns.num_embeddings
        return torch.cat([self.rows(positions // columns), self.columns(positions % columns)], -1)


class Layer(nn.Module):
    def __init__(self, config: ReformerConfig, kind: LayerKind, max_length: int) -> None:
        super().__init__()
        self.chunk = config.feed_forward_chunk
        self.attention = ATTENTION_KINDS[kind](config, max_length)
        self.dropout = Dropout(config.dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(config.width, eps=1e-12),
            nn.Linear(config.width, config.feed_forward),
            Dropout(config.dropout),
            nn.ReLU(),
            nn.Linear(config.feed_forward, config.width),
            Dropout(config.dropout),
        )

    def branches(self, packing: Packing) -> list[Branch]:
        """Y1 = X1 + Attention(X2), then Y2 = X2 + FeedForward(Y1)."""
        attention = partial(self.attention, packing=packing, memo={})
        return [
            (lambda x: self.dropout(attention(x)), list(self.attention.parameters())),
            (self._chunked_feed_forward, list(self.feed_forward.parameters())),
        ]

    def _chunked_feed_forward(self, x: Tensor) -> Tensor:
        if self.chunk is None:
            return self.feed_forward(x)
        return torch.cat([checkpoint(self.feed_forward, part, use_reentrant=False) for part in x.split(self.chunk)])


class Reformer(nn.Module):
    layers: Any  # of `Layer`

    def __init__(self, config: ReformerConfig, vocab_size: int, max_length: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(vocab_size, config.width)
        self.mix = CausalMix(config.width, config.mix) if config.mix else None
        self.dropout = Dropout(config.dropout)
        kinds = [config.attention[i % len(config.attention)] for i in range(config.layers)]
        self.layers = nn.ModuleList(Layer(config, kind, max_length) for kind in kinds)
        self.norm = nn.LayerNorm(2 * config.width, eps=1e-12)
        self.head = nn.Sequential(Dropout(config.dropout), nn.Linear(2 * config.width, vocab_size))
        self.apply(_initialize)
        self.positions = AxialPositions(config.width, max_length, config.position_std)

    def forward(self, tokens: Tensor, packing: Packing) -> Tensor:
        """(N,) -> (N, 2 * width)"""
        x = self._embed(tokens, packing.positions)
        branches = [branch for layer in self.layers for branch in layer.branches(packing)]
        return self.norm(torch.cat(couple(x, x, branches, self.config.reversible), -1))

    def remember(self, tokens: Tensor, packing: Packing, prompts: Prompts) -> None:
        if self.mix:
            self.mix.remember(self.embedding(tokens), prompts)
        x1 = x2 = self._embed(tokens, packing.positions)
        for layer in self.layers:
            layer.attention.remember(x2, prompts)
            if layer is not self.layers[-1]:
                x1, x2 = couple(x1, x2, layer.branches(packing), save_memory=False)

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        """(batch,) -> (batch, 2 * width)"""
        x = self.embedding(tokens[:, None])
        places = cache.now(self, lambda: self.positions(cache.positions()[..., None]))
        x1 = x2 = (self.mix.step(x, cache) if self.mix else x) + places
        for layer in self.layers:
            x1 = x1 + layer.attention.step(x2, cache)
            x2 = x2 + layer.feed_forward(x1)
        return self.norm(torch.cat([x1, x2], -1))[:, 0]

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = self.embedding(tokens)
        return self.dropout((self.mix(x, positions) if self.mix else x) + self.positions(positions))


def _initialize(module: nn.Module) -> None:
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)
