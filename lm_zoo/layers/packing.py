"""Rows of different lengths, laid end to end so that no product is spent on padding.

Whatever works on single tokens reads the flat (tokens, width) tensor. Only what mixes a row's tokens
sees padded rows, in a few grids that each hold rows of similar length.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_zoo.data.documents import ranges

# A further grid costs a few more kernel calls, so it has to save at least this much padding.
_WORTH_A_GRID = 400


def round_up(n: int, bits: int) -> int:
    """The next number with `bits` significant bits. Kernels and graphs are cached by shape, so shapes are few."""
    unit = 1 << max(0, n.bit_length() - bits)
    return -(-n // unit) * unit


class Grid(NamedTuple):
    cells: Tensor  # (rows, width) into the flat tokens; padding repeats a row's last token
    lengths: Tensor  # (rows,)

    def take(self, flat: Tensor) -> Tensor:
        """(tokens, ...) -> (rows, width, ...)"""
        return flat.index_select(0, self.cells.flatten()).unflatten(0, self.cells.shape)

    def real(self) -> Tensor:
        """(rows, width), False on padding."""
        return torch.arange(self.cells.size(1), device=self.cells.device) < self.lengths[:, None]


class Packing(NamedTuple):
    positions: Tensor  # (tokens,) within the row; the filler tokens at the end each count as position 0
    row: Tensor  # (tokens,); 0 for filler
    lengths: Tensor  # (rows,)
    grids: tuple[Grid, ...]
    back: Tensor  # (tokens,) into the grids' cells, end to end

    @classmethod
    def of(cls, lengths: np.ndarray, limit: int | None = None, static: bool = False) -> "Packing":
        """`lengths` are in descending order, none above `limit`. `static` trades padding for fewer shapes."""
        starts = np.cumsum(lengths) - lengths
        borders = [0]
        for row, length in enumerate([] if static else lengths.tolist()):
            widest = lengths[borders[-1]]
            if length < 0.7 * widest and (widest - length) * (len(lengths) - row) > _WORTH_A_GRID:
                borders.append(row)
        grids, first_cells, cells = [], [], 0
        for first, end in zip(borders, [*borders[1:], len(lengths)], strict=True):
            width = round_up(int(lengths[first]), 1 if static else 4)
            width = min(width, limit or width)
            index = starts[first:end, None] + np.minimum(np.arange(width), lengths[first:end, None] - 1)
            grids.append(Grid(torch.from_numpy(index), torch.from_numpy(lengths[first:end].copy())))
            first_cells.append(cells + np.arange(end - first) * width)
            cells += index.size
        total = int(lengths.sum())

        def filled(values: np.ndarray) -> Tensor:
            return torch.from_numpy(np.pad(values, (0, round_up(total, 3 if static else 5) - total)))

        return cls(
            positions=filled(ranges(np.zeros_like(lengths), lengths)),
            row=filled(np.repeat(np.arange(len(lengths)), lengths)),
            lengths=torch.from_numpy(lengths.copy()),
            grids=tuple(grids),
            back=filled(ranges(np.concatenate(first_cells), lengths)),
        )

    def map(self, function: Callable[[Tensor, Grid], Tensor], flat: Tensor) -> Tensor:
        """Apply a function from (rows, width, ...) to (rows, width, ...) to (tokens, ...)."""
        cells = [function(grid.take(flat), grid).flatten(0, 1) for grid in self.grids]
        return (cells[0] if len(cells) == 1 else torch.cat(cells)).index_select(0, self.back)

    def reduce(self, function: Callable[[Tensor, Grid], Tensor], flat: Tensor) -> Tensor:
        """Apply a function from (rows, width, ...) to (rows, ...) to (tokens, ...)."""
        return torch.cat([function(grid.take(flat), grid) for grid in self.grids])
