"""Captured training equals eager training: on CUDA if there is a GPU, and always on the CPU's stand-in."""

import shutil

import pytest
import torch

from lm_zoo.cli.main import main
from lm_zoo.runs.folder import RunFolder
from lm_zoo.training.graphs import Graphs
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
    """Each run crosses a validation and an epoch's short last batch."""
    settings = overrides(workload, case, graph_device)
    run = train(tmp_path, *tiny(workload), *settings, captured(graph_device))
    assert {"clip", "optimizer"} < set(recordings)
    assert_same_losses(trained(workload, *settings), run, TOLERANCES[case])


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_captured_run_resumes_with_graphs_and_on_a_cpu(workload, graph_device, tiny, trained, tmp_path):
    settings = overrides(workload, "whole", graph_device)
    stopped = train(tmp_path / "a", *tiny(workload), *settings, captured(graph_device), *signal_at(7), status=75)
    moved = RunFolder(shutil.copytree(stopped.path, tmp_path / "b"))
    assert main(["resume", str(stopped.path), "callbacks=null"]) == 0
    on_cpu = "hardware=cpu", "trainer.precision=32", "trainer.cuda_graphs=auto"
    assert main(["resume", str(moved.path), "callbacks=null", *on_cpu]) == 0
    for run in (stopped, moved):
        assert_same_losses(trained(workload, *settings), run)


@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_dropout_and_the_rate_follow_the_step_under_replay(optimizer, graph_device, tiny, trained, tmp_path):
    """Transformer-XL's batches have the same shapes either way, and so the same masks."""
    settings = *overrides("gated_xl", "accumulated", graph_device), "model.dropout=0.3", f"optimizer={optimizer}"
    settings = merged(*settings, "scheduler=cyclic")
    run = train(tmp_path, *tiny("gated_xl"), *settings, captured(graph_device))
    torch.testing.assert_close(weights(run), weights(trained("gated_xl", *settings)), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("device", "ranks"),
    [("cpu", 2), pytest.param("gpu", 1, marks=needs_cuda), pytest.param("gpu", 2, marks=needs_cuda)],
)
def test_captured_training_under_ddp_equals_eager(device, ranks, tiny, trained, tmp_path):
    ddp = f"hardware={'ddp' if device == 'gpu' else 'ddp_cpu'}", f"trainer.devices={ranks}", captured(device)
    eager = {workload: overrides(workload, "accumulated", device) for workload in WORKLOADS}
    commands = [
        ["train", *merged(*tiny(workload), *settings, *ddp, f"run_dir={tmp_path / workload}")]
        for workload, settings in eager.items()
    ]
    on_ranks(ranks, commands, tmp_path, f"{device}-graphs")
    for workload, settings in eager.items():
        assert RunFolder(tmp_path / workload).provenance()["hardware"]["ranks"] == ranks
        assert_same_losses(trained(workload, *settings), RunFolder(tmp_path / workload))


@needs_cuda
def test_recomputed_layers_train_eagerly_on_a_gpu(recordings, tiny, trained, tmp_path):
    run = train(tmp_path, *tiny("reformer"), *EXACT, "hardware=gpu")
    assert "optimizer" not in recordings
    assert_same_losses(trained("reformer", *EXACT), run, 1e-3)


@needs_cuda
def test_nothing_is_recorded_when_gpu_memory_is_short(monkeypatch):
    graphs, count, calls = Graphs(torch.device("cuda")), torch.zeros((), device="cuda"), []
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    for _ in range(4):
        graphs.run("count", lambda: calls.append(count.add_(1)))
    assert (count.item(), len(calls)) == (4, 4)
