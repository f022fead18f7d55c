import numpy as np
import pytest
import torch

from lm_zoo.layers.packing import Packing
from tests.helpers import random_language_model

SMALL = ["model=pooled_gpt", "model.width=16", "model.heads=2", "data.max_length=16"]


@pytest.mark.parametrize("pool", [1, 5])
@torch.no_grad()
def test_pooled_attention_equals_a_loop_over_the_formula(pool):
    attention = random_language_model(*SMALL, f"model.pool={pool}").network.layers[0].attention
    e = torch.randn(13, 16)
    projected = attention.project(e).view(13, 3, 2, 8)
    windows = [projected[max(0, m * pool - pool + 1) : m * pool + 1].sum(0) / pool for m in range(-(-13 // pool))]
    q, k, v = torch.stack(windows).unbind(1)
    expected = []
    for t in range(13):
        m = t // pool
        heads = [(k[: m + 1, h] @ q[m, h] / 8**0.5).softmax(0) @ v[: m + 1, h] for h in range(2)]
        expected.append(attention.out(torch.cat([attention.upsample(head) for head in heads])))
    torch.testing.assert_close(attention(e[None])[0], torch.stack(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("mix", "seen"), [(False, [0, 1, 2, 3, 4, 5, 9]), (True, list(range(10)))])
@torch.no_grad()
def test_the_mix_closes_the_blind_spot(mix, seen):
    network, packing = random_language_model(*SMALL, f"model.mix={mix}").network, Packing.of(np.array([16]))
    tokens = torch.full((16,), 4)
    moved = [
        network(tokens.index_fill(0, torch.tensor(t), 5), packing)[9] - network(tokens, packing)[9] for t in range(16)
    ]
    assert [t for t, change in enumerate(moved) if change.abs().max() > 1e-5] == seen


def test_long_texts_are_windowed_or_dropped(trained, data):
    import lm_zoo

    windowed, dropped = (lm_zoo.load(trained("pooled_gpt", *more).path) for more in ([], ["data.overlong=drop"]))
    assert dropped.eval()["count"] < windowed.eval()["count"]
    assert "Dropped documents over 12 tokens" in dropped.run.log.read_text()
    longest = max((data / "lines.txt").read_text().splitlines(), key=len)
    assert dropped.score(longest).tokens[0] == len(dropped.spec.tokenizer.encode([longest])[0]) + 1 > 12
