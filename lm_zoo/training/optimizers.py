"""Build the optimizer that a config names, and clip its gradients."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lm_zoo.config.optimization import MuonConfig, OptimizerConfig, SGDConfig
from lm_zoo.training.muon import Muon

_THINNEST_MATRIX = 8


def _roles(network: nn.Module) -> Iterator[tuple[nn.Parameter, str]]:
    """Each trainable parameter as a "hidden" matrix, another "table", or a "vector": a bias or a norm's gain."""
    for path, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        owner, _, name = path.rpartition(".")
        if parameter.ndim < 2 or name.endswith("bias"):
            yield parameter, "vector"
        elif isinstance(network.get_submodule(owner), nn.Embedding) or "head" in owner.split("."):
            yield parameter, "table"
        else:
            is_map = parameter.ndim == 2 and "weight" in name and min(parameter.shape) >= _THINNEST_MATRIX
            yield parameter, "hidden" if is_map else "table"


def build_optimizer(network: nn.Module, config: OptimizerConfig, precision: str) -> torch.optim.Optimizer:
    roles = list(_roles(network))
    groups: list[dict[str, Any]] = [
        {"params": members, "role": role, "weight_decay": 0.0 if role == "vector" else config.weight_decay}
        for role in ("hidden", "table", "vector")
        if (members := [parameter for parameter, its_role in roles if its_role == role])
    ]
    if isinstance(config, MuonConfig):
        dtype = torch.bfloat16 if precision == "bf16-mixed" else torch.float32
        return Muon(groups, config.lr, config.momentum, config.betas, config.eps, dtype)
    optimizer: Any
    if isinstance(config, SGDConfig):
        optimizer = torch.optim.SGD(groups, config.lr, config.momentum, fused=True)
    else:
        kind = torch.optim.AdamW if config.name == "adamw" else torch.optim.Adam
        optimizer = kind(groups, config.lr, config.betas, config.eps, fused=True)
    # A fused step would unscale fp16 gradients itself, which is too late for clipping.
    optimizer._step_supports_amp_scaling = False
    return optimizer


def clip_gradients(optimizer: torch.optim.Optimizer, limit: float | None, may_look: bool = False) -> Tensor:
    """Returns their norm before clipping. `may_look` reads it, which is free on a CPU and often saves a pass."""
    gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
    norm = torch.nn.utils.get_total_norm(gradients, foreach=not gradients[0].is_mps)
    if limit:
        shrink = (limit / (norm + 1e-6)).clamp(max=1)
        if not (may_look and shrink == 1):
            torch._foreach_mul_(gradients, shrink)
    return norm
