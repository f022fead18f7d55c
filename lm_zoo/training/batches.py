"""The tensors that a data module hands to a module."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_zoo.data.documents import Documents, ranges
from lm_zoo.data.plans import Windows
from lm_zoo.layers.packing import Packing


class Batch(NamedTuple):
    tokens: Tensor  # (tokens,), the rows end to end
    targets: Tensor  # (tokens,), the token after each
    weights: Tensor  # (tokens,), 1 where a position is scored, 0 on context and filler
    packing: Packing
    labels: Tensor  # (rows,), -1 for no label and for filler
    documents: Tensor  # (rows,), -1 for filler


class MicroBatch(NamedTuple):
    """One slice of a step's batch."""

    batch: Any
    totals: dict[str, float]  # what each loss term's sum is divided by, counted over the whole batch
    tokens: int  # real tokens in the whole batch
    number: int  # of this slice, among all ranks' slices


def collate(
    documents: Documents, windows: Windows, limit: int | None = None, static_rows: int = 0, gridded: bool = True
) -> Batch:
    """`static_rows` asks for that many rows and for few shapes, as CUDA graphs need."""
    windows = windows[np.argsort(-windows.length, kind="stable")]
    # A filler row keeps one token, since attention over no keys is NaN.
    filler = (0, max(1, static_rows, len(windows)) - len(windows))
    packing = Packing.of(np.pad(windows.length, filler, constant_values=1), limit, static_rows > 0, gridded)
    index = ranges(documents.bounds[windows.document] + windows.offset, windows.length)
    scored = packing.positions.numpy()[: len(index)] >= np.repeat(windows.context, windows.length)

    def per_token(values: np.ndarray, dtype: type) -> Tensor:
        return torch.from_numpy(np.pad(values.astype(dtype), (0, len(packing.positions) - len(values))))

    def per_row(values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.pad(values.astype(np.int64), filler, constant_values=-1))

    return Batch(
        tokens=per_token(documents.tokens[index], np.int64),
        targets=per_token(documents.tokens.take(index + 1, mode="clip"), np.int64),
        weights=per_token(scored, np.float32),
        packing=packing,
        labels=per_row(documents.labels[windows.document]),
        documents=per_row(windows.document),
    )
