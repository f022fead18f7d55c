"""Everything it takes to build a model, with no need for its training data."""

from dataclasses import dataclass, field
from typing import Any

from lm_zoo.config.schema import Config
from lm_zoo.data.tokenizers import Tokenizer


@dataclass(frozen=True)
class ModelSpec:
    config: Config
    tokenizer: Tokenizer
    classes: list[str] = field(default_factory=list)
    class_weights: list[float] | None = None  # None weighs all classes alike
    backbone: dict[str, Any] | None = None  # a pretrained network's own config, once a run has saved it

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in self.config.model.items() if key != "_target_"}

    @property
    def vocab_size(self) -> int:
        return len(self.tokenizer)

    @property
    def max_length(self) -> int:
        return self.config.data.max_length
