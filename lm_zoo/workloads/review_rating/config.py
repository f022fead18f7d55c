"""Settings of the review rater. conf/model/review_rating.yaml explains each."""

from lm_zoo.config.data import DataConfig
from lm_zoo.config.fields import Natural
from lm_zoo.config.schema import ClassifierConfig


class ReviewRatingConfig(ClassifierConfig):
    backbone: str
    unfreeze_layers: Natural

    def problems(self, data: DataConfig) -> list[str]:
        return ["data.unlabelled_path: this model learns from labels alone. Leave it out."] * bool(data.unlabelled_path)
