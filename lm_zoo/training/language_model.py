"""Next-token prediction: the loss and metrics that every language model shares."""

import math
from collections.abc import Hashable
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from lm_zoo.data.documents import Documents
from lm_zoo.layers.cache import Cache, Prompts
from lm_zoo.layers.token_loss import token_losses
from lm_zoo.training.batches import Batch
from lm_zoo.training.module import Sums, ZooModule


def token_sums(logits: Tensor, batch: Batch) -> Sums:
    losses = F.cross_entropy(logits.float(), batch.targets, reduction="none")
    correct = logits.argmax(-1) == batch.targets
    return {
        "loss": (losses * batch.weights).sum(),
        "correct": (correct * batch.weights).sum(),
        "count": batch.weights.sum(),
    }


def token_summary(sums: Sums, documents: Documents) -> dict[str, Any]:
    loss = float(sums["loss"] / sums["count"])
    return {
        "loss": loss,
        "perplexity": math.exp(min(loss, 700)),
        "bits_per_byte": float(sums["loss"]) / math.log(2) / documents.text_bytes,
        "accuracy": float(sums["correct"] / sums["count"]),
        "count": int(sums["count"]),
    }


class LanguageModel(ZooModule):
    """Its network maps packed tokens to states and has a `head`; to generate, it can `remember` and `step`."""

    def hidden(self, batch: Batch) -> Tensor:
        """(tokens, width)"""
        return self.network(batch.tokens, batch.packing)

    def logits(self, batch: Batch) -> Tensor:
        """(tokens, vocabulary)"""
        return self.network.head(self.hidden(batch))

    def next_logits(self, tokens: Tensor, cache: Cache) -> Tensor:
        """(batch,) -> (batch, vocabulary), for the tokens at the cache's position."""
        return self.network.head(self.network.step(tokens, cache))

    def remember(self, batch: Batch, prompts: Prompts) -> None:
        """Do in one pass what `next_logits` would do to the cache, token by token."""
        self.network.remember(batch.tokens, batch.packing, prompts)

    def prompt_span(self, before: int) -> slice:
        """Which of the tokens `before` a prompt's last one to `remember`. Later ones are stepped through."""
        return slice(0, before)

    def step_kind(self, clock: int) -> Hashable:
        """Steps of one kind run the same kernels in `next_logits`, and so share a CUDA graph."""
        return None

    @property
    def longest_generation(self) -> int | None:
        return self.spec.max_length

    def loss_sums(self, batch: Any) -> Sums:
        return {"loss": (token_losses(self.logits(batch), batch.targets) * batch.weights).sum()}

    def measure(self, batch: Batch) -> Sums:
        return token_sums(self.logits(batch), batch)

    def summarize(self, sums: Sums, documents: Documents) -> dict[str, Any]:
        return token_summary(sums, documents)

    def embedding_sums(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean of the last layer's states."""
        hidden, rows = self.hidden(batch) * batch.weights[:, None], len(batch.documents)
        sums = hidden.new_zeros(rows, hidden.size(1)).index_add_(0, batch.packing.row, hidden)
        return sums, hidden.new_zeros(rows).index_add_(0, batch.packing.row, batch.weights)
