"""Training the pooled-attention GPT: plain next-subword prediction."""

from collections.abc import Hashable

from lm_zoo.training.language_model import LanguageModel
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.pooled_gpt.config import PooledGPTConfig
from lm_zoo.workloads.pooled_gpt.datamodule import PooledGPTDataModule
from lm_zoo.workloads.pooled_gpt.network import PooledGPT


class PooledGPTModule(LanguageModel):
    datamodule_class = PooledGPTDataModule
    capturable = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.network = PooledGPT(PooledGPTConfig(**spec.options), spec.vocab_size, spec.max_length)

    def prompt_span(self, before: int) -> slice:
        """Whole windows only, so that all rows attend on the same steps."""
        return slice(0, before - before % self.spec.options["pool"])

    def step_kind(self, clock: int) -> Hashable:
        return clock % self.spec.options["pool"] == 0
