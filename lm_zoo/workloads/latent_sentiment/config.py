"""Settings of the auto-encoder and its classifier. conf/model/latent_sentiment.yaml explains each."""

from lm_zoo.config.data import DataConfig
from lm_zoo.config.fields import Count, Fraction, Natural, NonNegative
from lm_zoo.config.schema import ClassifierConfig, heads_problems

AUTOENCODER, CLASSIFIER = STAGES = ("autoencoder", "classifier")


class LatentSentimentConfig(ClassifierConfig):
    stages = STAGES

    layers: Count
    width: Count
    heads: Count
    feed_forward: Count | None
    label_smoothing: Fraction
    label_loss: NonNegative
    word_code: Natural

    def problems(self, data: DataConfig) -> list[str]:
        return heads_problems(self.width, self.heads)
