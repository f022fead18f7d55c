"""Runs stored in format 1 must open in every later release. Never regenerate tests/runs/format_1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import lm_zoo
from lm_zoo.cli.main import main
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.report import Report
from tests.helpers import WORKLOADS

STORED = Path(__file__).parent / "format_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("kind", ["runs", "exports"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_it_gives_the_same_outputs(workload, kind):
    model, expected = lm_zoo.load(STORED / kind / workload, device="cpu"), EXPECTED[workload]
    found = model.score(expected["texts"]) if "score" in model.verbs else model.predict(expected["texts"])
    for column, values in expected["columns"].items():
        np.testing.assert_allclose(found[column].astype(float), values, rtol=1e-4)
    np.testing.assert_allclose(model.embed(expected["texts"]), expected["vectors"], atol=1e-4)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_it_resumes(workload, tmp_path):
    run = RunFolder(shutil.copytree(STORED / "runs" / workload, tmp_path / "run"))
    steps = run.results()["step"]
    assert (
        main(["resume", str(run.path), f"data.path={STORED / run.config()['data']['path']}", "trainer.max_steps=10"])
        == 0
    )
    assert (run.status(), run.results()["step"]) == ("finished", steps + 2)


def test_it_is_reported():
    assert list(Report(STORED).table(per_run=True).status) == ["finished"] * 5
