"""Reversible layers (Gomez et al. 2017): the backward pass recomputes activations instead of storing them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import get_device_states, set_device_states

# A function of one stream that is added to the other, and the parameters that it uses.
Branch = tuple[Callable[[Tensor], Tensor], list[Any]]


def couple(x1: Tensor, x2: Tensor, branches: Sequence[Branch], save_memory: bool) -> tuple[Tensor, Tensor]:
    """For each branch f in turn: (x1, x2) <- (x2, x1 + f(x2))."""
    if save_memory and torch.is_grad_enabled():
        return _Reversible.apply(
            x1, x2, branches, *(parameter for _, parameters in branches for parameter in parameters)
        )
    for function, _ in branches:
        x1, x2 = x2, x1 + function(x2)
    return x1, x2


class _Reversible(torch.autograd.Function):
    """The parameters are inputs, so their gradients reach DDP the usual way."""

    @staticmethod
    def forward(
        ctx: Any, x1: Tensor, x2: Tensor, branches: Sequence[Branch], *parameters: Tensor
    ) -> tuple[Tensor, Tensor]:
        kind = x1.device.type
        ctx.branches, ctx.random_states = branches, []
        ctx.autocast = kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        for function, _ in branches:
            ctx.random_states.append((torch.get_rng_state(), *get_device_states(x1)))
            x1, x2 = x2, x1 + function(x2)
        ctx.save_for_backward(x1, x2)
        return x1, x2

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (y1, y2), (grad1, grad2) = ctx.saved_tensors, grads
        kind = ctx.autocast[0]
        gradients: list[Tensor] = []
        for (function, parameters), (state, devices, states) in zip(
            ctx.branches[::-1], ctx.random_states[::-1], strict=True
        ):
            x2 = y1.detach().requires_grad_()
            # The same dropout and precision as the forward pass, or the inversion is off.
            with torch.random.fork_rng(devices, device_type=kind), torch.enable_grad(), torch.autocast(*ctx.autocast):
                torch.set_rng_state(state)
                if devices:
                    set_device_states(devices, states, device_type=kind)
                added = function(x2)
            through, *own = torch.autograd.grad(added, [x2, *parameters], grad2.to(added.dtype))
            y1, y2, grad1, grad2 = y2 - added.detach(), y1, grad2, grad1 + through
            gradients = own + gradients
        return grad1, grad2, None, *gradients
