"""A run is never lost."""

import errno
import os
import shutil
import time

import pandas as pd
import pytest
import torch
import yaml
from lightning import Callback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lm_zoo.cli.main import main
from lm_zoo.errors import UserError, ZooError
from lm_zoo.runs.folder import RunFolder
from lm_zoo.training.checkpoints import read_checkpoint
from tests.helpers import WORKLOADS, assert_same_weights, merged, process, signal_at, train, weights

NOISY = (
    "model.dropout=0.2",
    "scheduler=plateau",
    "scheduler.patience=1",
    "monitor.patience=null",
    "monitor.metric=val/accuracy",
    "optimizer.lr=1e-5",  # so that the accuracy stalls and the plateau schedule acts
    "trainer.max_steps=14",
    "trainer.val_check_interval=2",
    "trainer.log_every_n_steps=3",
    "trainer.accumulate_grad_batches=2",
)
STALLED = "optimizer.lr=1e-12", "monitor.metric=val/accuracy", "monitor.patience=2", "trainer.max_steps=40"


def curves(run):
    return pd.read_csv(run.metrics_csv).filter(regex="^(?!.*per_second)").sort_index(axis=1)


def resume(run, *overrides):
    return main(["resume", str(run.path), *overrides])


@pytest.fixture
def copy(trained, tmp_path):
    return RunFolder(shutil.copytree(trained("gated_xl").path, tmp_path / "copy"))


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_resumed_run_equals_an_uninterrupted_one(workload, tiny, trained, tmp_path, capsys):
    whole = trained(workload, *NOISY)
    assert curves(whole)["train/lr"].nunique() > 1
    # Between validations, at one, and for two stages also at their border and in the second.
    stops = {5: "SIGTERM", 8: "SIGINT", 11: "SIGUSR1"} | (
        {14: "SIGUSR2", 19: "SIGTERM"} if workload == "latent_sentiment" else {}
    )
    for step, name in stops.items():
        run = train(tmp_path, *tiny(workload), *NOISY, *signal_at(step, name), status=75)
        assert run.status() == "interrupted"
        assert run.results()["step"] in (step, 15)
        assert f"lm-zoo resume {tmp_path}" in capsys.readouterr().err
    assert resume(run, "callbacks=null") == 0
    assert_same_weights(whole, run)
    pd.testing.assert_frame_equal(curves(whole), curves(run))
    assert run.results()["metrics"] == whole.results()["metrics"]
    if workload != "latent_sentiment":
        assert read_checkpoint(run.last)["global_step"] == 14


def test_after_a_kill_the_logs_have_no_gaps_or_repeats(tiny, trained, tmp_path):
    overrides = *NOISY, "trainer.val_check_interval=5", "trainer.log_every_n_steps=1"
    assert (
        process(
            "train", *merged(*tiny("gated_xl"), *overrides, *signal_at(9, "SIGKILL"), f"run_dir={tmp_path}")
        ).returncode
        == -9
    )
    time.sleep(1)  # event files are ordered by the second; a real resume takes longer than that to start
    run = train(tmp_path, *tiny("gated_xl"), *overrides)
    assert_same_weights(trained("gated_xl", *overrides), run)
    assert list(curves(run).step) == list(range(1, 15))
    events = EventAccumulator(str(run.tensorboard)).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == list(range(1, 15))
    assert {"train/lr", "train/grad_norm", "train/tokens_per_second", "val/accuracy", "best/val/loss"} <= set(
        events.Tags()["scalars"]
    )
    assert "val/sample/text_summary" in events.Tags()["tensors"]


def test_max_time_limits_one_invocation(tiny, trained, tmp_path):
    run = train(tmp_path, *tiny("gated_xl"), "trainer.max_time=0.001", status=75)
    assert run.results()["step"] == 1
    assert resume(run) == 0
    assert_same_weights(trained("gated_xl"), run)


def test_last_checkpoint_is_written_on_a_timer_and_epochs_are_kept(tiny, tmp_path):
    class_name = "tests.training.test_resume.FailAt"
    failing = (
        f"callbacks.fail._target_={class_name}",
        "callbacks.fail.step=46",
        "trainer.max_steps=50",
        "trainer.val_check_interval=50",
    )
    with pytest.raises(ZeroDivisionError):
        train(
            tmp_path,
            *tiny("pooled_gpt"),
            "data.batch_size=40",
            *failing,
            "checkpoint.every_seconds=1e-6",
            "checkpoint.keep_every=2",
        )
    results = RunFolder(tmp_path).results()
    assert (results["status"], results["step"]) == ("failed", 46)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == [
        "epoch-2.ckpt",
        "epoch-4.ckpt",
        "last.ckpt",
    ]


class FailAt(Callback):
    def __init__(self, step, how="error"):
        self.step, self.how = step, how

    def on_train_batch_start(self, trainer, module, batch, index):
        if module.progress.step == self.step and self.how == "error":
            raise ZeroDivisionError
        if module.progress.step == self.step and self.how == "memory":
            raise torch.OutOfMemoryError

    def on_after_backward(self, trainer, module):
        if module.progress.step == self.step and self.how == "gradient":
            next(module.parameters()).grad[0] = torch.nan


def failing(step, how):
    return (
        "callbacks.fail._target_=tests.training.test_resume.FailAt",
        f"callbacks.fail.step={step}",
        f"callbacks.fail.how={how}",
    )


def test_a_non_finite_gradient_never_reaches_a_checkpoint(tiny, tmp_path):
    with pytest.raises(ZooError, match=r"gradient is not finite at step 6.*optimizer\.lr"):
        train(tmp_path, *tiny("gated_xl"), *failing(5, "gradient"), "checkpoint.every_seconds=1e-6")
    run = RunFolder(tmp_path)
    assert (run.status(), run.results()["step"]) == ("failed", 5)
    assert all(value.isfinite().all() for value in weights(run).values())


def test_out_of_memory_names_an_accumulation(tiny, tmp_path):
    with pytest.raises(ZooError, match=r"trainer\.accumulate_grad_batches=4"):
        train(tmp_path, *tiny("gated_xl"), *failing(1, "memory"))


def test_a_full_disk_leaves_the_previous_checkpoint_whole(copy, monkeypatch):
    before, real = copy.last.read_bytes(), os.fsync

    def fsync(descriptor):
        if any(copy.checkpoints.glob(".last.*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(ZooError, match=r"Could not write .*last\.ckpt: No space left"):
        resume(copy, "trainer.max_steps=12")
    assert copy.last.read_bytes() == before
    assert sorted(path.name for path in copy.checkpoints.iterdir()) == ["best.ckpt", "last.ckpt"]


def test_an_extended_run_equals_a_longer_one_under_a_constant_rate(tiny, trained, tmp_path):
    run = train(tmp_path, *tiny("gated_xl"), "scheduler=constant")
    assert resume(run, "trainer.max_steps=12") == 0
    assert_same_weights(trained("gated_xl", "scheduler=constant", "trainer.max_steps=12"), run)


def test_early_stopping_waits_for_the_end_of_the_flat_phase(trained):
    results = trained("gated_xl", *STALLED).results()
    assert (results["status"], results["best_step"], results["step"]) == ("finished", 4, 24)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.width=32", r"model\.width: cannot change"),
        ("optimizer.lr=0.5", r"optimizer\.lr: cannot change"),
        ("data.batch_size=4", r"data\.batch_size: cannot change"),
        ("optimizer=sgd", "optimizer: cannot change"),
        ("model.widht=16", r"model\.widht"),
        ("trainer.max_stepz=16", r"Did you mean trainer\.max_steps"),
        ("trainer.max_steps=6", "has done 8"),
    ],
)
def test_a_change_that_cannot_apply_is_refused_by_name(override, message, copy):
    before = copy.config(), copy.results()
    with pytest.raises(UserError, match=message):
        resume(copy, override)
    assert (copy.config(), copy.results()) == before


def test_data_may_move_but_not_change(copy, data, tmp_path):
    moved = shutil.copy(data / "lines.txt", tmp_path / "moved.txt")
    assert resume(copy, f"data.path={moved}", "trainer.max_steps=9") == 0
    moved.write_text(moved.read_text() + "one more line\n")
    with pytest.raises(UserError, match=r"content of data\.path"):
        resume(copy, "trainer.max_steps=12")


def test_train_skips_its_own_run_and_refuses_another(copy, tiny, capsys, tmp_path):
    before = copy.last.stat().st_mtime_ns
    train(copy.path, *tiny("gated_xl"), "trainer.accumulate_grad_batches=2")
    assert "already finished" in capsys.readouterr().err
    with pytest.raises(UserError, match="seed: 0 there, 1 here"):
        train(copy.path, *tiny("gated_xl"), "seed=1")
    assert copy.last.stat().st_mtime_ns == before
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"config\.yaml would be overwritten"):
        train(tmp_path, *tiny("gated_xl"))


def test_two_processes_never_write_one_run(copy):
    with copy.locked():
        done = process("resume", copy.path)
    assert (done.returncode, done.stderr) == (
        2,
        f"Error: Another process is training in {copy.path}. Stop it, or set another run_dir.\n",
    )


def test_init_from_takes_weights_and_tokenizer(tiny, trained, tmp_path):
    source = trained("pooled_gpt")
    (tmp_path / "other.txt").write_text("".join(f"quite other words {i}\n" for i in range(50)))
    overrides = *tiny("pooled_gpt"), f"init_from={source.path}", f"data.path={tmp_path}/other.txt", "optimizer.lr=1e-12"
    run = train(tmp_path / "run", *overrides)
    torch.testing.assert_close(weights(run), weights(source, "best"))
    assert run.provenance()["data"]["tokenizer"] == source.provenance()["data"]["tokenizer"]
    with pytest.raises(UserError, match=r"That run has model\.width=16"):
        train(tmp_path / "wider", *overrides, "model.width=32")


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("command", ["generate", "resume"])
@pytest.mark.parametrize("trick", ["pickle", "target", "reexport", "yaml"])
def test_opening_a_run_executes_no_code_from_it(command, trick, copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "planted.py").write_text("import os; os.mkdir('ran')")
    config = copy.config()
    config["model"]["_schema_"] = "planted.Schema"
    if trick == "pickle":
        del config["model"]["_schema_"]
        for file in (copy.best, copy.last):
            torch.save({"state_dict": Payload("ran")}, file)
    config["model"]["_target_"] = {"target": "planted.Model", "reexport": "lm_zoo.training.building.nn.Linear"}.get(
        trick, config["model"]["_target_"]
    )
    copy.config_yaml.write_text(
        yaml.safe_dump(config) + "x: !!python/object/apply:os.mkdir [ran]\n" * (trick == "yaml")
    )
    with pytest.raises(UserError):
        main([command, str(copy.path)])
    assert not (tmp_path / "ran").exists()


def test_a_stored_config_is_never_interpolated(copy, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    copy.write_config(copy.config() | {"experiment": "${oc.env:SECRET}"})
    assert resume(copy, "trainer.max_steps=9") == 0
    assert copy.config()["experiment"] == "${oc.env:SECRET}"


def test_train_never_replaces_a_file_of_the_users(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "jokes.csv").write_text("mine")
    with pytest.raises(UserError, match="data would be overwritten"):
        train(tmp_path, "experiment=gpt_jokes")


@pytest.mark.parametrize(("override", "steps"), [("monitor.patience=null", 40), ("trainer.max_steps=30", 30)])
def test_a_run_that_stopped_early_can_go_on(override, steps, trained, tmp_path):
    run = RunFolder(shutil.copytree(trained("gated_xl", *STALLED).path, tmp_path / "run"))
    assert resume(run, override, "hardware=cpu") == 0
    assert (run.results()["step"], run.results()["precision"]) == (steps, "32-true")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.heads=4", r"That run has model\.heads=2"),
        ("data.tokenizer=word", r"data\.tokenizer: comes from init_from"),
        ("data.split_seed=1", "another split"),
    ],
)
def test_init_from_refuses_what_would_spoil_the_result(override, message, tiny, trained, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path, *tiny("gated_xl"), f"init_from={trained('gated_xl').path}", override)


def test_a_run_stopped_in_its_first_stage_does_not_predict(tiny, tmp_path):
    train(tmp_path, *tiny("latent_sentiment"), *signal_at(5), status=75)
    with pytest.raises(UserError, match="no trained classifier yet"):
        main(["eval", str(tmp_path)])
