import shutil
import subprocess
import sys

import pytest

from lm_zoo.cli.library import group_options
from lm_zoo.cli.main import main
from lm_zoo.cli.settings import settings
from lm_zoo.errors import UserError
from tests.helpers import ROOT, process, train


def problems(*overrides):
    with pytest.raises(UserError) as caught:
        settings(list(overrides))
    return str(caught.value)


@pytest.mark.parametrize("experiment", group_options()["experiment"])
def test_every_experiment_composes(experiment):
    assert settings([f"experiment={experiment}"]).experiment == experiment


def test_every_problem_comes_at_once_with_its_key_and_a_fix():
    message = problems(
        "experiment=gxl_txt", "optimizer.lrr=3", "model.gate=x", "data.batch_size=0", "trainer=gpu", "ckpt_path=a"
    )
    assert message.startswith("6 problems")
    for part in (
        "Did you mean gxl_text?",
        "Did you mean optimizer.lr?",
        "model.gate: should be 'residual', 'output' or 'gru', not 'x'",
        "data.batch_size: should be greater than 0",
        "hardware=cpu, gpu",
        "lm-zoo resume RUN",
    ):
        assert part in message


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("lr=1", "Did you mean optimizer.lr?"),
        ("gxl_text", "experiment=gxl_text"),
        ("seed=1,2", "Add -m"),
        ("model.width=30", "multiple of 2 × model.heads"),
        ("model.peak_penalty=1", "model.positions=relative"),
        ("data=sst5", "needs text or protein data"),
        ("experiment=gpt2_sst5 data.tokenizer=bpe", "data.tokenizer=backbone"),
        ("data.tokenizer=bep", "Did you mean bpe?"),
        ("monitor.metric=val/f1_macro", "there is no val/f1_macro"),
        ("trainer.check_val_every_n_epoch=2", "trainer.val_check_interval"),
        ("trainer.accumulate_grad_batches=64", "at most 32"),
        ("scheduler=cosine scheduler.decay_share=0.5", "scheduler.decay_share: no such setting"),
        ("trainer.max_time=1:x", "HH:MM:SS"),
        ("optimizer.lr=nan", "optimizer.lr"),
        ("optimizer.lr=${nothing}", "optimizer.lr"),
        ("experiment=ae_sentiment stages.clasifier.optimizer.lr=1", "Did you mean classifier?"),
        ("experiment=ae_sentiment stages.classifier.optimizer.lr=-1", "stages.classifier.optimizer.lr"),
        ("experiment=ae_sentiment stages.classifier.data.max_length=9", "stages.classifier.data.max_length"),
        ("experiment=ae_sentiment stages.autoencoder.monitor.metric=val/f1_macro", "val/loss or val/accuracy"),
        ("experiment=gpt2_sst5 data.val_fraction=0.3", "has no effect"),
        ("stages=null trainer.max_steps=2", "stages"),
        ("data=3 trainer.max_steps=x", "trainer.max_steps"),
    ],
)
def test_a_mistake_names_its_fix(overrides, expected):
    assert expected in problems(*overrides.split())


def test_a_mistake_exits_with_two_and_torch_is_never_imported():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lm_zoo", "train", "model.layers=0"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "model.layers" in done.stderr
    assert "Traceback" not in done.stderr
    assert " torch" not in done.stderr


def test_a_group_replaces_the_experiments_option_and_keeps_what_still_applies():
    config = settings(["experiment=gpt_original", "scheduler=cyclic", "optimizer=sgd"])
    assert (config.scheduler.name, config.optimizer.name, config.optimizer.lr) == ("cyclic", "sgd", 8.84e-4)


def test_data_path_replaces_all_of_the_recipes_data():
    for experiment in ("gpt2_clothing", "ae_original", "gpt2_sst5"):
        data = settings([f"experiment={experiment}", "data.path=mine.csv"]).data
        assert (data.dataset, data.val_path, data.text_column, data.label_map, data.test_fraction) == (
            None,
            None,
            None,
            None,
            0,
        )
    assert settings(["experiment=ae_sentiment", "data.label_map=null"]).data.label_map is None


def test_a_budget_on_the_command_line_replaces_that_of_each_stage():
    config = settings(["experiment=ae_sentiment", "trainer.max_steps=7"])
    for stage in config.stages:
        assert (config.for_stage(stage).trainer.max_steps, config.for_stage(stage).trainer.max_epochs) == (7, None)
    assert settings(["experiment=gpt_original", "trainer.max_epochs=2"]).trainer.max_steps is None


@pytest.mark.parametrize("name", ["a, b=(c) [é].txt", "~x 1e3", "it's ${HOME}", 'say "x"', "back\\slash\\", "007"])
def test_paths_and_columns_need_only_shell_quoting(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = settings(["experiment=ae_sentiment", f"data.path={name}", f"data.text_column=x{name}", f"run_dir={name}"])
    assert (config.data.path, config.data.text_column, config.run_dir) == (str(tmp_path / name), f"x{name}", name)


def test_columns_and_label_maps():
    typed = [
        "data.text_column=[Title,Review Text,3]",
        "data.label_column=2",
        "data.label_map={yes: très bien, 'a,b': no, 5: 1}",
    ]
    data = settings(["experiment=ae_sentiment", "data.path=x", *typed]).data
    assert (data.text_column, data.label_column) == (["Title", "Review Text", 3], 2)
    assert data.label_map == {"yes": "très bien", "a,b": "no", "5": "1"}


def test_the_users_own_experiment_extends_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "mine.yaml").write_text(
        "defaults: [ae_sentiment]\ndata:\n  path: own.csv\n  label_map: {yes: on, no: off}\noptimizer: {lr: 1e-4}\n"
    )
    config = settings(["experiment=mine"])
    assert (config.data.label_map, config.optimizer.lr, config.model["word_code"]) == (
        {"yes": "on", "no": "off"},
        1e-4,
        48,
    )


def test_an_awkward_path_works_through_make(data, tmp_path):
    file = shutil.copy(data / "lines.txt", tmp_path / "a, b=$c (é) [1].txt")
    command = ["make", "-s", "-o", "install", f"BIN={sys.prefix}/bin", "train", f"ARGS=data.path='{file}' --show"]
    assert f"path: {file}\n" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_a_refused_run_leaves_no_folder(tmp_path):
    with pytest.raises(UserError, match=r"data\.path"):
        train(tmp_path / "run", f"data.path={tmp_path}/missing.txt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("experiment", ["gxl_text", "reformer_protein", "gpt_jokes", "ae_sentiment"])
def test_the_offline_experiments_run_on_their_samples(experiment, tmp_path, capsys):
    run = train(tmp_path, f"experiment={experiment}", "debug=fdr", "data.limit=40")
    out, err = capsys.readouterr()
    assert "Using the bundled sample" in err
    assert "against" in out
    assert run.status() == "finished"
    assert len(list(run.data.iterdir())) == 1
    main(["eval", str(tmp_path)])
    assert f"{run.results()['metrics']['val/loss']:.4f}" in capsys.readouterr().out


def test_a_run_prints_nothing_from_the_libraries(tiny, tmp_path):
    done = process("train", *tiny("review_rating"), f"run_dir={tmp_path}", "debug=profile", "callbacks=device_stats")
    assert done.returncode == 0, done.stderr
    ours = ("labelled.csv", "Data:", "Classes:", "Model:", "Training:", "step ", "train:", "val:")
    assert [line for line in done.stderr.splitlines() if not line.startswith(ours)] == []
    assert list(tmp_path.glob("*profile*.txt"))
    assert process("eval", tmp_path).stderr == ""


def test_typed_settings_reach_the_stage_that_runs(trained):
    alone = settings(["experiment=ae_sentiment", f"init_from={trained('latent_sentiment').path}", "optimizer.lr=0.5"])
    assert alone.for_stage("classifier").optimizer.lr == 0.5
    longer = settings(["experiment=ae_sentiment", "stages.classifier.trainer.max_steps=500"])
    assert (longer.for_stage("classifier").trainer.max_epochs, longer.trainer.max_epochs) == (None, 12)
