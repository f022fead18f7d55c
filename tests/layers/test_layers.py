import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from lm_zoo.layers.attention import attend
from lm_zoo.layers.dropout import dropout
from lm_zoo.layers.packing import Packing
from lm_zoo.layers.token_loss import token_losses


@pytest.mark.parametrize("p", [0.05, 0.3, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(1001, 999), p)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    for lane in range(4):  # each of the four draws in a random number
        assert float(dropped.flatten()[lane::4].eq(0).float().mean()) == pytest.approx(p, abs=0.004)


@pytest.mark.parametrize("causal", [True, False])
def test_plain_attention_equals_the_fused_kernel(causal):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 4, 9, 8)
    visible = None if causal else (torch.rand(2, 1, 9, 9) < 0.5) | torch.eye(9, dtype=torch.bool)
    expected = F.scaled_dot_product_attention(q, k, v, visible, is_causal=causal)
    torch.testing.assert_close(attend(q, k, v, visible, causal, drop=1e-9), expected)
    torch.testing.assert_close(
        attend(q.bfloat16(), k.bfloat16(), v.bfloat16(), visible, causal).float(), expected, rtol=0, atol=0.04
    )


@given(st.lists(st.integers(1, 300), min_size=1, max_size=40), st.booleans())
def test_packing_maps_each_row_by_itself(lengths, static):
    lengths = np.sort(lengths)[::-1].copy()
    packing, total = Packing.of(lengths, 300, static), lengths.sum()
    flat = torch.arange(len(packing.positions))
    rows = flat[:total].split(lengths.tolist())
    assert (
        packing.map(lambda grid, _: grid.cumsum(1), flat)[:total].tolist()
        == torch.cat([row.cumsum(0) for row in rows]).tolist()
    )
    assert packing.reduce(lambda cells, grid: (cells * grid.real()).sum(1), flat).tolist() == [
        row.sum() for row in rows
    ]
    assert len(flat) <= total * (1.25 if static else 1.0625)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_token_losses_and_their_gradient_equal_the_divergence_from_the_soft_target(smoothing):
    logits, targets, weights = torch.randn(5, 7, requires_grad=True), torch.randint(7, (5,)), torch.rand(5)
    soft = torch.full((5, 7), smoothing / 6).scatter(1, targets[:, None], 1 - smoothing)
    losses = token_losses(logits, targets, smoothing), F.kl_div(logits.log_softmax(-1), soft, reduction="none").sum(-1)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss @ weights, logits) for loss in losses))
