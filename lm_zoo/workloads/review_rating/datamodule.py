"""The review rater's data."""

from lm_zoo.training.datamodule import LabelledDataModule


class ReviewDataModule(LabelledDataModule):
    """Each row is one review in the backbone's own tokens, packed without padding."""
