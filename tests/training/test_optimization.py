import copy
import functools

import pandas as pd
import pytest
import torch
from torch import nn

from lm_zoo.cli.library import group_options
from lm_zoo.cli.settings import settings
from lm_zoo.training.optimizers import build_optimizer
from lm_zoo.training.schedules import rate_factor
from tests.helpers import WORKLOADS, train, weights

OPTIMIZERS, SCHEDULERS = group_options()["optimizer"], group_options()["scheduler"]


def rates(*overrides, total=100):
    config = settings(list(overrides)).scheduler
    return [rate_factor(config, step, total) for step in range(total)]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("scheduler=constant", {0: 1, 99: 1}),
        ("scheduler=cosine scheduler.warmup=10", {0: 0.1, 9: 1, 55: 0.5}),
        ("scheduler=linear scheduler.warmup=0.2 scheduler.floor=0.5", {9: 0.5, 20: 1, 60: 0.75}),
        ("scheduler=flat_decay", {1: 1, 40: 1, 70: 0.5, 99: 1 / 60}),
        ("scheduler=inverse_sqrt scheduler.warmup=25", {4: 0.2, 24: 1, 99: 0.5}),
        ("scheduler=inverse_sqrt scheduler.warmup=25 scheduler.flat_start=true", {0: 1, 99: 0.5}),
        ("scheduler=step scheduler.every=10 scheduler.factor=0.5 scheduler.floor=0.1", {9: 1, 10: 0.5, 99: 0.1}),
        ("scheduler=cyclic scheduler.period=40", {0: 0.01, 20: 1, 30: 0.505, 40: 0.01}),
        ("scheduler=one_cycle", {0: 0.04, 15: 0.52, 30: 1, 65: 0.500002}),
    ],
)
def test_schedules(overrides, expected):
    found = rates(*overrides.split())
    assert {step: found[step] for step in expected} == pytest.approx(expected)
    assert 0 < min(found) <= max(found) <= 1


@pytest.mark.parametrize(("number", "scheduler"), list(enumerate(SCHEDULERS)))
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_works_with_every_scheduler_and_model(optimizer, number, scheduler, tiny, tmp_path):
    workload = WORKLOADS[number % len(WORKLOADS)]
    overrides = f"optimizer={optimizer}", f"scheduler={scheduler}", "optimizer.lr=0.002"
    run = train(
        tmp_path,
        *tiny(workload),
        *overrides,
        "debug=overfit",
        "model.dropout=0",
        "trainer.log_every_n_steps=1",
        "trainer.val_check_interval=8",
    )
    logged = pd.read_csv(run.metrics_csv).dropna(subset="train/lr")
    config = settings(["trainer.max_steps=8", *tiny(workload)[:1], *overrides]).scheduler
    peak = 1e-3 if workload == "latent_sentiment" else 2e-3  # its second stage has a rate of its own
    assert list(logged["train/lr"]) == pytest.approx(
        [peak * rate_factor(config, step, 8) for step in range(8)], rel=1e-5
    )
    assert logged["train/loss"].iloc[-1] < logged["train/loss"].iloc[0]


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Embedding(20, 16), nn.Linear(16, 32), nn.LayerNorm(32), nn.Linear(32, 16), nn.Linear(16, 32)
    )


def test_biases_and_norms_are_not_decayed():
    model = network()
    before = copy.deepcopy(model.state_dict())
    optimizer = build_optimizer(model, settings(["optimizer=adamw", "optimizer.weight_decay=1"]).optimizer, "32-true")
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    decayed = [name for name, value in model.state_dict().items() if not torch.equal(value, before[name])]
    assert decayed == ["0.weight", "1.weight", "3.weight", "4.weight"]


def test_muon_equals_torchs_muon_and_adamw():
    ours, theirs = network(), network()
    hidden = [theirs[i].weight for i in (1, 3, 4)]
    vectors = [parameter for parameter in theirs.parameters() if parameter.ndim == 1]
    optimizers = [
        build_optimizer(
            ours,
            settings(
                ["optimizer=muon", "optimizer.lr=0.01", "optimizer.weight_decay=0.1", "optimizer.momentum=0.9"]
            ).optimizer,
            "32-true",
        ),
        torch.optim.Muon(hidden, 0.01, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(
            [{"params": theirs[0].weight}, {"params": vectors, "weight_decay": 0}], 0.01, (0.9, 0.95), weight_decay=0.1
        ),
    ]
    for _ in range(3):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=4e-4)  # theirs iterates in bf16
    assert (ours[1].weight - network()[1].weight).abs().max() > 1e-2


def test_gradients_are_clipped_as_torch_clips_them(tiny, tmp_path):
    plain = (
        "optimizer=sgd",
        "optimizer.momentum=0",
        "scheduler=constant",
        "trainer.max_steps=1",
        "trainer.gradient_clip_val=0.01",
    )
    still, moved = (
        weights(train(tmp_path / rate, *tiny("pooled_gpt"), *plain, f"optimizer.lr={rate}")) for rate in ("1e-12", "2")
    )
    assert torch.cat([(moved[name] - still[name]).flatten() for name in still]).norm() == pytest.approx(0.02, rel=1e-3)


def test_a_compiled_run_equals_an_eager_one_and_keeps_plain_keys(tiny, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager"))  # no C++ compiler
    plain = "model.dropout=0", "trainer.max_steps=2"
    compiled = train(tmp_path, *tiny("gated_xl"), *plain, "trainer.compile=true")
    torch.testing.assert_close(weights(compiled), weights(trained("gated_xl", *plain)))
