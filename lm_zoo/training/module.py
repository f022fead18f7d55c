"""The LightningModule that all workloads build on: losses and metrics that no slicing can change."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning import LightningModule
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from lm_zoo.config.schema import Config
from lm_zoo.data.documents import Documents
from lm_zoo.errors import UserError
from lm_zoo.training.batches import Batch, MicroBatch
from lm_zoo.training.checkpoints import PROGRESS_KEY
from lm_zoo.training.datamodule import DocumentDataModule
from lm_zoo.training.graphs import Graphs
from lm_zoo.training.optimizers import build_optimizer
from lm_zoo.training.progress import Progress
from lm_zoo.training.spec import ModelSpec

Sums = dict[str, Tensor]


def _add(totals: Sums, more: Sums) -> None:
    for name, value in more.items():
        totals[name] = totals.get(name, 0) + value.cpu().double()


class ZooModule(LightningModule):
    """A workload returns sums, never means; the divisors come from the batch plan."""

    datamodule_class: ClassVar[type[DocumentDataModule]] = DocumentDataModule
    # The fits of one run, in order. Only the last one's metrics are the run's.
    stages: tuple[str, ...] = ("main",)
    # Options that do not change what the weights mean, and so may differ from those of `init_from`.
    training_options: ClassVar[tuple[str, ...]] = ()
    # What to suggest when a run is going to be long.
    faster_settings = "a lower trainer.max_epochs, data.limit=N, or a GPU"
    # Whether CUDA graphs may replay it unasked: shapes alone decide its kernels, and it never reads a value.
    capturable = False
    recomputes = False  # see `ModelConfig.recomputes`
    # `Replay` sets these two while it runs.
    graphs = Graphs(torch.device("cpu"), enabled=False)
    replayed_pass: Callable[..., tuple[Tensor, Sums]] | None = None
    network: Any
    progress: Progress  # during a fit
    backbone: dict[str, Any] | None = None  # saved with the run, and handed back in the spec

    def __init_subclass__(cls) -> None:
        cls.capturable = vars(cls).get("capturable", False)  # not inherited: a subclass may add what no graph holds

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.stage, self.stage_config = self.stages[-1], spec.config
        self.loss_weights: dict[str, float] = {}  # of terms other than "loss"
        self.validation: dict[str, Any] = {}

    # What a workload defines.

    def loss_sums(self, batch: Any) -> Sums:
        """Each loss term, summed over the batch. "loss" is the main one."""
        raise NotImplementedError

    def measure(self, batch: Any) -> Sums:
        """Sums over a held-out batch, which `summarize` gets added up over the whole split."""
        raise NotImplementedError

    def summarize(self, sums: Sums, documents: Documents) -> dict[str, Any]:
        raise NotImplementedError

    def embedding_sums(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """(rows, size) and (rows,): a document's vector is the sum of its rows' first over that of their second."""
        raise NotImplementedError

    # What a workload may add to.

    def start_fresh(self, datamodule: Any) -> None:
        """Called once, before a new run's first step: load or derive what is not random."""

    def adopt(self, source: "ZooModule") -> None:
        """Take another module's weights. A head for other classes stays as it is."""
        theirs = source.spec.config
        own, weights = self.network.state_dict(), source.network.state_dict()
        if source.spec.classes != self.spec.classes:
            weights |= {name: own[name] for name in self.class_specific()}
        wanted = [
            f"model.{key}={value}"
            for key, value in theirs.model.items()
            if key not in ("dropout", *self.training_options) and value != self.spec.config.model.get(key)
        ]
        shapes = [{name: value.shape for name, value in state.items()} for state in (own, weights)]
        if wanted or shapes[0] != shapes[1]:
            settings = " ".join(wanted) or f"data.max_length={theirs.data.max_length}"
            raise UserError(f"init_from: its weights do not fit this model. That run has {settings}.")
        self.network.load_state_dict(weights)

    def class_specific(self) -> list[str]:
        """The entries of the network's state that depend on the class list."""
        return []

    def enter_stage(self, stage: str, config: Config) -> None:
        self.stage, self.stage_config = stage, config

    def further_metrics(self, documents: Documents) -> dict[str, float]:
        """Metrics too slow for every validation, measured on the finished model."""
        return {}

    def exported_network(self) -> nn.Module:
        """The module whose state an export holds."""
        return self.network

    def export_extras(self, folder: Path) -> None:
        """Add the files that another library needs to an export."""

    # Lightning's hooks.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return build_optimizer(self.network, self.stage_config.optimizer, str(self.trainer.precision))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if self.replayed_pass and isinstance(batch, MicroBatch):  # as arrays, which DDP leaves on the host too
            return batch._replace(batch=pytree.tree_map(Tensor.numpy, batch.batch))
        return batch if device.type == "cpu" else move_data_to_device(batch, device)

    def training_step(self, micro: MicroBatch, batch_idx: int) -> dict[str, Any]:
        # Lightning divides by the accumulation and DDP by the ranks. Undoing both leaves the batch's mean.
        slices = self.trainer.world_size * self.trainer.accumulate_grad_batches
        totals = {name: total or 1 for name, total in micro.totals.items()}
        weights = {name: slices * self.loss_weights.get(name, 1) / total for name, total in totals.items()}
        if self.replayed_pass:
            loss, shares = self.replayed_pass(micro.batch, weights, totals, batch_idx)
        else:
            loss, shares = self.weighed(micro.batch, weights, totals)
        return {"loss": loss, "shares": shares}

    def weighed(self, batch: Any, weights: dict[str, Any], totals: dict[str, Any]) -> tuple[Any, Sums]:
        """The loss to differentiate, and this slice's share of each term's mean."""
        sums = self.loss_sums(batch)
        shares = {name: value.detach() / totals[name] for name, value in sums.items()}
        return sum(value * weights[name] for name, value in sums.items()), shares

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if loss.requires_grad or not self.replayed_pass:
            super().backward(loss, *args, **kwargs)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: torch.optim.Optimizer) -> None:
        if not self.replayed_pass:  # graphs write to the `.grad` tensors, so those have to stay
            optimizer.zero_grad()

    def on_validation_model_zero_grad(self) -> None:
        if not self.replayed_pass:
            self.zero_grad()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[PROGRESS_KEY] = asdict(self.progress)

    def on_validation_epoch_start(self) -> None:
        self._sums: Sums = {}

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        _add(self._sums, self.measure(batch))

    def on_validation_epoch_end(self) -> None:
        if self.trainer.world_size > 1:
            self._sums = {
                name: self.trainer.strategy.reduce(value.to(self.device), reduce_op="sum").cpu()
                for name, value in self._sums.items()
            }
        self.validation = self.summarize(self._sums, self.trainer.datamodule.parts["val"])  # type: ignore[attr-defined]
        for name, value in scalars(self.validation).items():  # for the user's own callbacks
            self.log(f"val/{name}", value, logger=False)

    @torch.inference_mode()
    def evaluate(self, batches: Iterable[Any], documents: Documents) -> dict[str, Any]:
        sums: Sums = {}
        for batch in batches:
            _add(sums, self.measure(batch))
        return self.summarize(sums, documents)


def scalars(summary: dict[str, Any]) -> dict[str, float]:
    """The metrics of a summary, without its count and its tables."""
    return {name: value for name, value in summary.items() if isinstance(value, float)}
