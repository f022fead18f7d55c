import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lm_zoo
from lm_zoo.data.documents import encode
from lm_zoo.data.placeholders import with_placeholders
from lm_zoo.workloads.gated_xl.attention import Geometry
from lm_zoo.workloads.gated_xl.datamodule import SegmentBatch
from lm_zoo.workloads.gated_xl.gates import GRUGate, OutputGate
from tests.helpers import random_language_model, train

SMALL = ["model.width=16", "model.layers=2", "data.max_length=4", "model.memory=6", "data.batch_size=2"]
ORIGINAL = ["model.block=original", "model.positions=relative"]


@pytest.mark.parametrize("scale", ["head", "width"])
@torch.no_grad()
def test_relative_attention_equals_a_loop_over_the_formula(scale):
    module = random_language_model(*SMALL, *ORIGINAL, f"model.score_scale={scale}")
    attention, (memory, segment, width, size) = module.network.blocks[0].attention, (6, 4, 16, 8)
    h = torch.randn(1, memory + segment, width)
    geometry = Geometry.of(module.config, segment, memory + segment, 6, torch.full((1, segment), 6))
    output, _ = attention(h[:, memory:], *attention.keys_and_values(h, geometry), geometry)

    q, (k, v) = attention.query(h[0]), attention.key_value(h[0]).chunk(2, -1)
    mixed = torch.zeros(segment, width)
    for head in range(2):
        own, u, w = (
            slice(head * size, (head + 1) * size),
            attention.content_bias[head, 0],
            attention.position_bias[head, 0],
        )
        for i in range(segment):
            keys, scores = [j for j in range(memory + segment) if 0 <= memory + i - j <= 6], []
            for j in keys:
                turns = [(memory + i - j) / 10000 ** (2 * c / width) for c in range(width // 2)]
                r = attention.position(torch.tensor([f(turn) for turn in turns for f in (math.sin, math.cos)]))
                score = (q[memory + i, own] + u) @ k[j, own] + (q[memory + i, own] + w) @ r[own]
                scores.append(score / math.sqrt(size if scale == "head" else width))
            mixed[i, own] = torch.stack(scores).softmax(0) @ v[keys, own]
    torch.testing.assert_close(output[0], attention.out(mixed), rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_rotary_attention_equals_a_loop_over_the_formula():
    module = random_language_model(*SMALL, "model.heads=1")
    attention, h = module.network.blocks[0].attention, torch.randn(1, 5, 16)
    geometry = Geometry.of(module.config, 5, 5, 5, torch.arange(5)[None])
    output, _ = attention(h, *attention.keys_and_values(h, geometry), geometry)
    q, (k, v) = attention.query(h[0]), attention.key_value(h[0]).chunk(2, -1)
    q, k = F.layer_norm(q, (16,)), F.layer_norm(k, (16,))

    def score(i, j):
        turns = [(j - i) / 10000 ** (2 * c / 16) for c in range(8)]
        turn = torch.block_diag(
            *(torch.tensor([[math.cos(a), -math.sin(a)], [math.sin(a), math.cos(a)]]) for a in turns)
        )
        return q[i] @ turn @ k[j] / 4

    mixed = torch.stack([torch.stack([score(i, j) for j in range(i + 1)]).softmax(0) @ v[: i + 1] for i in range(5)])
    torch.testing.assert_close(output[0], attention.out(mixed), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("style", [[], ORIGINAL], ids=["modern", "original"])
@torch.no_grad()
def test_segments_with_memory_equal_one_pass_with_the_same_window(style):
    network = random_language_model(*SMALL, *style).network
    tokens, history = torch.randint(4, 12, (2, 24)), torch.arange(24).expand(2, -1)
    before = torch.cat([torch.randint(4, 12, (2, 4)), tokens], 1)  # what the mix must not see
    one_pass = network(before, history, torch.zeros(2, 2, 0, 16)).hidden
    memory, pieces = torch.randn(2, 2, 6, 16), []  # what an earlier document left must not matter
    for start in range(0, 24, 4):
        hidden, memory, _ = network(before[:, start : start + 8], history[:, start : start + 4], memory)
        pieces.append(hidden)
    torch.testing.assert_close(torch.cat(pieces, 1), one_pass, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(
        network.read(tokens.flatten(), history.flatten()), one_pass.flatten(0, 1), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("memory", [0, 3, 6])
@torch.no_grad()
def test_evaluation_windows_equal_one_reading_of_a_long_document(memory):
    module = random_language_model(*SMALL, f"model.memory={memory}")
    documents = encode(["".join(random.Random(0).choices("abcdefgh", k=700))], module.spec.tokenizer)
    datamodule = module.datamodule_class(module.spec)
    assert len(datamodule.windows(documents)) > 3
    tokens = torch.from_numpy(documents.tokens).long()
    whole = F.cross_entropy(module.network.head(module.network.read(tokens[:-1], torch.arange(701))), tokens[1:])
    summary = module.evaluate(datamodule.evaluation_batches(documents), documents)
    assert (summary["count"], summary["loss"]) == (701, pytest.approx(float(whole), rel=1e-5))


@pytest.mark.parametrize(("memory", "solves"), [(16, True), (0, False)])
def test_memory_solves_a_copy_task_whose_lag_exceeds_the_segment(memory, solves, tmp_path):
    rng = random.Random(0)
    lines = [f"{rng.randrange(1000):03}{(letter := rng.choice('abcd'))}........>{letter}" for _ in range(1500)]
    (tmp_path / "copy.txt").write_text("\n".join(lines))
    overrides = "hardware=cpu data.document=line model.layers=1 model.mix=0 model.width=32 data.max_length=8"
    overrides += " trainer.max_steps=150"
    run = train(
        tmp_path / "run",
        *overrides.split(),
        f"model.memory={memory}",
        "optimizer.lr=0.02",
        f"data.path={tmp_path}/copy.txt",
    )
    copies = lm_zoo.load(run.path).generate([line[:-1] for line in lines[:100]], max_tokens=1, temperature=0)
    accuracy = np.mean([copy == line for copy, line in zip(copies, lines, strict=False)])
    assert accuracy > 0.95 if solves else accuracy < 0.45


def segment_batch(history):
    tokens = torch.randint(4, 12, (2, 9), generator=torch.Generator().manual_seed(0))
    return SegmentBatch(
        tokens[:, :-1], tokens[:, 5:], torch.tensor([[1.0] * 4, [1, 1, 1, 0]]), history, torch.arange(2)
    )


def test_the_peak_penalty_leaves_out_single_key_and_padded_queries():
    module = random_language_model(*SMALL, *ORIGINAL, "model.peak_penalty=4")
    batch = segment_batch(torch.arange(4).expand(2, -1))
    weights = torch.stack(module.network(batch.tokens, batch.history, module.memory[:, :2]).weights)
    expected = weights[:, 0, :, 1:4].amax((-1, -2)).mean() + weights[:, 1, :, 1:3].amax((-1, -2)).mean()
    assert weights[:, :, :, 0].amax(-1).eq(1).all()
    torch.testing.assert_close(module.loss_sums(batch)["peak"], expected)


def test_token_weights_scale_their_targets_loss():
    module = random_language_model(*SMALL, "model.token_weights={a: 3, b: 0}")
    batch = segment_batch(torch.arange(4).expand(2, -1))
    logits = module.network.head(module.network(batch.tokens, batch.history, module.memory[:, :2]).hidden)
    table = torch.tensor([1, 1, 1, 1, 3, 0, 1, 1, 1, 1, 1, 1.0])
    expected = (F.cross_entropy(logits.mT, batch.targets, table, reduction="none") * batch.weights).sum()
    torch.testing.assert_close(module.loss_sums(batch)["loss"], expected)


@pytest.mark.parametrize("gate", [OutputGate, GRUGate])
def test_a_high_bias_starts_a_gate_at_the_identity(gate):
    x, y = torch.randn(2, 3, 8)
    torch.testing.assert_close(gate(8, 30.0)(x, y), x)
    assert not torch.allclose(gate(8, 0.0)(x, y), x, atol=0.05)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to jo.e+x@mail.example.org.", "Write to <email>."),
        ("See https://example.org/a?b=1, or www.example.org.", "See <url>, or <url>."),
        ("US$25.5 million, €40 or 1,000 dollars", "<money>, <money> or <money>"),
        ("Call +234 (80) 555-0100 now", "Call <phone> now"),
        ("In 1999, 3.14 and 12-14 stay", "In 1999, 3.14 and 12-14 stay"),
    ],
)
def test_placeholders(text, expected):
    assert with_placeholders(text) == expected
