"""The time to a given loss on Tiny Shakespeare: the GPU recipes, or the CPU ones beside nanoGPT's."""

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
CPU_RECIPES, GPU_RECIPES = ("gxl_shakespeare_quick", "gxl_shakespeare_cpu"), ("gxl_shakespeare", "gxl_shakespeare_long")


def cold_windows(val: Documents, size: int = 256) -> Documents:
    """The held-out text as windows that each start with no memory."""
    windows = np.lib.stride_tricks.sliding_window_view(val.tokens[1:-1], size + 1)[::size]
    return Documents(
        windows.flatten(), np.arange(len(windows) + 1) * (size + 1), np.full(len(windows), -1), windows.size
    )


def spread(values: tuple[float, ...], digits: int) -> str:
    return f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}"


def measure(recipe: str, seed: int, val: Documents) -> tuple[float, ...]:
    with tempfile.TemporaryDirectory() as folder:
        overrides = f"experiment={recipe}", f"seed={seed}", "trainer.cuda_graphs=auto", f"run_dir={folder}"
        process = run_module("lm_zoo", "train", *overrides)
        model = lm_zoo.load(Path(folder))
        results, cold = model.run.results(), model.evaluate(cold_windows(val))
    return results["metrics"]["val/loss"], cold["loss"], results["seconds"], process.seconds


def main() -> None:
    prepared, on_gpu = prepare(settings(["data=shakespeare"])), torch.cuda.is_available()
    prepared.baselines()
    header("Recipe", "Loss with memory", "In cold windows of 256", "Steps, s", "Whole process, s")
    if not on_gpu:
        theirs = run_module("benchmarks.nanogpt_recipe", prepared.paths["path"])
        row("nanoGPT's CPU recipe", "", f"{float(theirs.output):.3f} (of 64)", "", f"{theirs.seconds:.1f}")
    for recipe in GPU_RECIPES if on_gpu else CPU_RECIPES:
        columns = zip(*(measure(recipe, seed, prepared.parts["val"]) for seed in SEEDS), strict=True)
        row(f"`{recipe}`", *map(spread, columns, (3, 3, 1, 1)))
