"""Cross-entropy for each token, with the gradient written out: autograd's needs three more passes over the logits."""

import math
from typing import Any

import torch
from torch import Tensor


def token_losses(logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """(tokens, vocabulary), (tokens,) -> (tokens,) in float32.

    With smoothing it is KL(soft target ‖ model), with 1 − smoothing on the true word and the rest spread evenly.
    """
    return _TokenLosses.apply(logits, targets[:, None], smoothing)


class _TokenLosses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        # Left in bf16 on a CPU, where a float32 copy would cost more than the layer that made the logits.
        log_probabilities = logits.log_softmax(-1, dtype=None if logits.is_cpu else torch.float32)
        ctx.save_for_backward(log_probabilities, targets)
        ctx.other = smoothing / (logits.size(-1) - 1)
        ctx.extra = 1 - smoothing - ctx.other  # what the true word gets more than any other
        losses = -ctx.extra * log_probabilities.gather(-1, targets)[:, 0].float()
        if not smoothing:
            return losses
        entropy = -(1 - smoothing) * math.log(1 - smoothing) - smoothing * math.log(ctx.other)
        return losses - ctx.other * log_probabilities.sum(-1).float() - entropy

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        log_probabilities, targets = ctx.saved_tensors
        # The model's probabilities less the target's.
        on_target = log_probabilities.gather(-1, targets).float().exp() - ctx.other - ctx.extra
        gradient = log_probabilities.exp()
        if ctx.other:
            gradient.sub_(ctx.other)
        gradient.scatter_(-1, targets, on_target.to(gradient.dtype))
        return gradient.mul_(upstream[0][:, None].to(gradient.dtype)), None, None
