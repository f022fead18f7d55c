import base64
import json
import math
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml

from lm_zoo.errors import UserError
from lm_zoo.runs.report import Report

BY_ACCURACY = {"metric": "val/accuracy", "mode": "max"}


def write_run(path, loss=2.0, settings=None, *, data=None, curves=None, **results):
    config = {}
    for key, value in {"experiment": "text", "seed": 1, "optimizer.lr": 0.001, **(settings or {})}.items():
        group, _, name = key.rpartition(".")
        (config.setdefault(group, {}) if group else config)[name] = value
    metrics = {"val/loss": loss, "val/bits_per_byte": loss / 2, "baseline/loss": 3.5}
    results = {"format": 1, "status": "finished", "step": 30, "metrics": metrics, **results}
    data = {"hash": "files", "held_out": "rows", "tokenizer": "char", **(data or {})}
    path.mkdir(parents=True)
    (path / "config.yaml").write_text(yaml.safe_dump(config))
    (path / "results.json").write_text(json.dumps(results))
    (path / "provenance.json").write_text(json.dumps({"data": data, "git": None}))
    if curves is not None:
        (path / "metrics.csv").write_text(curves)
    return path


def write_classifier(path, accuracy, settings=None, **rest):
    metrics = {"val/loss": accuracy, "val/accuracy": accuracy, "baseline/accuracy": 0.6}
    return write_run(path, settings=settings, metrics=metrics, monitor=BY_ACCURACY, **rest)


def cells(text):
    """The header and the rows of each printed table."""
    lines = [line.strip() for line in text.splitlines() if re.match(r" *(#|\d+)  ", line)]
    return [re.split(r" {2,}", line) for line in lines]


def settings_shown(folder):
    header = cells(Report(folder).text())[0]
    return header[1 : header.index("n")]


def plots(page):
    """The pieces of text in each plot."""
    return {
        name: list(ElementTree.fromstring(base64.b64decode(svg)).itertext())
        for name, svg in re.findall(r'alt="Plot of (.*?)" src="data:image/svg\+xml;base64,(.*?)"', page)
    }


@pytest.fixture
def sweep(tmp_path):
    # The best single run belongs to the worse setting.
    for lr, seed, loss in (0.001, 1, 1.0), (0.001, 2, 4.0), (0.003, 1, 2.2), (0.003, 2, 1.8):
        settings = {"optimizer.lr": lr, "seed": seed, "model.layers": 2}
        write_run(tmp_path / f"{lr}" / f"{seed}", loss, settings, seconds=70 + 10 * seed, tokens_per_second=2e4)
    error = "Out of memory.\nLower data.batch_size."
    write_run(tmp_path / "broken", 0.1, {"optimizer.lr": 0.003, "seed": 3, "model.layers": 2},
              status="failed", error=error)  # fmt: skip
    return tmp_path


def test_text_pools_finished_seeds_and_ranks_by_their_mean(sweep):
    text = Report(sweep).text()
    assert cells(text) == [
        ["#", "optimizer.lr", "n", "val/loss", "val/bits_per_byte", "time", "tokens/s"],
        ["1", "0.003", "2", "2.0000 ± 0.2828", "1.0000 ± 0.1414", "1m25s", "20,000"],
        ["2", "0.001", "2", "2.5000 ± 2.1213", "1.2500 ± 1.0607", "1m25s", "20,000"],
    ]
    assert "4 finished, 1 failed" in text
    assert "Baseline: loss 3.5000" in text
    assert f"Best run: {sweep / '0.003' / '2'}\n" in text
    assert f"failed: {sweep / 'broken'}\n      Out of memory.\n      Lower data.batch_size." in text
    assert "Note" not in text


def test_tables_keep_numbers(sweep):
    table = Report(sweep).table()
    assert table[["rank", "optimizer.lr", "n", "val/loss_mean"]].values.tolist() == [
        [1, 0.003, 2, 2.0],
        [2, 0.001, 2, 2.5],
    ]
    assert table["val/loss_std"].tolist() == pytest.approx([math.sqrt(0.08), math.sqrt(4.5)])
    runs = Report(sweep).table(per_run=True)
    assert runs["val/loss"].tolist() == [1.8, 2.2, 1.0, 4.0, 0.1]
    assert runs[["rank", "seed", "status"]].to_csv(index=False).split()[-2:] == ["2,2,finished", ",3,failed"]


def test_classifiers_rank_upwards_across_tokenizers(tmp_path):
    write_classifier(tmp_path / "a", 0.7, {"data.tokenizer": "char"})
    write_classifier(tmp_path / "b", 0.9, {"data.tokenizer": "bpe"}, data={"tokenizer": "bpe"})
    table = Report(tmp_path).table()
    assert table[["table", "rank", "data.tokenizer"]].values.tolist() == [[1, 1, "bpe"], [1, 2, "char"]]


def test_tokenizers_are_ranked_apart_and_compared_per_byte(tmp_path):
    write_run(tmp_path / "a", 2.0, {"data.tokenizer": "char"})
    metrics = {"val/loss": 5.0, "val/bits_per_byte": 0.8}
    write_run(tmp_path / "b", settings={"data.tokenizer": "bpe"}, data={"tokenizer": "bpe"}, metrics=metrics)
    report = Report(tmp_path)
    assert report.table()[["table", "rank"]].values.tolist() == [[1, 1], [2, 1]]
    text = " ".join(report.text().split())
    assert "Table 2: experiment=text data.tokenizer=bpe" in text
    assert "the lowest is 0.8000, in table 2, row 1" in text


def test_monitoring_bits_per_byte_joins_tokenizers_and_hides_the_loss(tmp_path):
    monitor = {"metric": "val/bits_per_byte", "mode": "min"}
    for name, loss in ("char", 3.0), ("bpe", 2.0):
        write_run(tmp_path / name, loss, {"data.tokenizer": name}, data={"tokenizer": name}, monitor=monitor)
    assert cells(Report(tmp_path).text()) == [
        ["#", "data.tokenizer", "n", "val/bits_per_byte"],
        ["1", "bpe", "1", "1.0000"],
        ["2", "char", "1", "1.5000"],
    ]


def test_other_or_unknown_validation_data_is_ranked_apart(tmp_path):
    write_run(tmp_path / "a")
    write_run(tmp_path / "b", data={"held_out": "other rows"})
    for name in "cd":
        (write_run(tmp_path / name, settings={"model.name": name}) / "provenance.json").unlink()
    report = Report(tmp_path)
    assert report.table()["table"].tolist() == [1, 2, 3, 4]
    assert report.text().count("other validation data") == report.text().count("does not say") == 2


def test_changed_training_files_are_not_pooled(tmp_path):
    write_run(tmp_path / "a", 2.0)
    write_run(tmp_path / "b", 1.0, data={"hash": "edited"})
    text = Report(tmp_path).text()
    assert [row[1] for row in cells(text)[1:]] == ["edited", "files"]
    assert "training or test data differs" in text


def test_unequal_precision_and_repeated_seeds_are_flagged(tmp_path):
    write_run(tmp_path / "a", precision="32-true")
    write_run(tmp_path / "b", precision="bf16-mixed")
    text = Report(tmp_path).text()
    assert "Unequal precision (32-true, bf16-mixed)" in text
    assert "A seed was run more than once" in text


def test_a_metric_that_one_seed_lacks_has_no_mean(tmp_path):
    for seed, loss in enumerate([1.0, math.nan]):
        write_run(tmp_path / f"{seed}", settings={"seed": seed}, metrics={"val/loss": 2, "test/loss": loss})
    assert Report(tmp_path).table()["test/loss_mean"].isna().all()


def test_keys_that_come_with_a_group_are_left_out_unless_swept(tmp_path):
    write_run(tmp_path / "a", settings={"optimizer.name": "adamw", "optimizer.betas": [0.9, 0.99]})
    write_run(tmp_path / "b", settings={"optimizer.name": "sgd", "optimizer.momentum": 0.9})
    assert settings_shown(tmp_path) == ["optimizer.name"]
    write_run(tmp_path / "c", settings={"optimizer.name": "sgd", "optimizer.momentum": None})
    assert settings_shown(tmp_path) == ["optimizer.name", "optimizer.momentum"]


def test_keys_that_follow_the_experiment_are_left_out(tmp_path):
    write_run(tmp_path / "a", settings={"model.layers": 2, "model._target_": "x.Small"})
    large = {"experiment": "large", "model.layers": 8, "model._target_": "x.Large"}
    write_run(tmp_path / "b", settings=large)
    write_run(tmp_path / "c", settings={**large, "optimizer.lr": 0.01})
    assert settings_shown(tmp_path) == ["experiment", "optimizer.lr"]


def test_an_added_key_is_shown(tmp_path):
    write_run(tmp_path / "a")
    write_run(tmp_path / "b", settings={"model.sizes": [1, 2]})
    assert settings_shown(tmp_path) == ["model.sizes"]
    assert Report(tmp_path).table()["model.sizes"][1] == "[1,2]"


def test_a_wide_table_folds_and_loses_nothing(tmp_path):
    for run in "ab":
        write_run(tmp_path / run, settings={f"model.key{i}": f"{run}{i}" * 15 for i in range(8)})
    text = Report(tmp_path).text()
    assert all(f"{run}{i}" * 15 in text for run in "ab" for i in range(8))
    assert max(len(line) for line in text.splitlines() if str(tmp_path) not in line) <= 110


def test_runs_that_cannot_be_ranked_are_listed(tmp_path):
    (write_run(tmp_path / "damaged") / "results.json").write_text("{")
    write_run(tmp_path / "diverged", math.nan)
    write_run(tmp_path / "export", status="exported")
    write_run(tmp_path / "newer", format=99)
    write_run(tmp_path / "odd", monitor="val/loss")
    write_run(tmp_path / "stopped", status="interrupted", metrics={})
    report = Report(tmp_path)
    statuses = ["unreadable", "finished", "unreadable", "unreadable", "interrupted"]
    assert report.table(per_run=True)["status"].tolist() == statuses
    assert report.table().empty
    for form in report.text(), report.html():
        assert "no finite val/loss" in form
        assert "At step 30" in form


def test_the_folder_may_be_a_run_or_hold_links(tmp_path):
    run = write_run(tmp_path / "run")
    assert Report(run).table()["best_run"].tolist() == [str(run)]
    (chosen := tmp_path / "chosen").mkdir()
    for name, target in ("first", run), ("again", run), ("loop", chosen):
        (chosen / name).symlink_to(target)
    assert Report(chosen).table()["n"].tolist() == [1]


def test_no_runs_is_a_user_error(tmp_path):
    with pytest.raises(UserError, match="No runs under"):
        Report(tmp_path)
    with pytest.raises(UserError, match="not a folder"):
        Report(tmp_path / "absent")


def test_the_page_has_the_winner_plots_and_confusion(tmp_path):
    curves = "step,autoencoder/train/loss,train/loss,val/accuracy\n1,5,,\n2,,1,\n3,,inf,0.5\n4,,"
    confusion = {"val": [[30, 10], [0, 0]]}
    write_classifier(tmp_path / "a", 0.9, curves=curves, classes=["no", "yes"], confusion=confusion)
    write_classifier(tmp_path / "b", 0.7, {"optimizer.lr": 0.1}, curves="")
    page = Report(tmp_path).html()
    assert re.findall(r'class="winner" title="(.*?)"', page) == [str(tmp_path / "a")]
    assert list(plots(page)) == ["autoencoder/train/loss", "train/loss", "val/accuracy", "optimizer.lr"]
    assert {"0.001", "0.1"} <= set(plots(page)["optimizer.lr"])
    assert re.search(r"<th>no</th><td [^>]*0\.75[^>]*>30</td><td [^>]*0\.25[^>]*>10</td>", page)
    assert "http" not in page.replace("http-equiv", "")


def test_text_from_data_stays_text(tmp_path):
    text = "<script>$\\frac$ 語\x1b[31m"
    rest = {"samples": [text], "classes": [text], "confusion": {"val": [[1]]}}
    write_run(tmp_path / "<script>", 1.0, {"data.text_column": text}, **rest)
    write_run(tmp_path / "b", 2.0, {"data.text_column": "plain"})
    write_run(tmp_path / "c", status="failed", error=text)
    report = Report(tmp_path)
    page = report.html()
    assert "<script" not in page
    assert "&lt;script&gt;$\\frac$ 語" in page
    assert "<script>$\\frac$ 語\\x1b[31m" in plots(page)["data.text_column"]
    assert "\x1b" not in report.text()


def test_text_needs_no_heavy_import(sweep):
    code = (
        "import pathlib, sys; from lm_zoo.runs.report import Report;"
        "Report(pathlib.Path(sys.argv[1])).text();"
        "assert not {'matplotlib', 'torch', 'hydra'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, sweep], check=True)


def test_a_tokenizer_that_loses_text_is_never_compared_per_byte(trained, tmp_path):
    for name in ("char", "bpe", "word"):
        run = trained("pooled_gpt", "monitor.metric=val/bits_per_byte", f"data.tokenizer={name}")
        shutil.copytree(run.path, tmp_path / name)
    tables = Report(tmp_path).table().set_index("data.tokenizer").table
    assert tables["char"] == tables["bpe"] != tables["word"]
