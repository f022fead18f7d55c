"""Position codes that need no training."""

import torch
from torch import Tensor


def angles(positions: Tensor, size: int) -> Tensor:
    """(length,) -> (length, size / 2), with wavelengths from 2π to 10000 · 2π."""
    exponents = torch.arange(0, size, 2, device=positions.device) / size
    return positions[:, None] * 10000**-exponents


def rotations(positions: Tensor, size: int) -> Tensor:
    """Rotary positions (Su et al. 2021) as unit complex numbers, (length, size / 2)."""
    turn = angles(positions, size)
    return torch.polar(torch.ones_like(turn), turn)


def rotate(x: Tensor, by: Tensor) -> Tensor:
    """Turn each pair of neighbouring channels of x (..., length, size), which is float32."""
    return torch.view_as_real(torch.view_as_complex(torch.unflatten(x, -1, (-1, 2))) * by).flatten(-2)
