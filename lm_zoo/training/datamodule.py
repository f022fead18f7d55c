"""The data module that all workloads build on: it turns a batch plan into this rank's micro-batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from lightning import LightningDataModule

from lm_zoo.config.schema import Config
from lm_zoo.data.documents import Documents
from lm_zoo.data.plans import Cuts, RowPlan, Windows, deal, fill_batches
from lm_zoo.training.batches import Batch, MicroBatch, collate
from lm_zoo.training.spec import ModelSpec

_EVALUATION_TOKENS = {True: 3072, False: 32768}  # on a CPU, small enough to stay in its caches


class _Loader:
    """It has no length on purpose: a Lightning epoch is then whatever one pass over it yields."""

    def __init__(self, iterate: Callable[[], Iterator[Any]]) -> None:
        self._iterate = iterate

    def __iter__(self) -> Iterator[Any]:
        return self._iterate()


class DocumentDataModule(LightningDataModule):
    """Rows are documents, or windows of the longer ones; the targets are the next tokens."""

    # The steps up to the next validation. The fit supplies it, since only the fit knows where it stands.
    upcoming_steps: Callable[[], Iterable[int]]
    static_shapes = False  # few shapes of training batch, as CUDA graphs and `torch.compile` need

    def __init__(self, spec: ModelSpec, parts: dict[str, Documents] | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.parts = parts or {}

    def windows(self, documents: Documents) -> Cuts:
        return Cuts(documents.lengths - 1, self.spec.max_length)

    def totals(self, windows: Windows) -> dict[str, float]:
        """The divisor of each loss term, for a whole batch."""
        return {"loss": float(windows.length.sum())}

    def training_documents(self) -> Documents:
        return self.parts["train"]

    def plan(self, stage: str, config: Config) -> int:
        """Lay out a stage's batches, and return the number of steps in one pass over the data."""
        self.stage, self.config = stage, config
        self._documents = self.training_documents()
        self._windows = self.windows(self._documents)
        self._plan = RowPlan(len(self._windows), config.data.batch_size, config.seed)
        return self._plan.steps_per_epoch

    def micro_batches(self, step: int, slices: int, numbers: range) -> Iterator[MicroBatch]:
        """The slices `numbers` of a step's batch, when it is cut into `slices`."""
        windows = self._windows[self._plan.rows(step)]
        totals, tokens = self.totals(windows), int(windows.length.sum())
        static_rows = -(-self.config.data.batch_size // slices) if self.static_shapes else 0
        for number in numbers:
            batch = self.collate(self._documents, windows[deal(windows.length, slices, number)], static_rows)
            yield MicroBatch(batch, totals, tokens, number)

    def collate(self, documents: Documents, windows: Windows, static_rows: int = 0) -> Any:
        return collate(documents, windows, self.spec.max_length, static_rows)

    def evaluation_batches(
        self, documents: Documents, on_cpu: bool = True, rank: int = 0, ranks: int = 1
    ) -> Iterator[Batch]:
        """Every position once over all ranks. Filler gives each rank the same number of batches."""
        return self.batches(documents, self.windows(documents), on_cpu, rank, ranks)

    def batches(self, documents: Documents, cuts: Cuts, on_cpu: bool, rank: int = 0, ranks: int = 1) -> Iterator[Batch]:
        windows = cuts[np.arange(len(cuts))]
        batches = fill_batches(windows.length, _EVALUATION_TOKENS[on_cpu])
        batches += [np.arange(0)] * (-len(batches) % ranks)
        for rows in batches[rank::ranks]:
            yield self.collate(documents, windows[rows])

    def train_dataloader(self) -> _Loader:
        assert self.trainer
        rank, ranks, each = (self.trainer.global_rank, self.trainer.world_size, self.trainer.accumulate_grad_batches)

        def iterate() -> Iterator[MicroBatch]:
            for step in self.upcoming_steps():
                yield from self.micro_batches(step, ranks * each, range(rank * each, (rank + 1) * each))

        return _Loader(iterate)

    def val_dataloader(self) -> _Loader:
        assert self.trainer
        place = (self.trainer.strategy.root_device.type == "cpu", self.trainer.global_rank, self.trainer.world_size)
        return _Loader(lambda: self.evaluation_batches(self.parts["val"], *place))


class LabelledDataModule(DocumentDataModule):
    """Rows are whole texts, already cut to `data.max_length`; the targets are their labels."""

    def windows(self, documents: Documents) -> Cuts:
        return Cuts(documents.lengths, self.spec.max_length)

    def totals(self, windows: Windows) -> dict[str, float]:
        labels = self._documents.labels[windows.document]
        weights = np.array(self.spec.class_weights or [1] * len(self.spec.classes))
        return {"loss": float(weights[labels[labels >= 0]].sum())}
