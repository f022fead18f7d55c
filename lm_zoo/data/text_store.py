"""Texts on disk, end to end, so that a corpus never has to fit in memory."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

_CHUNK_BYTES = 2_000_000


class TextStore:
    def __init__(self, file: Path, bounds: np.ndarray) -> None:
        self.file = file
        self.bounds = bounds  # text i is bytes bounds[i] to bounds[i + 1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    def chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, list[str]]]:
        """The texts of ascending `rows`, a few megabytes at a time."""
        if not len(rows):
            return
        region = self.bounds[rows] // _CHUNK_BYTES
        with self.file.open("rb") as file:
            for some in np.split(rows, np.flatnonzero(np.diff(region)) + 1):
                first = file.seek(int(self.bounds[some[0]]))
                content = file.read(int(self.bounds[some[-1] + 1]) - first)
                spans = zip((self.bounds[some] - first).tolist(), (self.bounds[some + 1] - first).tolist(), strict=True)
                yield some, [content[start:end].decode() for start, end in spans]

    def read(self, rows: np.ndarray) -> list[str]:
        return [text for _, texts in self.chunks(rows) for text in texts]

    def with_cuts(self, positions: list[int]) -> tuple["TextStore", np.ndarray]:
        """A store whose texts are also cut at `positions`, and the old text of each new one."""
        cuts = np.unique(np.array(positions, np.int64))
        cuts = cuts[self.bounds[np.searchsorted(self.bounds, cuts)] != cuts]
        after, old = np.searchsorted(self.bounds, cuts), np.arange(len(self), dtype=np.int32)
        if not len(cuts):
            return self, old
        return TextStore(self.file, np.insert(self.bounds, after, cuts)), np.insert(old, after, after - 1)

    def block_starts(self, rows: np.ndarray, size: int) -> list[int]:
        """Where to cut `rows` into blocks of about `size` bytes: at a paragraph, a line, a word or a character."""
        cuts = []
        with self.file.open("rb") as file:
            for row in rows:
                start, end = int(self.bounds[row]), int(self.bounds[row + 1])
                even = np.linspace(start, end, max(1, round((end - start) / size)) + 1).astype(int)[1:]
                for position, following in pairwise(even.tolist()):
                    file.seek(position)
                    ahead = file.read((following - position) // 2)
                    breaks = [ahead.find(mark) + len(mark) for mark in (b"\n\n", b"\n", b" ") if mark in ahead]
                    cuts.append(position + (breaks[0] if breaks else _character_start(ahead)))
        return cuts

    def character_at(self, position: int) -> int:
        """The first character boundary from byte `position` on."""
        with self.file.open("rb") as file:
            file.seek(position)
            return position + _character_start(file.read(4))


def _character_start(content: bytes) -> int:
    return next((i for i, byte in enumerate(content) if byte & 0xC0 != 0x80), len(content))
