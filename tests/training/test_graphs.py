"""Captured training equals eager training: on CUDA if there is a GPU, and always on the CPU's stand-in."""

import shutil

import pytest
import torch

from lm_zoo.cli.main import main
from lm_zoo.cli.settings import settings
from lm_zoo.data.prepared import prepare
from lm_zoo.runs.folder import RunFolder
from lm_zoo.training.building import build_module
from lm_zoo.training.fitting import Fit
from lm_zoo.training.graphs import Graphs
from lm_zoo.training.hardware import Hardware
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.pooled_gpt.module import PooledGPTModule
from tests.helpers import EXACT, WORKLOADS, assert_same_losses, merged, needs_cuda, on_ranks, signal_at, train, weights

CASES = {
    "whole": "trainer.accumulate_grad_batches=1 optimizer=adamw",
    "accumulated": "trainer.accumulate_grad_batches=4 optimizer=muon",
    "fp16": "trainer.accumulate_grad_batches=2 optimizer=adamw trainer.precision=16-mixed",
    "bf16": "trainer.accumulate_grad_batches=1 optimizer=muon trainer.precision=bf16-mixed",
}
# In half precision, other shapes round differently.
TOLERANCES = {"whole": 1e-4, "accumulated": 1e-4, "fp16": 5e-3, "bf16": 3e-2}


def overrides(workload, case, device):
    plain = ["model.reversible=false"] * (workload == "reformer")
    return (*EXACT, *CASES[case].split(), *plain, f"hardware={device}", "trainer.cuda_graphs=false")


def captured(device):
    return f"trainer.cuda_graphs={'auto' if device == 'gpu' else 'true'}"


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_captured_training_equals_eager(workload, case, graph_device, recordings, tiny, trained, tmp_path):
    """Each run crosses a validation."""
    chosen = overrides(workload, case, graph_device)
    run = train(tmp_path, *tiny(workload), *chosen, captured(graph_device))
    assert {"clip", "optimizer"} < set(recordings)
    assert_same_losses(trained(workload, *chosen), run, TOLERANCES[case])


@pytest.mark.parametrize("workload", WORKLOADS)
def test_captured_training_equals_eager_past_an_epochs_end(workload, graph_device, tiny, trained, tmp_path):
    """That is where the short last batch is."""
    budget = "trainer.max_steps=null", "trainer.max_epochs=1.3", "data.limit=100"
    chosen = merged(*overrides(workload, "whole", graph_device), *budget, "trainer.val_check_interval=5")
    run = train(tmp_path, *tiny(workload), *chosen, captured(graph_device))
    assert_same_losses(trained(workload, *chosen), run)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_captured_run_resumes_with_graphs_and_on_a_cpu(workload, graph_device, tiny, trained, tmp_path):
    chosen = overrides(workload, "whole", graph_device)
    stopped = train(tmp_path / "a", *tiny(workload), *chosen, "trainer.cuda_graphs=true", *signal_at(7), status=75)
    moved = RunFolder(shutil.copytree(stopped.path, tmp_path / "b"))
    assert main(["resume", str(stopped.path), "callbacks=null"]) == 0
    on_cpu = "hardware=cpu", "trainer.precision=32", "trainer.cuda_graphs=auto"
    assert main(["resume", str(moved.path), "callbacks=null", *on_cpu]) == 0
    for run in (stopped, moved):
        assert_same_losses(trained(workload, *chosen), run)


@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_dropout_and_the_rate_follow_the_step_under_replay(optimizer, graph_device, tiny, trained, tmp_path):
    """Transformer-XL's batches have the same shapes either way, and so the same masks."""
    chosen = *overrides("gated_xl", "accumulated", graph_device), "model.dropout=0.3", f"optimizer={optimizer}"
    chosen = merged(*chosen, "scheduler=cyclic")
    run = train(tmp_path, *tiny("gated_xl"), *chosen, captured(graph_device))
    torch.testing.assert_close(weights(run), weights(trained("gated_xl", *chosen)), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("device", "ranks"),
    [("cpu", 2), pytest.param("gpu", 1, marks=needs_cuda), pytest.param("gpu", 2, marks=needs_cuda)],
)
def test_captured_training_under_ddp_equals_eager(device, ranks, tiny, trained, tmp_path):
    ddp = f"hardware={'ddp' if device == 'gpu' else 'ddp_cpu'}", f"trainer.devices={ranks}", captured(device)
    eager = {workload: overrides(workload, "accumulated", device) for workload in WORKLOADS}
    commands = [
        ["train", *merged(*tiny(workload), *chosen, *ddp, f"run_dir={tmp_path / workload}")]
        for workload, chosen in eager.items()
    ]
    on_ranks(ranks, commands, tmp_path, f"{device}-graphs")
    for workload, chosen in eager.items():
        assert RunFolder(tmp_path / workload).provenance()["hardware"]["ranks"] == ranks
        assert_same_losses(trained(workload, *chosen), RunFolder(tmp_path / workload))


class OwnModule(PooledGPTModule):
    pass


@pytest.mark.parametrize(
    ("workload", "more", "replays"),
    [
        ("pooled_gpt", [], True),
        ("pooled_gpt", ["trainer.cuda_graphs=false"], False),
        ("pooled_gpt", signal_at(3), False),
        ("pooled_gpt", [f"model._target_={__name__}.OwnModule"], False),
        ("reformer", [], False),  # it is reversible
        ("review_rating", ["model.backbone={data}/bert"], True),
        ("review_rating", ["model.backbone={data}/distilbert"], False),
    ],
)
def test_auto_takes_graphs_only_where_they_are_safe(workload, more, replays, tiny, data):
    config = settings(merged(*tiny(workload), "trainer.cuda_graphs=auto", *(word.format(data=data) for word in more)))
    module = build_module(ModelSpec(config, prepare(config).tokenizer, ["a", "b"]), None)
    on_cuda = Hardware("cuda", 1, 1, "bf16-mixed", False)
    assert Fit(None, module, module.datamodule_class(module.spec), on_cuda, None).replays == replays


def test_a_bert_backbone_is_captured_too(graph_device, recordings, tiny, data, trained, tmp_path):
    chosen = *overrides("review_rating", "whole", graph_device), f"model.backbone={data}/bert"
    run = train(tmp_path, *tiny("review_rating"), *chosen, captured(graph_device))
    assert "optimizer" in recordings
    assert_same_losses(trained("review_rating", *chosen), run)


@needs_cuda
def test_recomputed_layers_train_eagerly_on_a_gpu(recordings, tiny, trained, tmp_path):
    run = train(tmp_path, *tiny("reformer"), *EXACT, "hardware=gpu", "trainer.cuda_graphs=auto")
    assert "optimizer" not in recordings
    assert_same_losses(trained("reformer", *EXACT), run, 1e-3)


@needs_cuda
def test_nothing_is_recorded_when_gpu_memory_is_short(monkeypatch):
    graphs, count, calls = Graphs(torch.device("cuda")), torch.zeros((), device="cuda"), []
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    for _ in range(4):
        graphs.run("count", lambda: calls.append(count.add_(1)))
    assert (count.item(), len(calls)) == (4, 4)
