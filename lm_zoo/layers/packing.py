"""Rows of different lengths, laid end to end so that no product is spent on padding.

Whatever works on single tokens reads the flat (tokens, width) tensor. Only what mixes a row's tokens
sees padded rows, in a few grids that each hold rows of similar length.
"""

from collections.abc import Callable
from functools import partial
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


def filled_to(size: int, values: np.ndarray, filler: int = 0, dtype: type = np.int64) -> Tensor:
    """`np.pad` takes ten times as long, and on a GPU the host's time for a step is what counts."""
    filled: np.ndarray = np.empty(size, dtype)
    filled[: len(values)], filled[len(values) :] = values, filler
    return torch.from_numpy(filled)


class Grid(NamedTuple):
    cells: Tensor  # (rows, width) into the flat tokens; padding repeats a row's last token
    lengths: Tensor  # (rows,)

    def take(self, flat: Tensor) -> Tensor:
        """(tokens, ...) -> (rows, width, ...)"""
        return flat.index_select(0, self.cells.flatten()).unflatten(0, self.cells.shape)

    def real(self) -> Tensor:
        """(rows, width), False on padding."""
        return torch.arange(self.cells.size(1), device=self.cells.device) < self.lengths[:, None]


def _grids(lengths: np.ndarray, limit: int | None, static: bool) -> tuple[Grid, ...]:
    starts, borders = np.cumsum(lengths) - lengths, [0]
    for row, length in enumerate([] if static else lengths.tolist()):
        widest = lengths[borders[-1]]
        if length < 0.7 * widest and (widest - length) * (len(lengths) - row) > _WORTH_A_GRID:
            borders.append(row)
    grids = []
    for first, end in zip(borders, [*borders[1:], len(lengths)], strict=True):
        width = round_up(int(lengths[first]), 1 if static else 4)
        places = np.minimum(np.arange(min(width, limit or width)), lengths[first:end, None] - 1)
        grids.append(Grid(torch.from_numpy(starts[first:end, None] + places), torch.tensor(lengths[first:end])))
    return tuple(grids)


class Packing(NamedTuple):
    positions: Tensor  # (tokens,) within the row; the filler tokens at the end each count as position 0
    row: Tensor  # (tokens,); 0 for filler
    lengths: Tensor  # (rows,)
    grids: tuple[Grid, ...]
    back: Tensor  # (tokens,) into the grids' cells, end to end

    @classmethod
    def of(cls, lengths: np.ndarray, limit: int | None = None, static: bool = False, gridded: bool = True) -> "Packing":
        """`lengths` are in descending order, none above `limit`. `static` trades padding for fewer shapes.

        Unless `gridded`, it has no grids, and so no `map` or `reduce`.
        """
        grids = _grids(lengths, limit, static) if gridded else ()
        widths = np.array([grid.cells.size(1) for grid in grids], int).repeat([len(grid.lengths) for grid in grids])
        filled = partial(filled_to, round_up(int(lengths.sum()), 4 if static else 5))
        positions = ranges(np.zeros_like(lengths), lengths)
        return cls(
            positions=filled(positions),
            row=filled(np.repeat(np.arange(len(lengths)), lengths)),
            lengths=torch.from_numpy(lengths.copy()),
            grids=grids,
            back=filled(positions + np.repeat(np.cumsum(widths) - widths, lengths) if grids else positions),
        )

    def map(self, function: Callable[[Tensor, Grid], Tensor], flat: Tensor) -> Tensor:
        """Apply a function from (rows, width, ...) to (rows, width, ...) to (tokens, ...)."""
        cells = [function(grid.take(flat), grid).flatten(0, 1) for grid in self.grids]
        return (cells[0] if len(cells) == 1 else torch.cat(cells)).index_select(0, self.back)

    def reduce(self, function: Callable[[Tensor, Grid], Tensor], flat: Tensor) -> Tensor:
        """Apply a function from (rows, width, ...) to (rows, ...) to (tokens, ...)."""
        return torch.cat([function(grid.take(flat), grid) for grid in self.grids])
