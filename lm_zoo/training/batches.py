"""The tensors that a data module hands to a module."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from lm_zoo.data.documents import Documents, ranges
from lm_zoo.data.plans import Windows
from lm_zoo.layers.packing import Packing, filled_to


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
    rows = max(1, static_rows, len(windows))
    # A filler row keeps one token, since attention over no keys is NaN.
    packing = Packing.of(filled_to(rows, windows.length, 1).numpy(), limit, static_rows > 0, gridded)
    index, size = ranges(documents.bounds[windows.document] + windows.offset, windows.length), len(packing.positions)
    scored = packing.positions.numpy()[: len(index)] >= np.repeat(windows.context, windows.length)
    return Batch(
        tokens=filled_to(size, documents.tokens[index]),
        targets=filled_to(size, documents.tokens.take(index + 1, mode="clip")),
        weights=filled_to(size, scored, dtype=np.float32),
        packing=packing,
        labels=filled_to(rows, documents.labels[windows.document], -1),
        documents=filled_to(rows, windows.document, -1),
    )
