"""Training the Reformer: plain next-residue prediction."""

from lm_zoo.training.language_model import LanguageModel
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.reformer.config import ReformerConfig
from lm_zoo.workloads.reformer.datamodule import ReformerDataModule
from lm_zoo.workloads.reformer.network import Reformer


class ReformerModule(LanguageModel):
    datamodule_class = ReformerDataModule
    training_options = ("position_std", "reversible", "feed_forward_chunk")
    capturable = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        config = ReformerConfig(**spec.options)
        self.network = Reformer(config, spec.vocab_size, spec.max_length)
        self.recomputes = config.recomputes()
