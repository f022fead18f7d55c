"""Muon (Jordan et al. 2024) for the hidden matrices and AdamW for the rest, as one optimizer."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of (count, short, long) matrices towards 1 with five Newton-Schulz steps."""
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Updates are scaled to AdamW's usual size (Liu et al. 2025), so one rate serves both."""

    def __init__(
        self,
        groups: list[dict[str, Any]],
        lr: float,
        momentum: float,
        betas: tuple[float, float],
        eps: float,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(groups, {"lr": lr, "momentum": momentum, "betas": betas, "eps": eps, "fused": True})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            if parameters := [parameter for parameter in group["params"] if parameter.grad is not None]:
                (self._muon if group["role"] == "hidden" else self._adamw)(parameters, group)
        return loss

    def _slots(self, parameters: list[Tensor], name: str, scalar: bool = False) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = parameter.new_zeros(() if scalar else parameter.shape)
        return [self.state[parameter][name] for parameter in parameters]

    def _muon(self, parameters: list[Any], group: dict[str, Any]) -> None:
        gradients, averages = ([parameter.grad for parameter in parameters], self._slots(parameters, "momentum"))
        torch._foreach_lerp_(averages, gradients, 1 - group["momentum"])
        directions = torch._foreach_lerp(gradients, averages, group["momentum"])  # Nesterov
        if group["weight_decay"]:
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
        by_shape = defaultdict(list)
        for parameter, direction in zip(parameters, directions, strict=True):
            by_shape[parameter.shape].append((parameter, direction))
        for (rows, columns), members in by_shape.items():
            stack = torch.stack([direction for _, direction in members]).to(self.dtype)
            updates = orthogonalize(stack.mT).mT if rows > columns else orthogonalize(stack)
            updates = updates.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
            updates.mul_(group["lr"] * (-0.2 * max(rows, columns) ** 0.5))  # in a CUDA graph the rate is a tensor
            torch._foreach_add_([parameter for parameter, _ in members], updates.unbind())

    def _adamw(self, parameters: list[Any], group: dict[str, Any]) -> None:
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            self._slots(parameters, "exp_avg"),
            self._slots(parameters, "exp_avg_sq"),
            [],
            self._slots(parameters, "step", scalar=True),
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            maximize=False,
        )
