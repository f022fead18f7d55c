"""Batch plans: what step n trains on, as a pure function of the data, the seed and n."""

from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from lm_zoo.data.documents import Documents, ranges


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


def cut_windows(lengths: np.ndarray, size: int, context: int = 0) -> Windows:
    """Cover every position once with windows of `size`; each also reads up to `context` positions before it."""
    if len(lengths) and 0 < lengths.min() <= lengths.max() <= size:  # millions of short lines start at once
        zeros = np.zeros(len(lengths), np.int64)
        return Windows(np.arange(len(lengths)), zeros, lengths, zeros)
    counts = -(-lengths // size)
    document = np.repeat(np.arange(len(lengths)), counts)
    start = ranges(np.zeros_like(counts), counts) * size
    before = np.minimum(start, context)
    return Windows(document, start - before, np.minimum(size, lengths[document] - start) + before, before)


def fill_batches(lengths: np.ndarray, budget: int) -> list[np.ndarray]:
    """Rows of similar length, about `budget` tokens to a batch."""
    order = np.argsort(-lengths, kind="stable")
    batch = (np.cumsum(lengths[order]) - lengths[order]) // budget
    return np.split(order, np.flatnonzero(np.diff(batch)) + 1) if len(order) else []


def deal(lengths: np.ndarray, hands: int, hand: int) -> np.ndarray:
    """One slice of a batch. Dealing by length gives the slices about equal work."""
    return np.argsort(-lengths, kind="stable")[hand::hands]


def _shuffled(count: int, random: np.random.Generator) -> np.ndarray:
    """`random.permutation(count)`, in a type that misses the processor's cache less often."""
    order = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
    random.shuffle(order)
    return order


class RowPlan:
    """Every row once per epoch, in a new order each time. An epoch's last batch may be short."""

    def __init__(self, rows: int, batch_size: int, seed: int) -> None:
        self.batch_size = batch_size
        self.steps_per_epoch = -(-rows // batch_size)
        self._order = lru_cache(1)(lambda epoch: _shuffled(rows, np.random.default_rng([seed, epoch])))

    def rows(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._order(epoch)[index * self.batch_size : (index + 1) * self.batch_size]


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
    """

    def __init__(self, documents: Documents, lanes: int, segment: int, seed: int) -> None:
        self._documents, self._segment, self._seed = documents, segment, seed
        self._targets = documents.lengths - 1
        self._total = int(self._targets.sum())
        self._lane_bounds = np.arange(lanes + 1) * self._total // lanes
        self.steps_per_epoch = -(-int(np.diff(self._lane_bounds).max()) // segment)
        self._ring = lru_cache(1)(self._shuffle)

    def _shuffle(self, epoch: int) -> tuple[np.ndarray, np.ndarray, int]:
        random = np.random.default_rng([self._seed, epoch])
        order = _shuffled(len(self._targets), random)
        lengths = self._targets[order]
        return order, np.cumsum(lengths) - lengths, int(random.integers(self._total))

    def segments(self, step: int) -> Segments:
        epoch, index = divmod(step, self.steps_per_epoch)
        order, ring_starts, turn = self._ring(epoch)
        in_lane = index * self._segment + np.arange(self._segment)
        place = self._lane_bounds[:-1, None] + in_lane
        in_ring = (place + turn) % self._total
        document = np.searchsorted(ring_starts, in_ring, side="right") - 1
        in_document = in_ring - ring_starts[document]
        return Segments(
            index=self._documents.bounds[order[document]] + in_document,
            real=place < self._lane_bounds[1:, None],
            history=np.minimum(in_document, in_lane),
        )
