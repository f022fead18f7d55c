"""The manual's own commands and code, run as a user would, and the wheel outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import lm_zoo
from lm_zoo.cli.main import main
from lm_zoo.errors import UserError
from tests.helpers import ROOT, merged, train


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_commands_run_at_a_tiny_size(data, tmp_path, monkeypatch):
    import pandas as pd

    monkeypatch.chdir(tmp_path)
    shutil.copy(data / "lines.txt", "book.txt")
    shutil.copy(data / "proteins.fasta", "proteins.fasta")
    (tmp_path / "wild_type.fasta").write_text(">wt\nMKTAYIAKQRQ\n")
    (tmp_path / "variants.csv").write_text("variant\nK2G\nA4W\n")
    pd.read_csv(data / "labelled.csv").to_excel("reviews.xlsx", index=False)
    pd.read_csv(data / "labelled.csv")[["text"]].to_excel("new.xlsx", index=False)
    lines = [line for block in blocks("README.md", "sh") for line in block.replace("\\\n", "").splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("lm-zoo ")]
    assert {command[0] for command in commands} >= {
        "train",
        "generate",
        "score",
        "predict",
        "embed",
        "export",
        "report",
    }
    for verb, *words in commands:
        if verb == "train":
            small = [f"model.backbone={data}/gpt2", "data.max_length=24"] * ("experiment=gpt2_reviews" in words)
            grid = ["model.gate=residual,gru", "seed=range(1,2)"] * ("-m" in words)
            words = merged(*words, "trainer.max_steps=1", *small, *grid)
        words = [found for word in words for found in (map(str, Path().glob(word)) if "*" in word else [word])]
        assert not main([verb, *words])
    exec(blocks("README.md", "python")[0], {})


def test_the_sixth_model_of_the_architecture_page(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for block in blocks("docs/architecture.md", "python") + blocks("docs/architecture.md", "yaml"):
        file = tmp_path / block.splitlines()[0].removeprefix("# ")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block)
    overrides = "experiment=lstm_text", f"data.path={data}/lines.txt", "data.document=line", "trainer.max_steps=30"
    run = train(tmp_path / "run", *overrides)
    assert run.results()["metrics"]["val/loss"] < 2
    with pytest.raises(UserError, match="--trust my_models"):
        lm_zoo.load(run.path)
    assert lm_zoo.load(run.path, trust="my_models").generate("the ", max_tokens=5)[0].startswith("the ")
    with pytest.raises(UserError, match=r"Did you mean model\.width"):
        train(tmp_path / "other", *overrides, "model.widht=3")


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == [], page


def test_the_wheel_trains_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site = tmp_path / "site é, =1"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    script = "import lm_zoo.cli.library as found; print(found.BUNDLED); from lm_zoo.cli.main import run; run()"
    done = subprocess.run(
        [sys.executable, "-c", script, "train", "experiment=gpt_jokes", "debug=fdr"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(site / "lm_zoo" / "bundled"))
    assert len(list(tmp_path.glob("outputs/gpt_jokes/*/checkpoints/best.ckpt"))) == 1
