"""Train a peer on the batches that lm_zoo trains on, as a process for `benchmarks.training`.

python -m benchmarks.peers EXPERIMENT plain|tuned|eager|trainer WARM_UP STEPS
"""

import sys
import tempfile
from collections.abc import Callable
from typing import Any

import lightning
import numpy as np
import torch
import transformers
from torch import Tensor, nn

from benchmarks.peer_networks import NETWORKS
from benchmarks.stopwatch import Stopwatch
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
            texts = list(
                train.tokens.take(np.arange(rows * longest) + step * rows * longest, mode="wrap").reshape(rows, -1)
            )
        width = longest if fully else max(map(len, texts))
        tokens = np.stack([np.pad(text, (0, width - len(text))) for text in texts])
        arrays = tokens, [len(text) for text in texts], train.labels[chosen]
        batches.append(tuple(torch.tensor(np.array(array, np.int64)) for array in arrays))
    return batches, len(prepared.tokenizer), len(prepared.corpus.classes)


def plain(network: nn.Module, batches: list[Batch], tick: Callable[[], None]) -> None:
    optimizer = torch.optim.AdamW(network.to(DEVICE).parameters(), 1e-4)
    for batch in batches:
        optimizer.zero_grad()
        network(*(part.to(DEVICE) for part in batch)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        tick()


def eager(network: nn.Module, batches: list[Batch], tick: Callable[[], None]) -> None:
    class Module(lightning.LightningModule):
        def training_step(self, batch: Batch) -> Tensor:
            return self.network(*batch)

        def on_before_optimizer_step(self, optimizer: Any) -> None:
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)  # Lightning refuses to clip for a fused optimizer

        def on_train_batch_end(self, *arguments: Any) -> None:
            tick()

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(self.parameters(), 1e-4, fused=True)

    module = Module()
    module.network = network
    trainer = lightning.Trainer(devices=1, precision=PRECISION, max_epochs=1, barebones=True)
    trainer.fit(module, torch.utils.data.DataLoader(batches, batch_size=None))


def tuned(network: nn.Module, batches: list[Batch], tick: Callable[[], None]) -> None:
    network.compile(dynamic=len({batch[0].shape for batch in batches}) > 3 and "Reformer" not in type(network).__name__)
    eager(network, batches, tick)


def trainer(network: Any, batches: list[Batch], tick: Callable[[], None]) -> None:
    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *arguments: Any, **more: Any) -> None:
            tick()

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
    if DEVICE.type == "cuda":  # warm up on the timed batches, so that no kernel is compiled while the clock runs
        batches[:warm_up] = batches[-warm_up:]
    network = NETWORKS[experiment](vocab_size, classes).train()
    # Counted as lm_zoo counts: the positions that are read.
    tokens = iter([int((lengths - int(experiment != "gpt2_original")).sum()) for _, lengths, _ in batches])
    stopwatch = Stopwatch(warm_up, steps)
    train = {"plain": plain, "tuned": tuned, "eager": eager, "trainer": trainer}[way]
    train(network, batches, lambda: stopwatch.tick(next(tokens)))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
