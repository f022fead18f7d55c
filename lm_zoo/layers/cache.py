"""What a network remembers while it generates."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from lm_zoo.layers.attention import as_bias

Value = TypeVar("Value")


class Cache:
    """Sequences of shape (batch, ..., slots, size), in buffers that stay in place, so a CUDA graph can replay a step.

    All rows write to the same slot, by one clock; a row with a shorter prompt lags behind it. A sequence with a
    `limit` is a ring of its latest entries. Shapes change only from one stretch of steps to the next.
    """

    def __init__(
        self,
        device: torch.device,
        stretch: int,
        read: Sequence[int] = (0,),
        last: int | None = None,
        static: bool = False,
    ) -> None:
        """`read` tokens of each row are behind it. No position passes `last`. A graph needs it `static`."""
        self.count, self.device, self._stretch, self._last = max(read), device, stretch, last
        self._lags = self.count - torch.tensor(read if len(set(read)) > 1 else read[:1], device=device)
        self._offset = torch.zeros(1, dtype=torch.long, device=device) if static or device.type != "cpu" else None
        self.buffers: dict[Hashable, list[Tensor]] = {}
        self._constants: dict[Hashable, Any] = {}
        self._begin_stretch()

    def _begin_stretch(self) -> None:
        self.room = self.count + self._stretch
        self.clocks = torch.arange(self.count, self.room, device=self.device)[:, None]  # (steps, 1)
        self._tables: dict[Hashable, Any] = {}
        self._picked: dict[Hashable, Tensor] = {}

    def advance(self) -> None:
        self.count += 1
        if self.count == self.room:
            self._begin_stretch()
        if self._offset is not None:
            self._offset.fill_(self.count - self.room + self._stretch)
            self._picked.clear()

    def now(self, key: Hashable, tabulate: Callable[[], Tensor]) -> Tensor:
        """This step's entry of a (steps, ...) table, which is made once for the stretch."""
        if key not in self._tables:
            self._tables[key] = tabulate().unbind() if self._offset is None else tabulate()
        if self._offset is None:  # on a CPU a step costs its number of calls, and this takes none
            return self._tables[key][self.count - self.room]
        if key not in self._picked:
            self._picked[key] = self._tables[key].index_select(0, self._offset)[0]
        return self._picked[key]

    def constant(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._constants:
            self._constants[key] = compute()
        return self._constants[key]

    def positions(self) -> Tensor:
        """(steps, batch or 1)"""
        return (self.clocks - self._lags).clamp(max=self._last or self.room)

    def slots(self, limit: int | None = None) -> int:
        return min(self.room, limit or self.room)

    def ages(self, limit: int | None = None, clocks: Tensor | None = None) -> Tensor:
        """(steps, slots): how many steps ago each slot was written; more than any position if it never was."""
        slots = self.slots(limit)
        return ((self.clocks if clocks is None else clocks) - torch.arange(slots, device=self.device)) % slots

    def bias(self, reach: Tensor | None = None, limit: int | None = None) -> Tensor:
        """(steps, batch or 1, 1, 1, slots): a mask that shows each row `reach` steps back, or back to its start."""
        visible = self.ages(limit)[:, None] <= (self.positions() if reach is None else reach)[..., None]
        return as_bias(visible, torch.float32)[:, :, None, None]

    def slot(self, slots: int, every: int = 1) -> Tensor:
        """(1,): where this step writes."""
        return self.now((slots, every), lambda: self.clocks // every % slots)

    def append(self, key: Hashable, *new: Tensor, limit: int | None = None, every: int = 1) -> list[Tensor]:
        """Write each (batch, ..., 1, size) and return all the slots. It is called on one step in `every`."""
        slots = -(-self.slots(limit) // every)
        held = self.buffers.get(key) or [part[..., :0, :] for part in new]
        if more := slots - held[0].shape[-2]:
            held = self.buffers[key] = [F.pad(buffer, (0, 0, 0, more)).contiguous() for buffer in held]
        slot = self.slot(slots, every)
        return [buffer.index_copy_(-2, slot, part) for buffer, part in zip(held, new, strict=True)]

    def keep_rows(self, rows: Tensor) -> None:
        pick = partial(torch.index_select, dim=0, index=rows)
        self.buffers = {key: list(map(pick, held)) for key, held in self.buffers.items()}
        if len(self._lags) > 1:
            self._lags, self._tables = pick(self._lags), {}


class Prompts:
    """Packed prompts on their way into a cache. A network's `remember` puts what its steps would have in `kept`."""

    def __init__(self, cache: Cache, ends: Tensor, lengths: Tensor) -> None:
        """Row i is the `lengths[i]` packed tokens before `ends[i]`."""
        self._cache, self._ends, self._lengths = cache, ends[:, None], lengths[:, None]
        self.kept: dict[Hashable, Sequence[Tensor]] = {}

    def clocks(self, limit: int | None = None) -> Tensor:
        """(slots,): when each slot was written."""
        return self._cache.count - 1 - self._cache.ages(limit, self._cache.clocks[0] - 1)

    def positions(self, limit: int | None = None) -> Tensor:
        """(rows, slots): each slot's position in its row, and below 0 if the row never wrote to it."""
        return self.clocks(limit) - self._cache.count + self._lengths

    def latest(self, packed: Tensor, limit: int | None = None) -> Tensor:
        """(tokens, size) -> (rows, slots, size), with zeros in the slots that a row never wrote to."""
        positions = self.positions(limit)
        index = (positions + self._ends - self._lengths).clamp(min=0)
        return F.embedding(index, packed).masked_fill_(positions[..., None] < 0, 0)
