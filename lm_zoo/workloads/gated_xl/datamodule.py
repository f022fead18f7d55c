"""Transformer-XL's data: each row of the batch is a lane that reads on through the text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_zoo.config.schema import Config
from lm_zoo.data.documents import Documents
from lm_zoo.data.plans import Cuts, LanePlan, Windows
from lm_zoo.training.batches import Batch, MicroBatch, collate
from lm_zoo.training.datamodule import DocumentDataModule
from lm_zoo.workloads.gated_xl.config import GatedXLConfig


class SegmentBatch(NamedTuple):
    tokens: Tensor  # (lanes, mix + S)
    targets: Tensor  # (lanes, S)
    weights: Tensor  # 0 past the end of a lane
    history: Tensor
    lanes: Tensor  # (lanes,), each row's place in the whole batch; filler uses the one after the last


class GatedXLDataModule(DocumentDataModule):
    def plan(self, stage: str, config: Config) -> int:
        self.config = config
        self._lanes = LanePlan(self.parts["train"], config.data.batch_size, config.data.max_length, config.seed)
        return self._lanes.steps_per_epoch

    def micro_batches(self, step: int, slices: int, numbers: range) -> Iterator[MicroBatch]:
        segments, tokens, count = (self._lanes.segments(step), self.parts["train"].tokens, self.config.data.batch_size)
        real = int(segments.real.sum())
        totals = {"loss": float(real), "peak": float((segments.real & (segments.history > 0)).any(1).sum())}
        for number in numbers:
            lanes = np.arange(number, count, slices) if number < count else np.array([count])
            index, history, scored = (
                array.take(lanes, 0, mode="clip") for array in (segments.index, segments.history, segments.real)
            )
            before = index[:, :1] + np.arange(-self.spec.options["mix"], 0)
            arrays = (
                tokens.take(np.hstack([before, index]), mode="clip").astype(np.int64),
                tokens[index + 1].astype(np.int64),
                (scored & (number < count)).astype(np.float32),
                history,
                lanes,
            )
            yield MicroBatch(SegmentBatch(*map(torch.from_numpy, arrays)), totals, real, number)

    def windows(self, documents: Documents) -> Cuts:
        """Each window first rereads all that its tokens can depend on, so windows need no shared memory."""
        segment = self.spec.max_length
        context = GatedXLConfig(**self.spec.options).context(segment)
        return Cuts(documents.lengths - 1, max(8 * context, 32 * segment), context)

    def collate(self, documents: Documents, windows: Windows, static_rows: int = 0) -> Batch:
        return collate(documents, windows, gridded=False)
