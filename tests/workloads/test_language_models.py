"""What must hold for every language model and every kind of layer."""

import copy
import math
import random

import numpy as np
import pytest
import torch

from lm_zoo.data.documents import encode
from lm_zoo.data.tokenizers import END, PAD, START, UNKNOWN
from lm_zoo.inference import decoding, sampling
from lm_zoo.inference.decoding import Decoder
from lm_zoo.inference.sampling import Sampler, sample
from lm_zoo.inference.trained_model import TrainedModel
from lm_zoo.runs.folder import RunFolder
from lm_zoo.training import datamodule
from tests.helpers import LANGUAGE_MODELS, random_language_model, train

XL = "model=gated_xl model.width=16 model.layers=2 data.max_length=8"
REFORMER = "model=reformer model.width=16 model.head_size=8 model.chunk=4 model.buckets=4 data.max_length=64"
POOLED = "model=pooled_gpt model.width=16 model.heads=2 data.max_length=64"
KINDS = {
    "xl rotary": f"{XL} model.memory=8",
    "xl long memory, gru": f"{XL} model.memory=12 model.gate=gru",
    "xl short memory": f"{XL} model.memory=3 model.gate=residual",
    "xl original": f"{XL} model.memory=16 model.block=original model.positions=relative",
    "reformer local": f"{REFORMER} model.attention=[local]",
    "reformer lsh": f"{REFORMER} model.attention=[lsh]",
    "reformer lsh rounds": f"{REFORMER} model.attention=[lsh] model.hash_rounds=3",
    "reformer lsh factors": f"{REFORMER} model.attention=[lsh] model.buckets=36",
    "reformer exact": f"{REFORMER} model.attention=[exact]",
    "pooled": f"{POOLED} model.mix=false",
    "pooled with mix": POOLED,
    "pooled K=1": f"{POOLED} model.pool=1",
    "a user's own": f"{POOLED} model._target_=tests.helpers.Recurrent",
}


@pytest.fixture(scope="module", params=KINDS)
def module(request):
    return random_language_model(*KINDS[request.param].split())


def text(length, seed=0):
    return "".join(random.Random(seed).choices("abcdefgh", k=length))


@torch.no_grad()
def logits_of(module, one_text):
    (batch,) = module.datamodule_class(module.spec).evaluation_batches(encode([one_text], module.spec.tokenizer))
    return module.logits(batch)[: len(one_text) + 1]


def test_a_later_token_never_moves_an_earlier_logit(module):
    original = text(45)
    before = logits_of(module, original)
    for place in (0, 7, 8, 23, 44):
        changed = original[:place] + ("a" if original[place] != "a" else "b") + text(44 - place, seed=1)
        after = logits_of(module, changed)
        torch.testing.assert_close(after[: place + 1], before[: place + 1], rtol=0, atol=1e-5)
        assert (after[place + 1] - before[place + 1]).abs().max() > 1e-3


def test_a_document_scores_the_same_alone_and_in_any_batch(module):
    model = TrainedModel(RunFolder("unused"), module, torch.device("cpu"))
    texts = [text(length, seed) for seed, length in enumerate([1, 2, 9, 33, 60, 150, *[3] * 30])]
    together = model.score(texts)
    assert list(together.tokens) == [len(each) + 1 for each in texts]
    alone = [model.score(each).log_likelihood[0] for each in texts[:7]]
    np.testing.assert_allclose(together.log_likelihood[:7], alone, rtol=1e-5)
    np.testing.assert_allclose(model.score(texts[::-1]).log_likelihood[::-1], together.log_likelihood, rtol=1e-5)


def decode_and_compare(module, placed, lengths, steps, finishing=()):
    """Rows that start after prompts of these lengths. At each step in `finishing`, only the given rows stay."""
    texts = [text(length + steps + 3, seed=length % 7) for length in lengths]
    tokens = [encode([each], module.spec.tokenizer).tokens.tolist() for each in texts]
    spans = [module.prompt_span(length) for length in lengths]
    expected = torch.stack(
        [logits_of(module, each)[span.stop :][:steps] for each, span in zip(texts, spans, strict=True)]
    )
    decoder = Decoder(placed, [row[span] for row, span in zip(tokens, spans, strict=True)], steps)
    rows = list(range(len(lengths)))
    for step in range(steps):
        if step in finishing:
            decoder.keep_rows(finishing[step])
            rows = [rows[i] for i in finishing[step]]
        logits = decoder.logits([tokens[row][spans[row].stop + step] for row in rows]).cpu()
        torch.testing.assert_close(logits, expected[rows, step], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("lengths", [[0, 0], [1], [3, 3], [16], [5, 0, 20, 5, 1, 8, 13, 4]], ids=str)
@pytest.mark.parametrize("steps", [1, 2, 40])
@torch.inference_mode()
def test_cached_logits_equal_uncached(module, lengths, steps):
    decode_and_compare(module, module, lengths, steps)


@torch.inference_mode()
def test_long_prompts_are_read_in_several_batches(module, monkeypatch):
    monkeypatch.setitem(datamodule._EVALUATION_TOKENS, True, 60)
    beyond_the_memory = [] if module.longest_generation else [71, 72, 73, 150]
    decode_and_compare(module, module, [9, 47, 0, 30, 50, 47, *beyond_the_memory], 10)


@pytest.mark.parametrize("lengths", [[0] * 8, [5, 0, 12, 5, 1, 8, 9, 4]], ids=["no prompts", "prompts"])
@torch.inference_mode()
def test_replayed_decoding_equals_uncached(module, lengths, graph_device, recordings, monkeypatch):
    """While the cache grows and rows finish."""
    monkeypatch.setattr(decoding, "_STRETCH", 16)
    placed = copy.deepcopy(module).to("cuda" if graph_device == "gpu" else "cpu")
    decode_and_compare(module, placed, lengths, 48, {10: [0, 2, 3, 5, 6, 7], 20: [1, 2, 4, 5], 40: [0, 3]})
    assert len(recordings) > 25 if module.capturable else not recordings


@pytest.mark.parametrize("padding", [10_000, 8], ids=["one group", "several"])
def test_cached_generation_equals_uncached(module, padding, monkeypatch):
    """The longest prompt reaches the model's limit, if it has one, while the other rows go on."""
    monkeypatch.setattr(sampling, "_MOST_PADDING", padding)
    tokenizer, prompts = module.spec.tokenizer, ["", "abc", text(61), "hhgfedcbaab", "abc", *"abcdefgh"]
    ids = [tokenizer.encode([prompt])[0].tolist() for prompt in prompts]
    for prompt, written in zip(prompts, sample(module, ids, 12, Sampler(0), torch.Generator()), strict=True):
        expected = []
        while len(expected) < 12 and END not in expected and len(prompt) + len(expected) != module.longest_generation:
            logits = logits_of(module, prompt + tokenizer.decode(expected))[-1]
            logits[[PAD, UNKNOWN, START]] = -math.inf
            expected.append(int(logits.argmax()))
        assert written == expected


@pytest.mark.parametrize(
    "kind", ["xl rotary", "xl original", "reformer local", "reformer lsh", "reformer exact", "pooled with mix"]
)
def test_loss_on_random_tokens_stays_at_the_entropy(kind, tmp_path):
    (tmp_path / "noise.txt").write_text("".join(f"{text(60, seed)}\n" for seed in range(600)))
    overrides = (
        "hardware=cpu data.document=line data.tokenizer=char trainer.max_steps=60 optimizer.lr=0.02 data.batch_size=16"
    )
    run = train(tmp_path / "run", *KINDS[kind].split(), *overrides.split(), f"data.path={tmp_path}/noise.txt")
    entropy = math.log(8) * 60 / 61  # the end token is the one that can be foreseen
    assert entropy - 0.005 < run.results()["metrics"]["val/loss"] < entropy + 0.2


@pytest.mark.parametrize("workload", LANGUAGE_MODELS)
def test_held_out_loss_does_not_depend_on_the_batch_size(workload, trained):
    frozen = "optimizer.lr=1e-12", "trainer.max_steps=1"
    losses = [
        trained(workload, *frozen, f"data.batch_size={size}").results()["metrics"]["val/loss"] for size in (3, 17)
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-6)
