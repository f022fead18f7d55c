"""Training on CUDA graphs: one for each shape of micro-batch, one for clipping and one for the optimizer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor
from torch.utils import _pytree as pytree

from lm_zoo.training.gradients import Gradients
from lm_zoo.training.graphs import Graphs
from lm_zoo.training.module import Sums

_ALIGNMENT = 64


class StaticInputs:
    """A fixed place on the device for arrays of given shapes, which one copy fills without making the host wait."""

    def __init__(self, arrays: list[np.ndarray], device: torch.device) -> None:
        self._starts = np.cumsum([0, *(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)]).tolist()
        self._bytes = torch.empty(self._starts[-1], dtype=torch.uint8, device=device)
        self.tensors = [
            self._bytes[start : start + array.nbytes].view(torch.from_numpy(array).dtype).view(array.shape)
            for array, start in zip(arrays, self._starts, strict=False)
        ]

    def fill(self, arrays: list[np.ndarray]) -> None:
        staged = torch.empty(len(self._bytes), dtype=torch.uint8, pin_memory=self._bytes.is_cuda)
        target = staged.numpy()
        for array, start in zip(arrays, self._starts, strict=False):
            target[start : start + array.nbytes] = array.ravel().view(np.uint8)
        self._bytes.copy_(staged, non_blocking=True)


def step_at_rate(optimizer: torch.optim.Optimizer, rate: Tensor, recording: bool) -> None:
    """A graph has to read the rate from the device. Checkpoints keep the plain settings, which any device takes."""
    plain = optimizer.param_groups
    optimizer.param_groups = [group | {"lr": rate, "capturable": recording} for group in plain]
    try:
        type(optimizer).step(optimizer)
    finally:
        optimizer.param_groups = plain


class _Announced(torch.autograd.Function):
    """Adds zero to every gradient, which tells DDP that they are ready to be averaged.

    Zero and not None: autograd makes DDP's stream wait for the graph's only when it hands a tensor over.
    """

    @staticmethod
    def forward(ctx: Any, loss: Tensor, *parameters: Tensor) -> Tensor:
        ctx.shapes = [parameter.shape for parameter in parameters]
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        zero = torch.zeros_like(upstream[0])
        return None, *(zero.expand(shape) for shape in ctx.shapes)


class Replay(Callback):
    """Lightning still runs the loop. The backward pass is done by the time that `training_step` returns."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        self._accumulation, self._wrapped = trainer.accumulate_grad_batches, trainer.strategy.model is not module
        self._gradients = Gradients(module, trainer.precision, self._accumulation, scaler)
        self._inputs: dict[tuple[Any, ...], StaticInputs] = {}
        self._rate = torch.zeros((), device=module.device)
        self._graphs = module.graphs = Graphs(module.device)
        optimizer: Any = trainer.optimizers[0]
        optimizer.step, module.replayed_pass = self._optimizer_step, self._pass
        self._optimizer = optimizer

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._gradients.release()
        del self._optimizer.step, module.replayed_pass, module.graphs, self._graphs, self._gradients

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        if module.replayed_pass:  # free the graphs now, and not in the middle of a later fit
            self.on_train_end(trainer, module)

    def _pass(self, batch: Any, weights: dict[str, float], totals: dict[str, float], index: int) -> tuple[Tensor, Sums]:
        leaves, structure = pytree.tree_flatten(batch)
        factors = np.array([list(weights.values()), list(totals.values())], np.float32)
        arrays = [factors, *leaves]
        shapes = tuple(array.shape for array in arrays)
        if shapes not in self._inputs:
            self._inputs[shapes] = StaticInputs(arrays, self._graphs.device)
        self._inputs[shapes].fill(arrays)

        def compute() -> tuple[list[str], Tensor]:
            placed, *tensors = self._inputs[shapes].tensors
            by_name = (dict(zip(totals, row, strict=True)) for row in placed)
            loss, shares = self._gradients.compute(pytree.tree_unflatten(tensors, structure), *by_name)
            return list(shares), torch.stack([loss, *shares.values()])

        if self._accumulation > 1 and index % self._accumulation == 0:
            self._gradients.zero()
        names, values = self._graphs.run(shapes, compute)
        loss, *shares = values.clone().unbind()
        if self._wrapped and (index + 1) % self._accumulation == 0:
            loss = _Announced.apply(loss, *self._gradients.trained.values())
        return loss, dict(zip(names, shares, strict=True))

    def _optimizer_step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        self._rate.fill_(self._optimizer.param_groups[0]["lr"])
        self._graphs.run("optimizer", lambda: step_at_rate(self._optimizer, self._rate, self._graphs.recording))
        return loss
