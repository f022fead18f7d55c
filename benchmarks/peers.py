"""Train a peer on the batches that lm_zoo trains on, and print its speed as JSON.

python -m benchmarks.peers EXPERIMENT plain|tuned|eager|trainer WARM_UP STEPS
"""

import json
import sys
import tempfile
import time
from typing import Any

import lightning
import numpy as np
import torch
import transformers
from torch import Tensor, nn

from benchmarks.peer_networks import NETWORKS
from lm_zoo.cli.settings import settings
from lm_zoo.data.plans import RowPlan
from lm_zoo.data.prepared import prepare
from lm_zoo.training.hardware import default_device, fastest_precision

DEVICE = default_device()
PRECISION = fastest_precision(DEVICE.type)
Batch = tuple[Tensor, Tensor, Tensor]


def padded_batches(experiment: str, count: int, fully: bool) -> tuple[list[Batch], int, int]:
    config = settings([f"experiment={experiment}"])
    prepared, rows, longest = prepare(config), config.data.batch_size, config.data.max_length
    train, batches = prepared.parts["train"], []
    longest += not prepared.corpus.classes  # a language model's row also holds its last target
    for step in range(count):
        chosen = RowPlan(len(train), rows, config.seed).rows(step)
        texts = [train[row][:longest] for row in chosen]
        if experiment == "gxl_original":
            texts = list(train.tokens[step * rows * longest : (step + 1) * rows * longest].reshape(rows, longest))
        width = longest if fully else max(map(len, texts))
        tokens = np.stack([np.pad(text, (0, width - len(text))) for text in texts])
        arrays = tokens, [len(text) for text in texts], train.labels[chosen]
        batches.append(tuple(torch.tensor(np.array(array, np.int64)) for array in arrays))
    return batches, len(prepared.tokenizer), len(prepared.corpus.classes)


def tick(clock: list[float]) -> None:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    clock.append(time.perf_counter())


def plain(network: nn.Module, batches: list[Batch], clock: list[float]) -> None:
    optimizer = torch.optim.AdamW(network.to(DEVICE).parameters(), 1e-4)
    for batch in batches:
        optimizer.zero_grad()
        network(*(part.to(DEVICE) for part in batch)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        tick(clock)


def eager(network: nn.Module, batches: list[Batch], clock: list[float]) -> None:
    class Module(lightning.LightningModule):
        def training_step(self, batch: Batch) -> Tensor:
            return self.network(*batch)

        def on_before_optimizer_step(self, optimizer: Any) -> None:
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)  # Lightning refuses to clip for a fused optimizer

        def on_train_batch_end(self, *arguments: Any) -> None:
            tick(clock)

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(self.parameters(), 1e-4, fused=True)

    module = Module()
    module.network = network
    trainer = lightning.Trainer(devices=1, precision=PRECISION, max_epochs=1, barebones=True)
    trainer.fit(module, torch.utils.data.DataLoader(batches, batch_size=None))


def tuned(network: nn.Module, batches: list[Batch], clock: list[float]) -> None:
    network.compile(dynamic=len({batch[0].shape for batch in batches}) > 1 and "Reformer" not in type(network).__name__)
    eager(network, batches, clock)


def trainer(network: Any, batches: list[Batch], clock: list[float]) -> None:
    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *arguments: Any, **more: Any) -> None:
            tick(clock)

    def collate(rows: list[Batch]) -> dict[str, Tensor]:
        tokens, lengths, labels = rows[0]
        return {
            "input_ids": tokens,
            "attention_mask": torch.arange(tokens.size(1)) < lengths[:, None],
            "labels": labels,
        }

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=1,  # each item is a whole batch
            num_train_epochs=1,
            bf16=PRECISION == "bf16-mixed",
            use_cpu=DEVICE.type == "cpu",
            save_strategy="no",
            train_sampling_strategy="sequential",
            remove_unused_columns=False,
        )
        transformers.Trainer(network.model, arguments, collate, batches, callbacks=[Clock()]).train()


def main(experiment: str, way: str, warm_up: int, steps: int) -> None:
    batches, vocab_size, classes = padded_batches(experiment, warm_up + steps, fully=way == "plain")
    network = NETWORKS[experiment](vocab_size, classes).train()
    clock = [time.perf_counter()]
    {"plain": plain, "tuned": tuned, "eager": eager, "trainer": trainer}[way](network, batches, clock)
    # Counted as lm_zoo counts: the positions that are read.
    tokens = np.array([int((lengths - int(experiment != "gpt2_original")).sum()) for _, lengths, _ in batches])
    speed = tokens[warm_up:].sum() / (clock[-1] - clock[warm_up])
    print(json.dumps({"tokens_per_second": speed, "warm_up_seconds": clock[warm_up] - clock[0]}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
