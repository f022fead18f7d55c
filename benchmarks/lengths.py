"""The Reformer's time and memory for each token as one sequence grows, and how much of a batch is padding."""

import numpy as np
import torch

from benchmarks.measuring import header, in_turns, row
from lm_zoo.cli.settings import settings
from lm_zoo.data.prepared import prepare
from lm_zoo.layers.packing import Packing
from lm_zoo.training.datamodule import DocumentDataModule, LabelledDataModule
from lm_zoo.training.hardware import autocast, fastest_precision, keep_freed_memory
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.reformer.config import ReformerConfig
from lm_zoo.workloads.reformer.network import Reformer


def measure(length: int) -> tuple[float, float]:
    """Microseconds and peak kilobytes for each token of a forward and backward pass."""
    options = {
        key: value for key, value in settings(["experiment=reformer_original"]).model.items() if key != "_target_"
    }
    network, packing = Reformer(ReformerConfig(**options), 30, length), Packing.of(np.array([length]))
    tokens, device = torch.randint(4, 30, (length,)), torch.device("cpu")

    def step() -> None:
        with autocast(device, fastest_precision("cpu")):
            logits = network.head(network(tokens, packing))
        logits.float().square().mean().backward()

    (best,) = in_turns(step, rounds=3)
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    peak = np.cumsum([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]).max()
    return best / length * 1e6, peak / length / 1e3


def padding(experiment: str) -> float:
    config = settings([f"experiment={experiment}"])
    prepared = prepare(config)
    kind = LabelledDataModule if prepared.corpus.classes else DocumentDataModule
    datamodule = kind(ModelSpec(config, prepared.tokenizer, prepared.corpus.classes), prepared.parts)
    steps = range(datamodule.plan("main", config))
    batches = [micro for step in steps for micro in datamodule.micro_batches(step, 1, range(1))]
    return 1 - sum(micro.tokens for micro in batches) / sum(len(micro.batch.tokens) for micro in batches)


def main() -> None:
    keep_freed_memory()
    header("Length", "µs for each token", "kB for each token")
    results = {length: measure(length) for length in (4096, 32768)}
    for length, (micros, kilobytes) in results.items():
        row(f"{length:,}", f"{micros:.0f}", f"{kilobytes:.1f}")
    row("growth", *(f"{long / short:.2f}×" for short, long in zip(*results.values(), strict=True)))
    print()
    header("Experiment", "Padding among the positions of one epoch")
    for experiment in ("reformer_yeast", "reformer_original", "gpt2_sst5", "gpt2_clothing"):
        row(f"`{experiment}`", f"{padding(experiment):.1%}")
