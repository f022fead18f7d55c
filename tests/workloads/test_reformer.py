import numpy as np
import pytest
import torch

from lm_zoo.layers.packing import Packing
from tests.helpers import random_language_model

SMALL = [
    "model=reformer",
    "model.width=16",
    "model.head_size=8",
    "model.chunk=4",
    "model.buckets=4",
    "data.max_length=32",
]


def packed(*lengths):
    packing = Packing.of(np.array(lengths))
    return torch.randint(4, 12, packing.positions.shape, generator=torch.Generator().manual_seed(0)), packing


@torch.no_grad()
def test_lsh_equals_a_loop_over_the_rule():
    attention = random_language_model(*SMALL, "model.attention=[lsh]").network.layers[0].attention
    _, packing = packed(30, 9, 1)
    x = torch.randn(len(packing.positions), 16)
    q, v = (part.view(-1, 2, 8) for part in attention.project(attention.norm(x)).chunk(2, -1))
    mixed = torch.zeros_like(v)
    for head in range(2):
        turned = q[:, head] @ attention.rotations[0, head]
        bucket = torch.cat([turned, -turned], -1).argmax(-1)
        for i in range(40):
            keys = [j for j in range(i - packing.positions[i], i) if bucket[j] == bucket[i]][-4:] or [i]
            k = torch.nn.functional.normalize(q[keys, head], dim=-1)
            mixed[i, head] = (k @ q[i, head]).softmax(0) @ v[keys, head]
    torch.testing.assert_close(
        attention(x, packing, {})[:40], attention.out(mixed.flatten(1))[:40], rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-5), (True, 1e-2)])
@pytest.mark.parametrize("chunked", ["null", "16"])
def test_the_reversible_backward_pass_equals_plain_autograd(bf16, tolerance, chunked):
    def gradients(reversible):
        layers = "model.layers=3", "model.attention=[local,lsh,exact]", "model.hash_rounds=2", "model.dropout=0.2"
        network = random_language_model(
            *SMALL, *layers, f"model.reversible={reversible}", f"model.feed_forward_chunk={chunked}"
        ).network
        torch.manual_seed(1)
        with torch.autocast("cpu", enabled=bf16):
            network.train().head(network(*packed(30, 17, 5))).float().square().mean().backward()
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()]), torch.rand(1)

    (plain, next_draw), (recomputed, same_draw) = gradients(False), gradients(True)
    assert (plain - recomputed).norm() / plain.norm() < tolerance
    assert next_draw == same_draw


def test_reversible_layers_store_no_activations():
    def stored(layers, reversible):
        network = random_language_model(*SMALL, f"model.layers={layers}", f"model.reversible={reversible}").network
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: None):
            network(*packed(32))
        return sum(sizes)

    assert stored(2, True) == stored(6, True) < stored(2, False) < stored(6, False)


@torch.no_grad()
def test_chunked_feed_forward_changes_nothing():
    whole, chunked = (random_language_model(*SMALL, f"model.feed_forward_chunk={size}").network for size in ("null", 7))
    torch.testing.assert_close(chunked(*packed(30, 5)), whole(*packed(30, 5)))


@torch.no_grad()
def test_local_layers_equal_hugging_faces_reformer():
    from transformers import ReformerConfig, ReformerModelWithLMHead

    ours = random_language_model(*SMALL, "model.attention=[local]", "model.mix=0", "model.feed_forward=24").network
    config = ReformerConfig(
        vocab_size=12,
        hidden_size=16,
        num_attention_heads=2,
        attention_head_size=8,
        feed_forward_size=24,
        attn_layers=["local", "local"],
        local_attn_chunk_length=4,
        axial_pos_shape=[4, 8],
        axial_pos_embds_dim=[4, 12],
        max_position_embeddings=32,
        is_decoder=True,
    )
    theirs = ReformerModelWithLMHead(config).eval()
    pairs = [
        (theirs.reformer.embeddings.word_embeddings, ours.embedding),
        (theirs.reformer.encoder.layer_norm, ours.norm),
    ]
    for their, our in zip(theirs.reformer.encoder.layers, ours.layers, strict=True):
        pairs += [
            (their.attention.layer_norm, our.attention.norm),
            (their.attention.output.dense, our.attention.out),
            (their.feed_forward.layer_norm, our.feed_forward[0]),
            (their.feed_forward.dense.dense, our.feed_forward[1]),
            (their.feed_forward.output.dense, our.feed_forward[4]),
        ]
        for name, weight in zip(("query", "key", "value"), our.attention.project.weight.chunk(3), strict=True):
            getattr(their.attention.self_attention, name).weight.copy_(weight)
    for their, our in pairs:
        their.load_state_dict(our.state_dict())
    rows, columns = theirs.reformer.embeddings.position_embeddings.weights
    rows.copy_(ours.positions.rows.weight[:, None])
    columns.copy_(ours.positions.columns.weight[None])
    theirs.lm_head.decoder.weight.copy_(ours.head[1].weight)
    ours.head[1].bias.zero_()  # theirs is never added

    tokens, packing = packed(31, 18)
    logits = ours.head(ours(tokens, packing))
    for span in (slice(0, 31), slice(31, 49)):
        torch.testing.assert_close(logits[span], theirs(tokens[None, span]).logits[0], rtol=1e-4, atol=1e-5)
