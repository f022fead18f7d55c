"""Gated Transformer-XL: Dai et al. 2019, with the gates of Parisotto et al. 2019."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.layers.attention import with_preceding
from lm_zoo.layers.cache import Cache, Prompts
from lm_zoo.layers.causal_mix import CausalMix
from lm_zoo.layers.dropout import Dropout, dropout
from lm_zoo.layers.init import keras_init
from lm_zoo.layers.packing import Packing
from lm_zoo.workloads.gated_xl.attention import Attention, Geometry, turns
from lm_zoo.workloads.gated_xl.config import GatedXLConfig
from lm_zoo.workloads.gated_xl.gates import GATES


class Block(nn.Module):
    def __init__(self, config: GatedXLConfig) -> None:
        super().__init__()
        width, inner, original = (config.width, config.feed_forward or 4 * config.width, config.block == "original")
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(config)
        self.up, self.down = nn.Linear(width, inner, bias=original), nn.Linear(inner, width, bias=original)
        self.activation = nn.GELU("tanh") if original else _squared_relu
        self.gelu_outputs, self.dropout = original, config.dropout
        self.attention_gate = GATES[config.gate](width, config.gate_bias)
        self.feed_forward_gate = GATES[config.gate](width, config.gate_bias)
        self.apply(keras_init)
        if not original:  # each block starts as the identity
            nn.init.zeros_(self.attention.out.weight)
            nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor, memory: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor | None]:
        """x: (batch, S, width); memory: (batch, M, width). Also returns the attention weights, if there are any."""
        h = self.attention_norm(x)
        k, v = self.attention.keys_and_values(h, geometry, self.attention.project_memory(memory, self.attention_norm))
        y, weights = self.attention(h, k, v, geometry)
        return self._feed_forward(self.attention_gate(x, self._finish(y))), weights

    def step(self, x: Tensor, geometry: Geometry, limit: int, cache: Cache) -> Tensor:
        y = self.attention.step(self.attention_norm(x), geometry, limit, cache)
        return self._feed_forward(self.attention_gate(x, self._finish(y)))

    def _finish(self, y: Tensor) -> Tensor:
        return dropout(F.gelu(y, approximate="tanh") if self.gelu_outputs else y, self.dropout * self.training)

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.feed_forward_gate(x, self._finish(self.down(self.activation(self.up(self.feed_forward_norm(x))))))


def _squared_relu(x: Tensor) -> Tensor:
    x = F.relu(x, inplace=True)
    return x * x  # CUDA's autocast would run `square` in float32


class Segment(NamedTuple):
    hidden: Tensor  # (batch, S, width)
    memory: Tensor  # (layers, batch, M, width), for the next segment
    weights: list[Tensor | None]  # each layer's attention


class GatedXL(nn.Module):
    blocks: Any  # of `Block`

    def __init__(self, config: GatedXLConfig, vocab_size: int, segment: int) -> None:
        super().__init__()
        self.config, self.segment = config, segment
        self.window = max(segment, config.memory)
        self._preceding = -(-self.window // segment)  # the segments that the window reaches into
        width = config.width
        self.embedding = nn.Embedding(vocab_size, width).apply(keras_init)
        self.mix = CausalMix(width, config.mix) if config.mix else None
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        before: list[nn.Module] = [nn.LayerNorm(width)]
        if config.block == "original":
            before = [Dropout(config.dropout), nn.Linear(width, width), nn.GELU("tanh"), Dropout(config.dropout)]
        self.head = nn.Sequential(*before, nn.Linear(width, vocab_size)).apply(keras_init)

    def forward(self, tokens: Tensor, history: Tensor, memory: Tensor) -> Segment:
        """One segment of every row.

        history: (batch, S), the tokens of the same document read before each; tokens: (batch, mix + S), the
        segment after the few tokens that its first ones mix in.
        """
        length, remembered = history.size(1), memory.size(2)
        reach = history.clamp(max=self.window)
        geometry = Geometry.of(self.config, length, remembered + length, self.window, reach)
        x = self._embed(tokens, F.pad(history, (self.config.mix, 0)))[:, self.config.mix :]
        inputs, all_weights = [], []
        for block, its_memory in zip(self.blocks, memory, strict=True):
            inputs.append(x.detach())
            x, weights = block(x, its_memory, geometry)
            all_weights.append(weights)
        return Segment(x, torch.cat([memory, torch.stack(inputs)], 2)[:, :, length:], all_weights)

    def read(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Whole documents, packed: (tokens,) -> (tokens, width).

        The same result as reading each segment by segment. But a layer's memory is just its own earlier
        input, so here all segments pass through a layer at once.
        """
        x, geometry = self._segments(tokens, positions)
        for block in self.blocks:
            x = self._through(block, x, geometry)
        return x.flatten(0, 1)[: len(tokens)]

    def remember(self, tokens: Tensor, packing: Packing, prompts: Prompts) -> None:
        (x, geometry), limit = self._segments(tokens, packing.positions), self.window + 1
        if self.mix:
            self.mix.remember(self._scaled(tokens), prompts)
        at_slots = geometry._replace(code=turns(self.config, prompts.clocks(limit)))
        for block in self.blocks:
            h = block.attention_norm(prompts.latest(x.flatten(0, 1), limit))
            prompts.kept[block.attention] = block.attention.keys_and_values(h, at_slots)
            if block is not self.blocks[-1]:
                x = self._through(block, x, geometry)

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        """(batch,) -> (batch, width)"""
        geometry, x = Geometry.of_step(self.config, cache, self.window, self._reach), self._scaled(tokens[:, None])
        x = (self.mix.step(x, cache) if self.mix else x)[:, 0]
        for block in self.blocks:
            x = block.step(x, geometry, self.window + 1, cache)
        return x

    def _segments(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, Geometry]:
        size, filler = self.segment, (0, -len(tokens) % self.segment)
        positions, keys = F.pad(positions, filler).view(-1, size), (self._preceding + 1) * size
        geometry = Geometry.of(self.config, size, keys, self.window, self._reach(positions))
        return self._embed(F.pad(tokens, filler).view(-1, size), positions), geometry

    def _through(self, block: Block, x: Tensor, geometry: Geometry) -> Tensor:
        return block(x, with_preceding(x, self._preceding)[:, : -self.segment], geometry)[0]

    def _scaled(self, tokens: Tensor) -> Tensor:
        return self.embedding(tokens) * self.config.width**0.5

    def _reach(self, positions: Tensor) -> Tensor:
        """A token sees its own segment and the memory, as far as the window and the document go."""
        return torch.minimum(positions, positions % self.segment + self.config.memory).clamp(max=self.window)

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Both are (rows, length), and each row continues the one before as far as `positions` say so."""
        x = self._scaled(tokens)
        return self.mix(x.flatten(0, 1), positions.flatten()).view_as(x) if self.mix else x
