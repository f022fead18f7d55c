"""The pooled-attention GPT's data."""

from lm_zoo.training.datamodule import DocumentDataModule


class PooledGPTDataModule(DocumentDataModule):
    """Each row is a short text, or a window of a longer one. Pooling starts afresh in every row."""
