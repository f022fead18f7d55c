import json

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn import metrics

import lm_zoo
from lm_zoo.data.prepared import prepare
from lm_zoo.errors import UserError
from lm_zoo.training.checkpoints import read_checkpoint
from tests.helpers import CLASSIFIERS, CUES, train, weights

LEARNED = "trainer.max_steps=120", "trainer.val_check_interval=60"


def backbone(trained, data, family):
    return trained("review_rating", f"model.backbone={data}/{family}")


@pytest.mark.parametrize("kind", ["gpt2", "bert", "distilbert", "latent_sentiment"])
def test_a_prediction_is_the_same_alone_and_in_any_batch(kind, trained, data):
    model = lm_zoo.load((trained(kind) if kind in CLASSIFIERS else backbone(trained, data, kind)).path)
    texts = [*pd.read_csv(data / "labelled.csv").text, "cat", "<|endoftext|> [SEP]", "dog " * 100]
    together = model.predict(texts).filter(like="p_")
    alone = pd.concat([model.predict(text).filter(like="p_") for text in texts[-8:]])
    np.testing.assert_allclose(alone, together[-8:], atol=1e-5)
    assert together.iloc[:, 0].std() > 1e-4


@pytest.mark.parametrize("family", ["gpt2", "bert", "distilbert"])
def test_only_the_top_blocks_change(family, trained, data):
    from transformers import AutoModel

    before = AutoModel.from_pretrained(data / family).state_dict()
    after = {name.split(".", 3)[-1]: value for name, value in weights(backbone(trained, data, family)).items()}
    changed = {name for name, value in before.items() if not torch.equal(value, after[name])}
    assert changed == {name for name in before if ".1." in name or name.startswith(("ln_f", "pooler"))}


@pytest.mark.parametrize("family", ["gpt2", "bert", "distilbert"])
def test_an_export_gives_transformers_the_same_probabilities(family, trained, data, tmp_path):
    from transformers import pipeline

    model = lm_zoo.load(backbone(trained, data, family).path)
    model.export(tmp_path / "export")
    texts = [*pd.read_csv(data / "labelled.csv").text[:6], "a <|endoftext|> [PAD] cat", "dog " * 99 + "cat"]
    classify = pipeline("text-classification", str(tmp_path / "export"), top_k=None, device="cpu")
    theirs = [
        {f"p_{found['label']}": found["score"] for found in row}
        for row in classify(texts, batch_size=4, truncation=True)
    ]
    ours = model.predict(texts).filter(like="p_")
    np.testing.assert_allclose(pd.DataFrame(theirs)[ours.columns], ours, atol=1e-5)


@pytest.mark.parametrize("workload", CLASSIFIERS)
@torch.no_grad()
def test_sliced_weighted_losses_add_up_to_cross_entropy_on_the_whole_batch(workload, trained):
    module = lm_zoo.load(trained(workload).path).module
    parts = prepare(module.spec.config).parts
    datamodule = module.datamodule_class(module.spec, parts)
    datamodule.plan(module.stage, module.spec.config)
    (whole,) = datamodule.micro_batches(0, 1, range(1))
    counts = np.bincount(parts["train"].labels)
    balanced = torch.tensor(counts.sum() / (3 * counts)).float()
    expected = F.cross_entropy(module.class_logits(whole.batch), whole.batch.labels, weight=balanced)
    slices = datamodule.micro_batches(0, 12, range(12))  # two of them are empty
    torch.testing.assert_close(
        sum(module.loss_sums(one.batch)["loss"] / one.totals["loss"] for one in slices), expected
    )


def test_metrics_equal_scikit_learns(tiny, data, tmp_path):
    stars = "data.label_map={bad: 1, fine: 3, good: 10}"
    model = lm_zoo.load(train(tmp_path / "run", *tiny("latent_sentiment"), stars, "trainer.max_steps=20").path)
    assert model.classes == ["1", "3", "10"]
    true = pd.read_csv(data / "labelled.csv").label.map({"bad": 1, "fine": 3, "good": 10})
    predicted, summary = (
        model.predict(data / "labelled.csv").predicted_label.astype(int),
        model.eval(data / "labelled.csv"),
    )
    assert summary["count"] == 230
    assert summary["confusion"] == metrics.confusion_matrix(true, predicted).tolist()
    assert summary["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    assert summary["mae"] == pytest.approx(metrics.mean_absolute_error(true, predicted))
    assert summary["recall"] == pytest.approx(metrics.recall_score(true, predicted, average=None))
    assert summary["precision"] == pytest.approx(
        metrics.precision_score(true, predicted, average=None, zero_division=0)
    )
    for average in ("macro", "weighted"):
        assert summary[f"f1_{average}"] == pytest.approx(metrics.f1_score(true, predicted, average=average))


def test_a_backbone_without_a_tokenizer_is_refused(tiny, data, tmp_path):
    (tmp_path / "bare").mkdir()
    for name in ("config.json", "model.safetensors"):
        (tmp_path / "bare" / name).write_bytes((data / "gpt2" / name).read_bytes())
    with pytest.raises(UserError, match=r"model\.backbone"):
        train(tmp_path / "run", *tiny("review_rating"), f"model.backbone={tmp_path}/bare")


def autoencoder(state):
    return {name: value for name, value in state.items() if "autoencoder" in name}


def test_the_frozen_autoencoder_never_changes(tiny, trained, tmp_path):
    first = trained("latent_sentiment")
    second = train(tmp_path / "run", *tiny("latent_sentiment"), f"init_from={first.path}", "seed=1")
    assert second.results()["step"] == 8  # stage 2 alone
    torch.testing.assert_close(autoencoder(weights(second)), autoencoder(weights(first, "best")), rtol=0, atol=0)
    assert not torch.equal(weights(second)["network.head.0.weight"], weights(first, "best")["network.head.0.weight"])
    assert len(read_checkpoint(first.last)["optimizer_states"][0]["state"]) == 6  # the head's three layers


def test_a_missing_autoencoder_is_a_clear_error(tiny, tmp_path):
    with pytest.raises(UserError, match="nowhere is not a run folder"):
        train(tmp_path / "run", *tiny("latent_sentiment"), f"init_from={tmp_path}/nowhere")


def test_stored_latents_equal_fresh_ones(trained, data):
    run = trained("latent_sentiment")
    model = lm_zoo.load(run.path)
    documents = prepare(model.spec.config).parts["val"]
    fresh = [model.embed(model.spec.tokenizer.decode(documents[row][1:-1]))[0] for row in range(len(documents))]
    np.testing.assert_allclose(model.module.latents(documents), fresh, atol=1e-5)
    assert model.eval()["loss"] == pytest.approx(run.results()["metrics"]["val/loss"], abs=1e-6)


def test_no_held_out_text_or_label_reaches_stage_one(tiny, tmp_path):
    """Stage 1 ends with the same weights whatever the held-out rows say, even if the extra text repeats them."""

    def stage_one(name, held_out):
        (tmp_path / f"{name}.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in held_out))
        (tmp_path / f"{name}.txt").write_text("the extra cat\n" + "".join(f"{text.upper()}!\n" for text, _ in held_out))
        paths = [
            f"data.{key}={tmp_path}/{name}.{end}"
            for key, end in (("val_path", "csv"), ("test_path", "csv"), ("unlabelled_path", "txt"))
        ]
        run = train(
            tmp_path / name, *tiny("latent_sentiment"), *paths, "trainer.max_steps=25", "trainer.val_check_interval=25"
        )
        assert "extra" in json.loads((run.tokenizer / "lm_zoo.json").read_text())["symbols"]
        return autoencoder(weights(run))

    one = stage_one("one", [("zebra awful zebra", "good"), ("quite great yes", "bad")])
    other = stage_one("other", [("llama lovely", "fine"), ("no poor thing here", "fine"), ("plain yak", "bad")])
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def test_transfer_swaps_the_word_that_carries_the_class(trained, data):
    wider = "model.width=32", "model.word_code=16", "model.dropout=0", "optimizer.lr=0.01", "data.batch_size=20"
    model = lm_zoo.load(trained("latent_sentiment", *LEARNED, *wider).path)
    rows = pd.read_csv(data / "labelled.csv").query("label == 'bad'")
    result = model.transfer([*rows.text, "", "The old cat  great"], to="GOOD")
    swapped = [
        new.split()[:-1] == old.split()[:-1] and new.split()[-1] in CUES["good"]
        for old, new in zip(rows.text, result.transferred_text, strict=False)
    ]
    assert np.mean(swapped) > 0.7
    assert pd.isna(result.transferred_text[len(rows)])
    assert result.transferred_text[len(rows) + 1] == "The old cat  great"  # good already
    assert model.eval()["exact_reconstruction"] > 0.7
