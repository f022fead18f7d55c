"""The Reformer's data."""

from lm_zoo.training.datamodule import DocumentDataModule


class ReformerDataModule(DocumentDataModule):
    """Each row is a protein, or a window of `data.max_length` residues of a longer one, packed without padding."""
