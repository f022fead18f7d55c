"""Scaled dot-product attention, by whichever route is fastest on the device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lm_zoo.layers.dropout import dropout

_SMALL_SCORES = 512 * 512
_MANY_KEYS = 100_000  # values in all
# cuDNN compiles a kernel for every new shape.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask to add to the scores: 0 where a key is visible, minus infinity elsewhere. A bias stays as it is."""
    return (
        torch.full_like(visible, -math.inf, dtype=dtype).masked_fill_(visible, 0)
        if visible.dtype == torch.bool
        else visible
    )


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    visible: Tensor | None = None,
    causal: bool = False,
    drop: float = 0.0,
    scale: float | None = None,
) -> Tensor:
    """q: (batch, heads, queries, size); k, v: (batch, heads, keys, size); every query must see a key."""
    queries, keys = q.shape[-2], k.shape[-2]
    if q.is_cuda:
        return _fused(q, k, v, visible, causal, drop, scale or q.size(-1) ** -0.5)
    # On a CPU, plain products beat the fused kernel: several times over in bf16 and with dropout, and in decoding.
    plain = v.dtype == torch.bfloat16 or drop or (queries == 1 and k.numel() > _MANY_KEYS)
    if not (q.is_cpu and plain and queries * keys <= _SMALL_SCORES):
        return F.scaled_dot_product_attention(q, k, v, visible, drop, is_causal=causal, scale=scale)
    scores = (q * (scale or q.size(-1) ** -0.5)) @ k.mT
    if causal:
        visible = torch.ones(queries, keys, dtype=torch.bool).tril()
    if visible is not None:
        scores = scores.add_(as_bias(visible, scores.dtype))
    return dropout(scores.softmax(-1), drop) @ v


def _fused(q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, causal: bool, drop: float, scale: float) -> Tensor:
    size = q.size(-1)
    if size % 8:  # the fused kernels take no other sizes
        q, k, v = (F.pad(x, (0, -size % 8)) for x in (q, k, v))
    with sdpa_kernel(_WITHOUT_CUDNN):
        mixed = F.scaled_dot_product_attention(q, k, v, visible, drop, is_causal=causal, scale=scale)
    return mixed[..., :size] if size % 8 else mixed


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(..., length, heads * size) -> (..., heads, length, size)"""
    return torch.unflatten(x, -1, (heads, -1)).transpose(-2, -3)


def merge_heads(x: Tensor) -> Tensor:
    """(..., heads, length, size) -> (..., length, heads * size)"""
    return x.transpose(-2, -3).flatten(-2)


def split_qkv(x: Tensor, heads: int, parts: int = 3) -> tuple[Tensor, ...]:
    """(..., length, parts * heads * size) -> `parts` tensors (..., heads, length, size)"""
    return split_heads(x, parts * heads).chunk(parts, -3)


def with_preceding(chunks: Tensor, count: int) -> Tensor:
    """(..., n, chunk, size) -> (..., n, (count + 1) * chunk, size): each chunk after the `count` before it."""
    padded = F.pad(chunks, (0, 0, 0, 0, count, 0))
    return torch.cat([padded.narrow(-3, shift, chunks.size(-3)) for shift in range(count + 1)], -2)
