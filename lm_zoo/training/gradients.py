"""A forward and backward pass that a CUDA graph can hold: its gradients land in `.grad` tensors that never move."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lm_zoo.training.hardware import HALF_DTYPES, autocast
from lm_zoo.training.module import Sums, ZooModule


class _Weighed(nn.Module):
    def __init__(self, module: ZooModule) -> None:
        super().__init__()
        self.module = module

    def forward(self, *arguments: Any) -> tuple[Tensor, Sums]:
        return self.module.weighed(*arguments)


def _always_cast(network: nn.Module) -> Iterator[str]:
    """The parameters that autocast would cast at every use. A head may be tied to a table, or run in fp32."""
    for path, layer in network.named_modules():
        if type(layer).__name__ in ("Linear", "Conv1D") and "head" not in path.split("."):
            yield from (name for name, _ in layer.named_parameters(path))


class Gradients:
    def __init__(self, module: ZooModule, precision: str, accumulation: int = 1, scaler: Any = None) -> None:
        self._weighed, self._device = _Weighed(module), module.device
        self._precision, self._accumulation, self._scaler = precision, accumulation, scaler
        parameters = dict(self._weighed.named_parameters())
        self.trained = {name: parameter for name, parameter in parameters.items() if parameter.requires_grad}
        self._held = {name: torch.zeros_like(parameter) for name, parameter in self.trained.items()}
        for name, parameter in self.trained.items():
            parameter.grad = self._held[name]
        # Casting all the weights in one kernel, and all their gradients in another, saves hundreds of small ones.
        cast = _always_cast(self._weighed) if module.capturable and precision in HALF_DTYPES else ()
        self._halves = {name: parameters[name].detach().to(HALF_DTYPES[precision]) for name in cast}
        # cuDNN's RNNs would move their weights to a new buffer whenever they meet the aliases below.
        self._recurrent: list[Any] = [layer for layer in module.modules() if isinstance(layer, nn.RNNBase)]
        for layer in self._recurrent:
            layer.flatten_parameters = lambda: None

    def release(self) -> None:
        for layer in self._recurrent:
            del layer.flatten_parameters
        self._weighed.zero_grad()

    def zero(self) -> None:
        """Needed only under accumulation; without it, each pass overwrites the last."""
        torch._foreach_zero_(list(self._held.values()))

    def compute(self, batch: Any, weights: Sums, totals: Sums) -> tuple[Tensor, Sums]:
        """The gradients are those that Lightning would get from the loss that this returns."""
        halved = [name for name in self.trained if name in self._halves]
        if halved:
            torch._foreach_copy_([self._halves[n] for n in halved], [self.trained[n].detach() for n in halved])
        # Aliases, since DDP has tied the real parameters' autograd nodes to another stream.
        aliases = {name: self._halves.get(name, real).detach().requires_grad_() for name, real in self.trained.items()}
        with autocast(self._device, self._precision, cache=False):
            loss, shares = functional_call(self._weighed, self._halves | aliases, (batch, weights, totals))
        with torch.autocast(self._device.type, enabled=False):
            scaled = (self._scaler.scale(loss) if self._scaler else loss) / self._accumulation
            found = torch.autograd.grad(scaled, list(aliases.values()), materialize_grads=True)
        gradients = dict(zip(aliases, found, strict=True))
        store: Any = torch._foreach_add_ if self._accumulation > 1 else torch._foreach_copy_
        for names in (halved, [name for name in aliases if name not in self._halves]):  # a kernel takes one dtype
            if names:
                store([self._held[name] for name in names], [gradients[name].contiguous() for name in names])
        return loss.detach(), shares
