"""Real tokens per second at the five original sizes: lm_zoo, its peers, and the hardware's limit."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from benchmarks.measuring import header, row
from benchmarks.stopwatch import READY

ON_GPU = torch.cuda.is_available()
CPU_STEPS = {"gxl_original": 12, "reformer_original": 6, "gpt_original": 16, "gpt2_original": 10, "ae_original": 8}
WAYS = {
    "ours": "lm_zoo",
    "plain": "plain fp32 loop",
    "eager": "Lightning, bf16",
    "tuned": "Lightning, compiled",
    "trainer": "HF Trainer",
    "limit": "whole step as one graph" if ON_GPU else "matrix products alone",
}
Entry = tuple[str, str]  # an experiment and a way
# Compiling the peers is most of the time, and a GPU's host can do that for all of them at once.
SIDE_BY_SIDE = ON_GPU and (os.cpu_count() or 1) >= 16 and torch.cuda.get_device_properties(0).total_memory > 70e9


def lengths(experiment: str, way: str) -> tuple[int, int]:
    """Steps that warm up, and steps that are timed."""
    if ON_GPU:
        peers = 15 if experiment == "reformer_original" else 40
        return {"ours": (200, 400), "limit": (10, 100)}.get(way, (peers, peers))
    slow = experiment == "reformer_original" or (way, experiment) == ("plain", "gpt2_original")
    return (2, 24) if way == "limit" else (1, 1) if slow and way != "ours" else (2, CPU_STEPS[experiment])


def command(experiment: str, way: str, folder: Path) -> list[Any]:
    warm_up, steps = lengths(experiment, way)
    if way == "limit":
        return ["benchmarks.limit", experiment, warm_up, steps]
    if way != "ours":
        return ["benchmarks.peers", experiment, way, warm_up, steps]
    budget = [f"trainer.{key}={warm_up + steps + 1}" for key in ("max_steps", "val_check_interval")]
    watch = {"_target_": "benchmarks.stopwatch.Stopwatch", "warm_up": warm_up, "steps": steps}
    watching = [f"callbacks.stopwatch.{key}={value}" for key, value in watch.items()]
    watching += ["trainer.cuda_graphs=true"] * ON_GPU
    return ["lm_zoo", "train", f"experiment={experiment}", *budget, *watching, f"run_dir={folder / 'run'}"]


class Contestant:
    def __init__(self, experiment: str, way: str, stack: ExitStack) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._errors = stack.enter_context((folder / "errors").open("w+"))
        arguments = [sys.executable, "-m", *map(str, command(experiment, way, folder))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = stack.enter_context(subprocess.Popen(arguments, text=True, **pipes))
        stack.callback(self._process.kill)

    def wait_until_warm(self) -> None:
        self._warm = any(READY in line for line in self._process.stdout)

    def timed(self) -> dict[str, float] | str:
        """Its figures, or why it failed: not every network compiles."""
        if self._warm:
            print(file=self._process.stdin, flush=True)
        result = next((json.loads(line) for line in self._process.stdout if line.startswith('{"speed"')), None)
        self._process.kill()
        self._process.wait()
        self._errors.seek(0)
        return result or " ".join(self._errors.read().splitlines()[-3:])


def heat(entries: list[Entry]) -> dict[Entry, dict[str, float] | str]:
    with ExitStack() as stack:
        contestants = {entry: Contestant(*entry, stack) for entry in entries}
        for contestant in contestants.values():
            contestant.wait_until_warm()
        return {entry: contestant.timed() for entry, contestant in contestants.items()}


def race(entries: list[Entry]) -> Iterator[tuple[str, str, dict[str, float] | str]]:
    results = {}
    if SIDE_BY_SIDE:  # in two heats, since graphs are not recorded while the peers fill the memory
        own = [entry for entry in entries if entry[1] in ("ours", "limit")]
        results = heat(own) | heat([entry for entry in entries if entry not in own])
    for entry in entries:
        yield *entry, (results or heat([entry]))[entry]


def main() -> None:
    entries = [(name, way) for name in CPU_STEPS for way in WAYS if way != "trainer" or name == "gpt2_original"]
    print(f"On {torch.cuda.get_device_name() if ON_GPU else 'the CPU'}.\n")
    memory = f"Peak {'GPU' if ON_GPU else 'host'} memory"
    header("Experiment", "Way", "Tokens/s", "lm_zoo is faster by", "Step", "Warm-up and compiling", memory)
    ours, ratios = {}, defaultdict(list)
    for experiment, way, result in race(entries):
        if isinstance(result, str):
            if way == "ours":
                raise RuntimeError(f"{experiment} failed: {result}")
            row("", WAYS[way], f"fails: {result}", "", "", "", "")
            continue
        ratios[way].append(ours.setdefault(experiment, result["speed"]) / result["speed"])
        step = "" if way == "limit" and not ON_GPU else f"{result['step'] * 1e3:,.1f} ms"
        figures = f"{result['speed']:,.0f}", f"{ratios[way][-1]:.2f}×", step, f"{result['warm_up']:.0f} s"
        row(f"`{experiment}`" * (way == "ours"), WAYS[way], *figures, f"{result['memory'] / 1e9:.1f} GB")
    means = (f"{WAYS[way]} {statistics.geometric_mean(found):.2f}×" for way, found in ratios.items() if way != "ours")
    print(f"\nGeometric means: {'; '.join(means)}")
