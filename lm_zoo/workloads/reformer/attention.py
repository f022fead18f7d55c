"""The Reformer's three kinds of attention, over packed sequences. Each is strictly causal."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.layers.attention import as_bias, attend, merge_heads, split_qkv, with_preceding
from lm_zoo.layers.cache import Cache, Prompts
from lm_zoo.layers.packing import Grid, Packing
from lm_zoo.workloads.reformer.config import ReformerConfig

_MOST_UNFACTORED_BUCKETS = 32
_LAST_RESORT = -1e5  # a score that counts only where there is no other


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
    limit: int | None = None  # positions that generation has to keep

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

    def remember(self, x: Tensor, prompts: Prompts) -> None:
        prompts.kept[self] = self.query_and_kept(prompts.latest(x, self.limit))[1:]

    def step(self, x: Tensor, cache: Cache) -> Tensor:
        """x: (batch, 1, width), the next token of every row."""
        q, *kept = self.query_and_kept(x)
        return self.out(merge_heads(self.mix_step(q, cache.append(self, *kept, limit=self.limit), cache)))

    def query_and_kept(self, x: Tensor) -> tuple[Tensor, ...]:
        """(batch, length, width) -> the queries, then all that later tokens need: (batch, ..., length, size)."""
        return split_qkv(self.project(self.norm(x)), self.heads, self.projections)

    def mix(self, qkv: Tensor, packing: Packing, memo: dict[str, Tensor]) -> Tensor:
        def within_rows(rows: Tensor, _: Grid) -> Tensor:
            q, k, v = split_qkv(rows, self.heads)
            return merge_heads(attend(q, k, v, causal=True, drop=self._drop()))

        return packing.map(within_rows, qkv)

    def mix_step(self, q: Tensor, held: list[Tensor], cache: Cache) -> Tensor:
        return attend(q, held[0], held[1], cache.now("exact", cache.bias))

    def _drop(self) -> float:
        return self.config.dropout if self.training else 0.0


class LocalAttention(ExactAttention):
    """The earlier positions of the query's own chunk of its sequence, and of the chunk before."""

    def __init__(self, config: ReformerConfig, max_length: int) -> None:
        super().__init__(config, max_length)
        self.limit = 2 * config.chunk

    def mix(self, qkv: Tensor, packing: Packing, memo: dict[str, Tensor]) -> Tensor:
        chunk = self.config.chunk
        own = torch.arange(len(qkv), device=qkv.device)[None]
        first = own - self._reach(packing.positions)
        q, k, v = split_qkv(qkv, self.heads)
        # Sequences do not start on chunk borders of the packed tensor, so two chunks may straddle three.
        mixed = attend(*banded(q, k, v, first, own, chunk, back=2), drop=self._drop())
        return merge_heads(mixed.flatten(1, 2)[:, : len(qkv)])

    def mix_step(self, q: Tensor, held: list[Tensor], cache: Cache) -> Tensor:
        bias = cache.now("local", lambda: cache.bias(self._reach(cache.positions()), self.limit))
        return attend(q, held[0], held[1], bias)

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
        self.factors = 1 if buckets <= _MOST_UNFACTORED_BUCKETS else 2
        self.directions = math.ceil((buckets if self.factors == 1 else math.sqrt(buckets)) / 2)
        self.register_buffer(
            "rotations", torch.randn(config.hash_rounds, config.heads, config.head_size, self.factors * self.directions)
        )

    def buckets(self, q: Tensor) -> Tensor:
        """(heads, N, size) -> (rounds, heads, N)"""
        turned = torch.unflatten(q @ self.rotations, -1, (self.factors, self.directions))
        first, *second = torch.cat([turned, -turned], -1).argmax(-1).unbind(-1)
        return second[0].add(first, alpha=2 * self.directions) if second else first

    def mix(self, qv: Tensor, packing: Packing, memo: dict[str, Tensor]) -> Tensor:
        q, v = split_qkv(qv, self.heads, 2)
        (heads, count, size), chunk = q.shape, self.config.chunk
        if "buckets" not in memo:
            with torch.autocast(q.device.type, enabled=False):
                memo["buckets"] = self.buckets(q.detach().float())
        sequence = (packing.positions == 0).cumsum(0)
        # The sort is stable, so this orders by (sequence, bucket, position).
        group, order = (
            (sequence * (2 * self.directions) ** self.factors + memo["buckets"]).flatten(0, 1).sort(stable=True)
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
        return merge_heads(_join_rounds(in_place(mixed), in_place(mass).masked_fill(alone, _LAST_RESORT)))

    def query_and_kept(self, x: Tensor) -> tuple[Tensor, ...]:
        q, v = super().query_and_kept(x)
        buckets = self.buckets(q.transpose(0, 1).flatten(1, 2)).view(-1, self.heads, *x.shape[:2], 1)
        return q, _unit(q), v, buckets.movedim(2, 0)

    def mix_step(self, q: Tensor, held: list[Tensor], cache: Cache) -> Tensor:
        def itself_last() -> Tensor:
            return cache.bias().masked_fill_(cache.ages()[:, None, None, None] == 0, _LAST_RESORT)[:, :, None]

        keys, values, buckets = held[0], held[1], held[2].mT  # (batch, rounds, heads, 1, slots)
        own = cache.slot(cache.room)
        visible = buckets == buckets.index_select(-1, own)
        if cache.room > self.config.chunk + 1:
            rank = visible.cumsum(-1, dtype=torch.int32)
            visible &= rank >= rank.index_select(-1, own) - self.config.chunk
        biases = torch.where(visible, cache.now("lsh", itself_last), -math.inf).unbind(1)
        mixed, masses = zip(*(self._attend(q, keys, values, bias) for bias in biases), strict=True)
        return mixed[0] if len(mixed) == 1 else _join_rounds(torch.stack(mixed), torch.stack(masses))

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> tuple[Tensor, Tensor | None]:
        """With several rounds, also the logarithm of each query's total weight."""
        mixed = attend(q, k, v, visible, scale=1.0)
        if self.config.hash_rounds == 1:
            return mixed, None
        return mixed, ((q @ k.mT).float() + as_bias(visible, torch.float32)).logsumexp(-1, keepdim=True)


def _unit(q: Tensor) -> Tensor:
    return q * (torch.linalg.vector_norm(q, dim=-1, keepdim=True) + 1e-6).reciprocal().to(q.dtype)


def _join_rounds(mixed: Tensor, mass: Tensor) -> Tensor:
    """Weigh the rounds (dimension 0) by the attention they found."""
    return (mixed * mass.softmax(0)).sum(0).to(mixed.dtype)


ATTENTION_KINDS = {"local": LocalAttention, "lsh": LSHAttention, "exact": ExactAttention}
