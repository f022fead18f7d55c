"""CUDA graphs: record a micro-batch's forward and backward pass once for each shape, then replay it."""

from collections.abc import Hashable
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils import _pytree as pytree

from lm_zoo.training.hardware import autocast
from lm_zoo.training.module import Sums, ZooModule

_WARM_UP_PASSES = 2
_MOST_GRAPHS = 64  # rarer shapes run eagerly


class _Losses(nn.Module):
    def __init__(self, module: ZooModule) -> None:
        super().__init__()
        self.module = module

    def forward(self, batch: Any) -> Sums:
        return self.module.loss_sums(batch)


class Recording:
    """One shape's graph, with the buffers that it reads and writes."""

    def __init__(self, module: ZooModule, batch: Any, precision: str, pool: Any) -> None:
        self._losses, self._precision, self._device = _Losses(module), precision, module.device
        leaves, self._structure = pytree.tree_flatten(batch)
        self.inputs = [leaf.clone() for leaf in leaves]
        # Aliases of the parameters, so that recording never sets off DDP's hooks on the real ones.
        self._aliases = {
            name: parameter.detach().requires_grad_()
            for name, parameter in self._losses.named_parameters()
            if parameter.requires_grad
        }
        carried = [state.clone() for state in module.carried_state()]
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            self.replay = self._record(pool)
        parameters = dict(self._losses.named_parameters())
        assert all(alias.data_ptr() == parameters[name].data_ptr() for name, alias in self._aliases.items())
        for state, before in zip(module.carried_state(), carried, strict=True):
            state.copy_(before)

    def _record(self, pool: Any) -> Any:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP_PASSES):
                self.run()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        # Thread-local, since NCCL's watchdog thread goes on calling CUDA meanwhile.
        with torch.cuda.graph(graph, pool=pool, capture_error_mode="thread_local"):
            self.run()
        return graph.replay

    def run(self) -> None:
        """The last input holds each term's weight, with fp16's scale in it; the gradients are of their sum."""
        batch, weights = pytree.tree_unflatten(self.inputs, self._structure)
        with autocast(self._device, self._precision, cache=False):
            sums = functional_call(self._losses, self._aliases, (batch,))
        with torch.autocast(self._device.type, enabled=False):
            total = torch.stack([value * weights[name] for name, value in sums.items()]).sum()
            self.gradients = torch.autograd.grad(total, list(self._aliases.values()), materialize_grads=True)
        self.sums = {name: value.detach() for name, value in sums.items()}


class _Replayed(torch.autograd.Function):
    """Hands gradients that are already computed to autograd, and so to accumulation and DDP."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradients: tuple[Tensor, ...], scale: Tensor, *parameters: Tensor) -> Tensor:
        ctx.gradients, ctx.scale = gradients, scale
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        # New tensors, so that no .grad ever aliases a buffer that the next replay overwrites.
        return None, None, None, *torch._foreach_mul(ctx.gradients, upstream[0] / ctx.scale)


class GraphReplay(Callback):
    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._trainer, self._module = trainer, module
        self._recordings: dict[Hashable, Recording] = {}
        self._parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        # One pool for all shapes is safe, since a replay's outputs are used up before the next replay.
        self._pool = torch.cuda.graph_pool_handle() if module.device.type == "cuda" else None
        module.weighted_sums = self._weighted_sums
        # cuDNN's RNNs would move the aliases into a buffer of their own, where no update reaches them.
        self._recurrent: list[Any] = [layer for layer in module.modules() if isinstance(layer, nn.RNNBase)]
        for layer in self._recurrent:
            layer.flatten_parameters = lambda: None

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        del module.weighted_sums
        for layer in self._recurrent:
            del layer.flatten_parameters
        self._recordings.clear()

    def _weighted_sums(self, batch: Any, weights: dict[str, float]) -> tuple[Tensor, Sums]:
        module, scaler = self._module, getattr(self._trainer.precision_plugin, "scaler", None)
        one = torch.ones((), device=module.device)
        scale = scaler.scale(one) if scaler else one
        inputs = batch, {name: scale * weight for name, weight in weights.items()}
        leaves = pytree.tree_leaves(inputs)
        shape = tuple(leaf.shape for leaf in leaves)
        if shape not in self._recordings:
            if len(self._recordings) == _MOST_GRAPHS:
                return type(module).weighted_sums(module, batch, weights)
            self._recordings[shape] = Recording(module, inputs, self._trainer.precision, self._pool)
        recording = self._recordings[shape]
        torch._foreach_copy_(recording.inputs, leaves)
        recording.replay()
        sums = {name: value.clone() for name, value in recording.sums.items()}
        loss = torch.stack([value * weights[name] for name, value in sums.items()]).sum()
        return _Replayed.apply(loss, recording.gradients, scale, *self._parameters), sums
