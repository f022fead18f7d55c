"""Batch plans: what step n trains on, as a pure function of the data, the seed and n."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from lm_zoo.data.documents import Documents

_MOST_SHUFFLED = 2**19  # a longer list would delay the first step of every epoch
_FEISTEL_ROUNDS = 6


@dataclass(frozen=True)
class Windows:
    """Stretches of documents, each one row of a batch."""

    document: np.ndarray
    offset: np.ndarray  # position of the first token in its document
    length: np.ndarray
    context: np.ndarray  # leading positions that are read but not scored

    def __len__(self) -> int:
        return len(self.document)

    def __getitem__(self, index: Any) -> "Windows":
        return Windows(*(getattr(self, field.name)[index] for field in fields(self)))


class Cuts:
    """Windows of `size` that cover every position once; each also reads up to `context` positions before it.

    They are made when asked for, since a large corpus has many millions.
    """

    def __init__(self, lengths: np.ndarray, size: int, context: int = 0) -> None:
        self._lengths, self._size, self._context = lengths, size, context
        self._ends = (lengths + (size - 1)) // size
        self._ends.cumsum(out=self._ends)

    def __len__(self) -> int:
        return int(self._ends[-1]) if len(self._ends) else 0

    def __getitem__(self, rows: np.ndarray) -> Windows:
        document, size = self._ends.searchsorted(rows, side="right"), self._size
        lengths = self._lengths[document]
        start = (rows - self._ends[document] + (lengths + (size - 1)) // size) * size
        before = np.minimum(start, self._context)
        return Windows(document, start - before, np.minimum(size, lengths - start) + before, before)


def fill_batches(lengths: np.ndarray, budget: int) -> list[np.ndarray]:
    """Rows of similar length, about `budget` tokens to a batch."""
    order = np.argsort(-lengths, kind="stable")
    batch = (np.cumsum(lengths[order]) - lengths[order]) // budget
    return np.split(order, np.flatnonzero(np.diff(batch)) + 1) if len(order) else []


def deal(lengths: np.ndarray, hands: int, hand: int) -> np.ndarray:
    """One slice of a batch. Dealing by length gives the slices about equal work."""
    return np.argsort(-lengths, kind="stable")[hand::hands]


def permutation(count: int, random: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """A random order of `count` things, as a function of places. A long one is a Feistel cipher on a square."""
    if count <= _MOST_SHUFFLED:
        return random.permutation(count).take
    side = math.isqrt(count) + 1
    tables = random.integers(side, size=(_FEISTEL_ROUNDS, side))

    def permuted(places: np.ndarray) -> np.ndarray:
        left, right = np.divmod(places, side)
        for table in tables:
            left, right = right, (left + table[right]) % side
        found = left * side + right
        if (outside := found >= count).any():  # their cycles lead back inside
            found[outside] = permuted(found[outside])
        return found

    return permuted


class RowPlan:
    """Every row once per epoch, in a new order each time. An epoch's last batch may be short."""

    def __init__(self, rows: int, batch_size: int, seed: int) -> None:
        self._rows, self.batch_size = rows, batch_size
        self.steps_per_epoch = -(-rows // batch_size)
        self._order = lru_cache(1)(lambda epoch: permutation(rows, np.random.default_rng([seed, epoch])))

    def rows(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._order(epoch)(np.arange(index * self.batch_size, min((index + 1) * self.batch_size, self._rows)))


@dataclass(frozen=True)
class Segments:
    """One step of a `LanePlan`; every array is (lanes, segment)."""

    index: np.ndarray  # of the input token in `Documents.tokens`; the target follows it
    real: np.ndarray  # False past the end of the lane
    history: np.ndarray  # how many tokens of the same document the lane has read before this one


class LanePlan:
    """For models with memory: each row of the batch reads on where it stopped.

    An epoch shuffles the documents, joins them into a ring, turns it by a random amount and cuts it into one
    lane per row. So every token is a target once, and segment borders move from epoch to epoch.
    Millions of documents are shuffled in runs of a few neighbours, which then follow each other in one lane.
    """

    def __init__(self, documents: Documents, lanes: int, segment: int, seed: int) -> None:
        self._segment, self._seed = segment, seed
        self._starts = np.arange(len(documents) + 1)  # the targets before each document
        np.subtract(documents.bounds, self._starts, out=self._starts)
        self._total = int(self._starts[-1])
        self._runs = np.append(self._starts[: -1 : -(-len(documents) // _MOST_SHUFFLED)], self._total)
        self._lane_bounds = np.arange(lanes + 1) * self._total // lanes
        self.steps_per_epoch = -(-int(np.diff(self._lane_bounds).max()) // segment)
        self._ring = lru_cache(1)(self._shuffle)

    def _shuffle(self, epoch: int) -> tuple[np.ndarray, np.ndarray, int]:
        random = np.random.default_rng([self._seed, epoch])
        order = random.permutation(len(self._runs) - 1)
        lengths = np.diff(self._runs)[order]
        ring_starts = np.cumsum(lengths) - lengths
        return ring_starts, self._runs[order] - ring_starts, int(random.integers(self._total))

    def segments(self, step: int) -> Segments:
        epoch, index = divmod(step, self.steps_per_epoch)
        ring_starts, shifts, turn = self._ring(epoch)
        in_lane = index * self._segment + np.arange(self._segment)
        place = self._lane_bounds[:-1, None] + in_lane
        in_ring = (place + turn) % self._total
        target = in_ring + shifts[np.searchsorted(ring_starts, in_ring, side="right") - 1]
        document = np.searchsorted(self._starts, target, side="right") - 1
        return Segments(
            index=target + document,
            real=place < self._lane_bounds[1:, None],
            history=np.minimum(target - self._starts[document], in_lane),
        )
