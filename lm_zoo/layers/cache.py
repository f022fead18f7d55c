"""What a network remembers while it generates."""

from collections.abc import Hashable

from torch import Tensor

_LEAST_ROOM = 32


class Cache:
    """Sequences of shape (batch, ..., length, size), which grow in place instead of being copied at each step."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Tensor, int, int]] = {}  # a buffer, and the span of it in use

    def append(self, key: Hashable, new: Tensor, keep: int | None = None) -> Tensor:
        """Add one position, and return the last `keep`; earlier ones are forgotten."""
        buffer, start, end = self._entries.get(key) or (new[..., :0, :], 0, 0)
        if end == buffer.size(-2):
            held = buffer[..., start:, :]
            start, end = 0, end - start
            buffer = new.new_empty(*new.shape[:-2], 2 * end + _LEAST_ROOM, new.size(-1))
            buffer[..., :end, :] = held
        buffer.narrow(-2, end, 1).copy_(new)
        start, end = (start if keep is None else max(start, end + 1 - keep)), end + 1
        self._entries[key] = buffer, start, end
        return buffer.narrow(-2, start, end - start)

    def latest(self, key: Hashable) -> Tensor:
        buffer, _, end = self._entries[key]
        return buffer.select(-2, end - 1)

    def keep_rows(self, rows: list[int]) -> None:
        self._entries = {key: (buffer[rows], start, end) for key, (buffer, start, end) in self._entries.items()}
