"""Settings of the Gated Transformer-XL. conf/model/gated_xl.yaml explains each."""

from typing import Literal

from lm_zoo.config.data import DataConfig
from lm_zoo.config.fields import Count, Natural, NonNegative, WeightMap
from lm_zoo.config.schema import ModelConfig, heads_problems


class GatedXLConfig(ModelConfig):
    layers: Count
    width: Count
    heads: Count
    feed_forward: Count | None
    memory: Natural
    mix: Natural
    block: Literal["modern", "original"]
    positions: Literal["rotary", "relative"]
    score_scale: Literal["head", "width"]
    gate: Literal["residual", "output", "gru"]
    gate_bias: float
    peak_penalty: NonNegative
    token_weights: WeightMap | None

    def context(self, segment: int) -> int:
        """How many tokens before a segment it can depend on, in whole segments."""
        return (self.layers * -(-self.memory // segment) + -(-self.mix // segment)) * segment

    def problems(self, data: DataConfig) -> list[str]:
        problems = heads_problems(self.width, self.heads)
        if self.peak_penalty and self.positions != "relative":
            problems.append("model.peak_penalty: needs the attention weights, so set model.positions=relative.")
        return problems
