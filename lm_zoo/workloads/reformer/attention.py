"""The Reformer's three kinds of attention, over packed sequences. Each is strictly causal."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.layers.attention import as_bias, attend, merge_heads, split_qkv, with_preceding
from lm_zoo.layers.cache import Cache
from lm_zoo.layers.packing import Grid, Packing
from lm_zoo.workloads.reformer.config import ReformerConfig

_MOST_UNFACTORED_BUCKETS = 32


def banded(
    q: Tensor, k: Tensor, v: Tensor, first: Tensor, last: Tensor, chunk: int, back: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Arrange attention in which query i sees keys first[i] to last[i], all within `back` chunks before its own.

    q, k, v: (heads, N, size); first, last: (heads or 1, N). Returns q, k, v and the mask, chunk by chunk.
    """
    count, filler = q.size(1), -q.size(1) % chunk
    q, k, v = (F.pad(x, (0, 0, 0, filler)).unflatten(1, (-1, chunk)) for x in (q, k, v))
    own = torch.arange(count, count + filler, device=q.device).expand(len(first), -1)
    first, last = (torch.cat([bound, own], 1).unflatten(1, (-1, chunk, 1)) for bound in (first, last))
    starts = torch.arange(0, count + filler, chunk, device=q.device)[:, None, None]
    keys = starts + torch.arange(-back * chunk, chunk, device=q.device)
    return q, with_preceding(k, back), with_preceding(v, back), (keys >= first) & (keys <= last)


class ExactAttention(nn.Module):
    """Every earlier position of the sequence."""

    projections = 3

    def __init__(self, config: ReformerConfig, max_length: int) -> None:
        super().__init__()
        self.config, self.heads = config, config.heads
        inner = config.heads * config.head_size
        self.norm = nn.LayerNorm(config.width, eps=1e-12)
        self.project = nn.Linear(config.width, self.projections * inner, bias=False)
        self.out = nn.Linear(inner, config.width, bias=False)

    def forward(self, x: Tensor, packing: Packing, memo: dict[str, Tensor]) -> Tensor:
        """x: (N, width). `memo` keeps choices that a recomputation of this same call must repeat."""
        return self.out(self.mix(self.project(self.norm(x)), packing, memo))

    def step(self, x: Tensor, cache: Cache) -> Tensor:
        """x: (batch, width), the next token of every row."""
        parts = split_qkv(self.project(self.norm(x))[:, None], self.heads, self.projections)
        return self.out(merge_heads(self.mix_step(parts, cache)))[:, 0]

    def mix(self, qkv: Tensor, packing: Packing, memo: dict[str, Tensor]) -> Tensor:
        def within_rows(rows: Tensor, _: Grid) -> Tensor:
            q, k, v = split_qkv(rows, self.heads)
            return merge_heads(attend(q, k, v, causal=True, drop=self._drop()))

        return packing.map(within_rows, qkv)

    def mix_step(self, parts: tuple[Tensor, ...], cache: Cache) -> Tensor:
        q, k, v = parts
        return attend(q, cache.append((self, "k"), k), cache.append((self, "v"), v), cache.written())

    def _drop(self) -> float:
        return self.config.dropout if self.training else 0.0


class LocalAttention(ExactAttention):
    """The earlier positions of the query's own chunk of its sequence, and of the chunk before."""

    def mix(self, qkv: Tensor, packing: Packing, memo: dict[str, Tensor]) -> Tensor:
        chunk = self.config.chunk
        own = torch.arange(len(qkv), device=qkv.device)[None]
        first = own - self._reach(packing.positions)
        q, k, v = split_qkv(qkv, self.heads)
        # Sequences do not start on chunk borders of the packed tensor, so two chunks may straddle three.
        mixed = attend(*banded(q, k, v, first, own, chunk, back=2), drop=self._drop())
        return merge_heads(mixed.flatten(1, 2)[:, : len(qkv)])

    def mix_step(self, parts: tuple[Tensor, ...], cache: Cache) -> Tensor:
        (q, k, v), limit = parts, 2 * self.config.chunk
        visible = cache.shared("local", lambda: cache.ages(limit) <= cache.by_position("reach", self._reach))
        return attend(q, cache.append((self, "k"), k, limit), cache.append((self, "v"), v, limit), visible)

    def _reach(self, positions: Tensor) -> Tensor:
        return torch.minimum(positions, positions % self.config.chunk + self.config.chunk)


class LSHAttention(ExactAttention):
    """The latest `chunk` earlier positions of the query's own bucket, or itself if there are none.

    Keys are the queries at unit length. The rotations are saved with the weights and never redrawn.
    """

    projections = 2
    rotations: Tensor  # (rounds, heads, size, half the buckets of each factor)

    def __init__(self, config: ReformerConfig, max_length: int) -> None:
        super().__init__(config, max_length)
        buckets = config.buckets or 2 * max_length / config.chunk
        # Two small hashes in place of a large one keep the cost per token flat as sequences grow.
        factors = [buckets] if buckets <= _MOST_UNFACTORED_BUCKETS else [math.sqrt(buckets)] * 2
        self.halves = [math.ceil(factor / 2) for factor in factors]
        self.register_buffer(
            "rotations", torch.randn(config.hash_rounds, config.heads, config.head_size, sum(self.halves))
        )

    def buckets(self, q: Tensor) -> Tensor:
        """(..., heads, N, size) -> (..., rounds, heads, N)"""
        with torch.autocast(q.device.type, enabled=False):
            turned = (q.detach().float().unsqueeze(-4) @ self.rotations).unflatten(-1, (len(self.halves), -1))
        first, *second = torch.cat([turned, -turned], -1).argmax(-1).unbind(-1)
        return second[0].add(first, alpha=2 * turned.size(-1)) if second else first

    def mix(self, qv: Tensor, packing: Packing, memo: dict[str, Tensor]) -> Tensor:
        q, v = split_qkv(qv, self.heads, 2)
        (heads, count, size), chunk = q.shape, self.config.chunk
        if "buckets" not in memo:
            memo["buckets"] = self.buckets(q)
        sequence = (packing.positions == 0).cumsum(0)
        # The sort is stable, so this orders by (sequence, bucket, position).
        group, order = (
            (sequence * math.prod(2 * half for half in self.halves) + memo["buckets"]).flatten(0, 1).sort(stable=True)
        )
        own = torch.arange(count, device=q.device)
        first = torch.maximum(torch.searchsorted(group, group), own - chunk)
        last = torch.maximum(first, own - 1)
        lanes = torch.arange(len(order), device=q.device)[:, None]  # one for each round and head
        rows = (order * heads + lanes % heads).flatten()
        q, v = (x.transpose(0, 1).reshape(-1, size).index_select(0, rows).view(-1, count, size) for x in (q, v))
        mixed, mass = self._attend(*banded(q, _unit(q), v, first, last, chunk, back=1))
        unsort = (
            torch.empty_like(order).scatter_(1, order, own.expand_as(order)) + lanes * mixed[0, ..., 0].numel()
        ).flatten()

        def in_place(x: Tensor) -> Tensor:
            return x.flatten(0, 2).index_select(0, unsort).view(-1, heads, count, x.size(-1))

        if mass is None:
            return merge_heads(in_place(mixed)[0])
        alone = (last == own).gather(1, unsort.view(-1, count) % mixed[0, ..., 0].numel()).view(-1, heads, count, 1)
        return merge_heads(_join_rounds(in_place(mixed), in_place(mass), alone))

    def mix_step(self, parts: tuple[Tensor, ...], cache: Cache) -> Tensor:
        q, v = parts
        keys, values = cache.append((self, "k"), _unit(q)), cache.append((self, "v"), v)
        own = self.buckets(q)[..., None]
        same = (cache.append((self, "bucket"), own) == own).mT.transpose(0, 1) & cache.written()
        rank = same.cumsum(-1)  # (rounds, batch, heads, 1, slots); the query itself has the highest
        back, alone = rank[..., -1:] - rank, rank[..., -1:] == 1
        visible = same & (back <= self.config.chunk) & ((back > 0) | alone)
        rounds = [self._attend(q, keys, values, each) for each in visible]
        mixed, masses = zip(*rounds, strict=True)
        return mixed[0] if len(rounds) == 1 else _join_rounds(torch.stack(mixed), torch.stack(masses), alone)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> tuple[Tensor, Tensor | None]:
        """With several rounds, also the logarithm of each query's total weight."""
        mixed = attend(q, k, v, visible, scale=1.0)
        if self.config.hash_rounds == 1:
            return mixed, None
        return mixed, ((q @ k.mT).float() + as_bias(visible, torch.float32)).logsumexp(-1, keepdim=True)


def _unit(q: Tensor) -> Tensor:
    return q * (torch.linalg.vector_norm(q, dim=-1, keepdim=True) + 1e-6).reciprocal().to(q.dtype)


def _join_rounds(mixed: Tensor, mass: Tensor, alone: Tensor) -> Tensor:
    """Weigh the rounds (dimension 0) by the attention they found. One that found only the query itself yields."""
    return (mixed * mass.masked_fill(alone, -1e5).softmax(0)).sum(0).to(mixed.dtype)


ATTENTION_KINDS = {"local": LocalAttention, "lsh": LSHAttention, "exact": ExactAttention}
