"""The hardware never changes the experiment."""

import shutil
import subprocess

import pytest

from lm_zoo.cli.main import main
from lm_zoo.runs.folder import RunFolder
from tests.helpers import (
    EXACT,
    TORCHRUN,
    WORKLOADS,
    assert_same_losses,
    assert_same_weights,
    free_port,
    merged,
    on_ranks,
    process,
    signal_at,
    weights,
)

TWO_BY_TWO = "hardware=ddp_cpu", "trainer.accumulate_grad_batches=2"
NOISY = (
    "model.dropout=0.2",
    "scheduler=plateau",
    "scheduler.patience=1",
    "trainer.val_check_interval=2",
    "optimizer.lr=0.05",
)
OPTIMIZERS = ["adamw", "muon"]


@pytest.fixture(scope="module")
def on_two_ranks(tiny, tmp_path_factory):
    folder, commands = tmp_path_factory.mktemp("ddp"), []
    for workload in WORKLOADS:
        cases = [(name, *EXACT, f"optimizer={name}") for name in OPTIMIZERS] + [
            ("half", *EXACT, "optimizer=muon", *signal_at(7, rank=1)),
            ("whole", *NOISY),
            ("resumed", *NOISY, *signal_at(5, rank=1)),
            ("resumed", *NOISY),
            ("bf16", "trainer.precision=bf16-mixed"),
            ("fp16", "trainer.precision=16-mixed"),
        ]
        for name, *overrides in cases:
            commands.append(
                ["train", *merged(*tiny(workload), *TWO_BY_TWO, *overrides, f"run_dir={folder}/{workload}-{name}")]
            )
    on_ranks(2, commands, folder)
    return lambda workload, name: RunFolder(folder / f"{workload}-{name}")


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_ranks_and_accumulation_only_slice_the_batch(workload, optimizer, trained, on_two_ranks):
    whole = trained(workload, *EXACT, f"optimizer={optimizer}")
    assert_same_losses(whole, trained(workload, *EXACT, f"optimizer={optimizer}", "trainer.accumulate_grad_batches=4"))
    assert_same_losses(whole, on_two_ranks(workload, optimizer))
    assert on_two_ranks(workload, optimizer).provenance()["hardware"]["ranks"] == 2


@pytest.mark.parametrize("workload", WORKLOADS)
def test_two_ranks_resume_bit_for_bit(workload, on_two_ranks):
    assert len(on_two_ranks(workload, "resumed").provenance()["resumed"]) == 1
    assert_same_weights(on_two_ranks(workload, "whole"), on_two_ranks(workload, "resumed"))


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_run_moves_to_other_ranks_and_accumulation(workload, trained, on_two_ranks, tmp_path):
    run = RunFolder(shutil.copytree(on_two_ranks(workload, "half").path, tmp_path / "moved"))
    assert (run.status(), run.results()["step"]) == ("interrupted", 7)
    assert (
        main(
            [
                "resume",
                str(run.path),
                "hardware=cpu",
                "trainer.precision=32",
                "trainer.accumulate_grad_batches=3",
                "callbacks=null",
            ]
        )
        == 0
    )
    assert_same_losses(trained(workload, *EXACT, "optimizer=muon"), run)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_mixed_precision_works_with_ranks_and_accumulation(workload, precision, trained, on_two_ranks):
    run = on_two_ranks(workload, precision)
    assert run.results()["precision"] == {"bf16": "bf16-mixed", "fp16": "16-mixed"}[precision]
    assert run.results()["metrics"]["val/loss"] == pytest.approx(
        trained(workload).results()["metrics"]["val/loss"], rel=0.1
    )
    assert all(value.isfinite().all() for value in weights(run).values())


def test_two_torchrun_nodes_train_one_model(tiny, trained, tmp_path):
    overrides = (
        *tiny("gated_xl"),
        *EXACT,
        "optimizer=muon",
        "hardware=ddp_cpu",
        "trainer.devices=1",
        "trainer.num_nodes=2",
    )
    launch = [*TORCHRUN, "--nnodes=2", "--nproc-per-node=1", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = ["-m", "lm_zoo", "train", *merged(*overrides, f"run_dir={tmp_path}/run")]
    nodes = [subprocess.Popen([*launch, f"--node-rank={rank}", *command]) for rank in (0, 1)]
    assert [node.wait(200) for node in nodes] == [0, 0]
    assert_same_losses(trained("gated_xl", *EXACT, "optimizer=muon"), RunFolder(tmp_path / "run"))
    assert len(list((tmp_path / "run" / "tensorboard").iterdir())) == 1


def test_when_a_rank_dies_the_run_ends_with_an_error(tiny, tmp_path):
    done = process(
        "train", *merged(*tiny("gated_xl"), *TWO_BY_TWO, *signal_at(6, "SIGKILL", rank=1), f"run_dir={tmp_path}")
    )
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert RunFolder(tmp_path).results()["step"] == 4
