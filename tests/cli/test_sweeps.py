import pytest

from lm_zoo.cli.main import main
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder
from tests.helpers import assert_same_weights, merged, process


@pytest.fixture
def sweep(tiny, tmp_path):
    return lambda *overrides: ["train", "-m", *merged(*tiny("gated_xl"), f"run_dir={tmp_path}/s w,é", *overrides)]


def runs(folder):
    return {
        found.parent.name.rpartition("-")[0]: RunFolder(found.parent) for found in sorted(folder.rglob("results.json"))
    }


def statuses(folder):
    return {name: run.status() for name, run in runs(folder).items()}


def signalling_the_parent(name, rate):
    return [
        f"callbacks.stop.{setting}"
        for setting in ("_target_=tests.helpers.SignalTheParent", f"name={name}", f"rate={rate}")
    ]


def test_a_sweep_survives_a_failure_and_an_interruption(sweep, trained, tmp_path):
    first = process(*sweep("optimizer.lr=1e30,0.001,0.002,0.003", *signalling_the_parent("SIGTERM", 0.002)))
    assert first.returncode == 1, first.stderr
    assert statuses(tmp_path) == {
        "optimizer.lr=1e+30": "failed",
        "optimizer.lr=0.001": "finished",
        "optimizer.lr=0.002": "interrupted",
    }
    assert first.stderr.index("FAILED    optimizer.lr=1e+30") < first.stderr.index("starting  optimizer.lr=0.001")

    # In another order, on other hardware: a job is known by its settings.
    second = process(*sweep("optimizer.lr=0.003,0.002,0.001,1e30", "hardware=auto"))
    assert second.returncode == 1
    verbs = [line.split()[0] for line in second.stderr.splitlines() if "  optimizer.lr=" in line]
    assert verbs == ["starting", "finished", "resuming", "finished", "skipped", "starting", "FAILED"]
    assert "not finite" in second.stdout  # the report
    assert "resumed" not in runs(tmp_path)["optimizer.lr=0.001"].provenance()
    assert_same_weights(runs(tmp_path)["optimizer.lr=0.002"], trained("gated_xl", "optimizer.lr=0.002"))

    assert process(*sweep("optimizer.lr=0.001,0.002")).returncode == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.width=16,30", r"model\.width"),
        ("data.path={data}/lines.txt,missing.txt", r"missing\.txt"),
        ("optimizer.lr=interval(0.1,1)", "hydra/sweeper=search"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(overrides, message, sweep, data, tmp_path):
    with pytest.raises(UserError, match=message):
        main(sweep(overrides.format(data=data)))
    assert not list(tmp_path.iterdir())


def test_a_ddp_sweep_leaves_one_folder_for_each_job(sweep, tmp_path):
    done = process(*sweep("hardware=ddp_cpu", "seed=1,2"))
    assert done.returncode == 0, done.stderr
    assert statuses(tmp_path) == {"seed=1": "finished", "seed=2": "finished"}
    assert len([path for path in (tmp_path / "s w,é").iterdir() if path.is_dir()]) == 2
    assert [run.provenance()["hardware"]["ranks"] for run in runs(tmp_path).values()] == [2, 2]


def test_jobs_run_side_by_side(sweep, tmp_path):
    done = process(*sweep("hydra/launcher=parallel", "model.gate=residual,gru"))
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stderr.splitlines() if "  model.gate=" in line] == ["starting"] * 2 + [
        "finished"
    ] * 2


def test_a_search_follows_the_monitored_metric_in_its_direction(sweep, tmp_path):
    import yaml

    search = "hydra/sweeper=search", "hydra.sweeper.n_trials=2", "optimizer.lr=tag(log,interval(1e-5,0.1))"
    done = process(*sweep(*search, "monitor.metric=val/accuracy"))
    assert done.returncode == 0, done.stderr
    accuracies = [run.results()["metrics"]["val/accuracy"] for run in runs(tmp_path).values()]
    best = yaml.safe_load((tmp_path / "s w,é" / "optimization_results.yaml").read_text())
    assert min(accuracies) < max(accuracies) == best["best_value"]


def test_a_job_that_submitit_requeues_resumes(tiny, trained, tmp_path):
    launcher = "hydra/launcher=submitit_local", "optimizer.lr=0.002", *signalling_the_parent("SIGUSR2", 0.002)
    done = process("train", "-m", *merged(*tiny("gated_xl"), *launcher, f"run_dir={tmp_path}"))
    assert done.returncode == 0, done.stderr
    (run,) = runs(tmp_path).values()
    assert len(run.provenance()["resumed"]) == 1
    assert_same_weights(run, trained("gated_xl", "optimizer.lr=0.002"))
