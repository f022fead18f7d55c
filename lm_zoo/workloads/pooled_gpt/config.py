"""Settings of the pooled-attention GPT. conf/model/pooled_gpt.yaml explains each."""

from lm_zoo.config.data import DataConfig
from lm_zoo.config.fields import Count
from lm_zoo.config.schema import ModelConfig, heads_problems


class PooledGPTConfig(ModelConfig):
    layers: Count
    width: Count
    heads: Count
    feed_forward: Count | None
    pool: Count
    mix: bool

    def problems(self, data: DataConfig) -> list[str]:
        return heads_problems(self.width, self.heads)
