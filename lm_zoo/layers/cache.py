"""What a network remembers while it generates."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

Value = TypeVar("Value")


class Cache:
    """Sequences of shape (batch, ..., slots, size), in buffers that stay in place, so a CUDA graph can replay a step.

    A sequence with a `limit` is a ring of its latest positions. Slots that were never written hold zeros.
    Shapes change only when the positions outgrow `room`, which then doubles.
    """

    def __init__(self, device: torch.device, room: int = 32) -> None:
        self.room, self.count = room, 0
        self.position = torch.zeros(1, dtype=torch.long, device=device)  # `count`, where a graph can read it
        self._buffers: dict[Hashable, Tensor] = {}
        self._constants: dict[Hashable, Any] = {}
        self._of_step: dict[Hashable, Any] = {}

    def advance(self) -> None:
        self.count += 1
        self.position += 1
        self._of_step.clear()
        if self.count == self.room:
            self.room *= 2
            self._constants.clear()

    def slots(self, limit: int | None = None) -> int:
        return min(self.room, limit or self.room)

    def append(self, key: Hashable, new: Tensor, limit: int | None = None) -> Tensor:
        """Write (batch, ..., 1, size) at the current position, and return all the slots."""
        slots, buffer = self.slots(limit), self._buffers.get(key)
        if buffer is None or buffer.size(-2) < slots:
            held = new[..., :0, :] if buffer is None else buffer
            buffer = self._buffers[key] = F.pad(held, (0, 0, 0, slots - held.size(-2))).contiguous()
        slot = self.position if slots == self.room else self.shared(("slot", slots), lambda: self.position % slots)
        return buffer.index_copy_(-2, slot, new)

    def held(self, key: Hashable) -> Tensor:
        return self._buffers[key]

    def ages(self, limit: int | None = None) -> Tensor:
        """(1, slots): how many positions ago each slot was written, and more than `position` if it never was."""
        slots = self.slots(limit)
        return self.shared(("ages", slots), lambda: (self.position - self._places(slots)) % slots)

    def written(self) -> Tensor:
        """(1, slots) of a sequence with no limit: True up to the current position."""
        return self.shared("written", lambda: self._places(self.room) <= self.position)

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Computed once for all the layers of this step."""
        if key not in self._of_step:
            self._of_step[key] = compute()
        return self._of_step[key]

    def constant(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Computed once for all steps, until the room grows."""
        if key not in self._constants:
            self._constants[key] = compute()
        return self._constants[key]

    def by_position(self, key: Hashable, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """(1, ...): a function of positions alone, tabulated, at the current one."""
        return self.constant(key, lambda: compute(self._places(self.room)[0])).index_select(0, self.position)

    def keep_rows(self, rows: list[int]) -> None:
        self._buffers = {key: buffer[rows] for key, buffer in self._buffers.items()}

    def _places(self, slots: int) -> Tensor:
        return self.constant(("places", slots), lambda: torch.arange(slots, device=self.position.device)[None])
