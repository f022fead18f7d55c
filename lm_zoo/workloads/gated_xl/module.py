"""Training the Gated Transformer-XL: its memory, token weights and the attention-peak penalty."""

from typing import Any

import torch
from torch import Tensor

from lm_zoo.config.checking import refuse
from lm_zoo.config.schema import Config
from lm_zoo.layers.token_loss import token_losses
from lm_zoo.training.batches import Batch
from lm_zoo.training.language_model import LanguageModel
from lm_zoo.training.module import Sums
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.gated_xl.config import GatedXLConfig
from lm_zoo.workloads.gated_xl.datamodule import GatedXLDataModule, SegmentBatch
from lm_zoo.workloads.gated_xl.network import GatedXL

_MEMORY_KEY = "lm_zoo_memory"


class GatedXLModule(LanguageModel):
    datamodule_class = GatedXLDataModule
    training_options = ("memory", "gate_bias", "peak_penalty", "token_weights")
    capturable = True
    token_weights: Tensor
    memory: Tensor  # (layers, batch + 1, M, width); a rank keeps only its own lanes up to date

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.config = GatedXLConfig(**spec.options)
        self.network = GatedXL(self.config, spec.vocab_size, spec.max_length)
        self.loss_weights = {"peak": self.config.peak_penalty}
        weights = self.config.token_weights or {}
        refuse(
            f"model.token_weights: {token!r} is not in the vocabulary."
            for token in weights.keys() - set(spec.tokenizer.symbols)
        )
        table = torch.tensor([weights.get(symbol, 1.0) for symbol in spec.tokenizer.symbols])
        self.register_buffer("token_weights", table, persistent=False)

    @property
    def longest_generation(self) -> None:
        return None

    def prompt_span(self, before: int) -> slice:
        segment = self.spec.max_length
        return slice(max(0, before - before % segment - self.config.context(segment)), before)

    def hidden(self, batch: Batch) -> Tensor:
        return self.network.read(batch.tokens, batch.packing.positions)

    def loss_sums(self, batch: SegmentBatch) -> Sums:
        segment = self.network(batch.tokens, batch.history, self.memory.index_select(1, batch.lanes))
        self.memory.index_copy_(1, batch.lanes, segment.memory)
        targets = batch.targets.flatten()
        losses = token_losses(self.network.head(segment.hidden.flatten(0, 1)), targets)
        sums = {"loss": (losses * batch.weights.flatten() * self.token_weights[targets]).sum()}
        if self.config.peak_penalty:
            # A query with a single key has a peak of 1 whatever the model does.
            counted = (batch.weights * (batch.history > 0))[:, None]
            peaks = torch.stack([(weights.amax(-1) * counted).amax(-1) for weights in segment.weights])
            sums["peak"] = peaks.mean((0, 2)).sum()  # over layers and heads, then rows
        return sums

    def enter_stage(self, stage: str, config: Config) -> None:
        super().enter_stage(stage, config)
        shape = self.config.layers, config.data.batch_size + 1, self.config.memory, self.config.width
        self.register_buffer("memory", torch.zeros(shape), persistent=False)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Each lane's memory comes from the rank that computes it, so that a resume can slice anew."""
        super().on_save_checkpoint(checkpoint)
        if "optimizer_states" in checkpoint:
            each = self.trainer.accumulate_grad_batches
            lanes = torch.arange(self.memory.size(1), device=self.device)
            own = lanes % (self.trainer.world_size * each) // each == self.global_rank
            memory = self.trainer.strategy.reduce(self.memory * own[:, None, None], reduce_op="sum")
            checkpoint[_MEMORY_KEY] = memory.cpu()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.memory.copy_(checkpoint[_MEMORY_KEY])
