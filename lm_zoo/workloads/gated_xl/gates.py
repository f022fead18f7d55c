"""How a sublayer's output y joins the stream x (Parisotto et al. 2019)."""

import torch
from torch import Tensor, nn


class ResidualGate(nn.Module):
    def __init__(self, width: int, bias: float) -> None:
        super().__init__()

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y


class OutputGate(nn.Module):
    """x + σ(W x − b) ⊙ y. A positive b starts the gate more closed."""

    def __init__(self, width: int, bias: float) -> None:
        super().__init__()
        self.opening = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.full((width,), bias))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x + nn.functional.linear(x, self.opening.weight, -self.bias).sigmoid_() * y


class GRUGate(nn.Module):
    """A GRU cell with x as its state. A positive b starts it near the identity."""

    def __init__(self, width: int, bias: float) -> None:
        super().__init__()
        self.from_y = nn.Linear(width, 3 * width, bias=False)
        self.from_x = nn.Linear(width, 2 * width, bias=False)
        self.from_reset_x = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.full((width,), bias))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        reset_y, update_y, candidate_y = self.from_y(y).chunk(3, -1)
        reset_x, update_x = self.from_x(x).chunk(2, -1)
        reset = torch.sigmoid(reset_y + reset_x)
        update = torch.sigmoid(update_y + update_x - self.bias)
        candidate = torch.tanh(candidate_y + self.from_reset_x(reset * x))
        return x + update * (candidate - x)


GATES = {"residual": ResidualGate, "output": OutputGate, "gru": GRUGate}
