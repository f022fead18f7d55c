"""Settings of the auto-encoder and its classifier. conf/model/latent_sentiment.yaml explains each."""

from typing import Literal

from lm_zoo.config.data import DataConfig, Kind
from lm_zoo.config.fields import Count, Fraction, Natural, NonNegative
from lm_zoo.config.schema import ModelConfig, heads_problems

AUTOENCODER, CLASSIFIER = STAGES = ("autoencoder", "classifier")


class LatentSentimentConfig(ModelConfig):
    stages = STAGES

    layers: Count
    width: Count
    heads: Count
    feed_forward: Count | None
    label_smoothing: Fraction
    label_loss: NonNegative
    word_code: Natural
    class_weights: Literal["none", "balanced"]

    def data_kinds(self) -> tuple[Kind, ...]:
        return ("labelled",)

    def problems(self, data: DataConfig) -> list[str]:
        return heads_problems(self.width, self.heads)
