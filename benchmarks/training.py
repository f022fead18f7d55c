"""Real tokens per second at the five original sizes: lm_zoo, its peers, and the hardware's limit."""

import json
import statistics
import tempfile
from collections import defaultdict

import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measuring import header, row, run_module, seconds
from lm_zoo.cli.settings import settings
from lm_zoo.data.prepared import prepare
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import Job
from lm_zoo.runs.stopping import StopRequest
from lm_zoo.training.hardware import autocast, default_device, fastest_precision
from lm_zoo.worker.session import Session

DEVICE = default_device()
PRECISION = fastest_precision(DEVICE.type)
# Timed steps on a CPU, after two that warm up; a GPU takes twenty times as many of both.
STEPS = {"gxl_original": 12, "reformer_original": 6, "gpt_original": 16, "gpt2_original": 10, "ae_original": 8}
SCALE = 20 if DEVICE.type == "cuda" else 1
WAYS = {"plain": "plain fp32 loop", "eager": "Lightning, bf16", "tuned": "Lightning, compiled", "trainer": "HF Trainer"}


def ours(experiment: str, *overrides: str) -> tuple[float, float]:
    """Tokens per second, and peak memory."""
    warm_up = 2 * SCALE
    with tempfile.TemporaryDirectory() as folder:
        steps = warm_up + STEPS[experiment] * SCALE
        budget = [f"trainer.{key}={value}" for key, value in (("max_steps", steps), ("val_check_interval", steps))]
        settings = [f"experiment={experiment}", *budget, f"trainer.log_every_n_steps={warm_up}", f"run_dir={folder}"]
        process = run_module("lm_zoo", "train", *settings, "trainer.accumulate_grad_batches=1", *overrides)
        logged = pd.read_csv(RunFolder(folder).metrics_csv)
    speeds = logged.filter(like="train/tokens_per_second").iloc[:, 0].dropna()
    return statistics.harmonic_mean(speeds[1:]), process.peak_gb


def peer(experiment: str, way: str) -> tuple[float, float, float]:
    slow = DEVICE.type == "cpu" and (
        experiment == "reformer_original" or (way, experiment) == ("plain", "gpt2_original")
    )
    steps = (1, 1) if slow else (2 * SCALE, STEPS[experiment] * SCALE)
    process = run_module("benchmarks.peers", experiment, way, *steps)
    result = json.loads(process.output.splitlines()[-1])
    return result["tokens_per_second"], result["warm_up_seconds"], process.peak_gb


def product_rate() -> float:
    a = torch.randn(2048, 2048, device=DEVICE)
    with autocast(DEVICE, PRECISION):
        b = a @ a
    return 2 * 2048**3 * 8 / seconds(lambda: [b @ b for _ in range(8)][-1][0, 0].item(), repeats=3)


def operations_per_token(experiment: str) -> float:
    config = settings([f"experiment={experiment}", "hardware=cpu"])
    session = Session(Job({}), config, RunFolder("no such run"), prepare(config), StopRequest())
    (micro,) = session.fit.datamodule.micro_batches(0, 1, range(1))
    with FlopCounterMode(display=False) as counter:
        with torch.autocast("cpu"):  # where attention is plain products, which the counter sees
            loss = session.module.train().loss_sums(micro.batch)["loss"]
        loss.backward()
    return counter.get_total_flops() / micro.tokens


def main() -> None:
    rate, ratios = product_rate(), defaultdict(list)
    print(f"{DEVICE.type}, {PRECISION}; matrix products reach {rate / 1e9:,.0f} GFLOP/s.\n")
    header("Experiment", "Way", "Tokens/s", "lm_zoo is faster by", "Warm-up and compiling", "Peak host memory")
    for experiment in STEPS:
        speed, memory = ours(experiment)
        row(f"`{experiment}`", "lm_zoo", f"{speed:,.0f}", "", "", f"{memory:.1f} GB")
        if DEVICE.type == "cuda":
            speed, memory = ours(experiment, "trainer.cuda_graphs=true")
            row("", "lm_zoo, CUDA graphs", f"{speed:,.0f}", "", "", f"{memory:.1f} GB")
        for way, name in WAYS.items():
            if way != "trainer" or experiment == "gpt2_original":
                try:
                    theirs, warm_up, memory = peer(experiment, way)
                except RuntimeError as error:  # not every network compiles
                    row("", name, f"fails: {str(error).splitlines()[-1]}", "", "", "")
                    continue
                ratios[name].append(speed / theirs)
                row("", name, f"{theirs:,.0f}", f"{speed / theirs:.2f}×", f"{warm_up:.0f} s", f"{memory:.1f} GB")
        limit = rate / operations_per_token(experiment)
        row("", "matrix products alone", f"{limit:,.0f}", f"{speed / limit:.2f}×", "", "")
    print(
        "\nGeometric means: "
        + "; ".join(f"{name} {statistics.geometric_mean(found):.2f}×" for name, found in ratios.items())
    )
