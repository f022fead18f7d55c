"""Settings of the review rater. conf/model/review_rating.yaml explains each."""

from typing import Literal

from lm_zoo.config.data import DataConfig, Kind
from lm_zoo.config.fields import Natural
from lm_zoo.config.schema import ModelConfig


class ReviewRatingConfig(ModelConfig):
    backbone: str
    unfreeze_layers: Natural
    class_weights: Literal["none", "balanced"]

    def data_kinds(self) -> tuple[Kind, ...]:
        return ("labelled",)

    def problems(self, data: DataConfig) -> list[str]:
        return ["data.unlabelled_path: this model learns from labels alone. Leave it out."] * bool(data.unlabelled_path)
