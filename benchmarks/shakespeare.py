"""Whole-process time to a given loss on Tiny Shakespeare, beside nanoGPT's CPU recipe."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import torch

import lm_zoo
from benchmarks.measuring import header, row, run_module
from lm_zoo.cli.settings import settings
from lm_zoo.data.documents import Documents
from lm_zoo.data.prepared import prepare

SEEDS = (0, 1, 2)
RECIPES = ["gxl_shakespeare_quick", "gxl_shakespeare_cpu"] + ["gxl_shakespeare"] * torch.cuda.is_available()


def cold_windows(val: Documents, size: int = 256) -> Documents:
    """The held-out text as windows that each start with no memory."""
    windows = np.lib.stride_tricks.sliding_window_view(val.tokens[1:-1], size + 1)[::size]
    return Documents(
        windows.flatten(), np.arange(len(windows) + 1) * (size + 1), np.full(len(windows), -1), windows.size
    )


def spread(values: list[float], digits: int) -> str:
    return f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}"


def main() -> None:
    prepared = prepare(settings(["data=shakespeare"]))
    prepared.baselines()
    header("Recipe", "Loss with memory", "In cold windows", "Whole process, s", "Share of nanoGPT's time")
    theirs = run_module("benchmarks.nanogpt_recipe", prepared.paths["path"])
    row("nanoGPT's CPU recipe", "", f"{float(theirs.output):.3f} (of 64)", f"{theirs.seconds:.1f}", "1")
    for recipe in RECIPES:
        warm, cold, times = [], [], []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                times.append(
                    run_module("lm_zoo", "train", f"experiment={recipe}", f"seed={seed}", f"run_dir={folder}").seconds
                )
                model = lm_zoo.load(Path(folder))
                warm.append(model.run.results()["metrics"]["val/loss"])
                cold.append(model.evaluate(cold_windows(prepared.parts["val"]))["loss"])
        row(
            f"`{recipe}`",
            spread(warm, 3),
            f"{spread(cold, 3)} (of 256)",
            spread(times, 1),
            f"{statistics.mean(times) / theirs.seconds:.2f}",
        )
