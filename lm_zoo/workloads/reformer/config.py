"""Settings of the Reformer. conf/model/reformer.yaml explains each."""

from typing import Annotated, Literal

from pydantic import Field

from lm_zoo.config.data import DataConfig
from lm_zoo.config.fields import Count, Natural, Positive
from lm_zoo.config.schema import ModelConfig

LayerKind = Literal["local", "lsh", "exact"]
LONGEST = 65_536


class ReformerConfig(ModelConfig):
    layers: Count
    attention: Annotated[list[LayerKind], Field(min_length=1)]
    width: Count
    heads: Count
    head_size: Count
    feed_forward: Count
    chunk: Count
    buckets: Count | None
    hash_rounds: Count
    position_std: Positive
    mix: Natural
    reversible: bool
    feed_forward_chunk: Count | None

    def recomputes(self) -> bool:
        return self.reversible or self.feed_forward_chunk is not None

    def problems(self, data: DataConfig) -> list[str]:
        problems = []
        if self.width % 4:
            problems.append(
                f"model.width: {self.width} must be a multiple of 4, to be shared by the two position axes."
            )
        if data.max_length > LONGEST:
            problems.append(f"data.max_length: at most {LONGEST:,}; longer sequences are windowed.")
        return problems
