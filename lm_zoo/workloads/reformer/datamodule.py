"""The Reformer's data."""

from lm_zoo.data.documents import Documents
from lm_zoo.data.plans import Windows
from lm_zoo.training.batches import Batch, collate
from lm_zoo.training.datamodule import DocumentDataModule


class ReformerDataModule(DocumentDataModule):
    """Each row is a protein, or a window of `data.max_length` residues of a longer one, packed without padding."""

    def collate(self, documents: Documents, windows: Windows, static_rows: int = 0) -> Batch:
        gridded = "exact" in self.spec.options["attention"]  # the other kinds work on the packed tokens
        return collate(documents, windows, self.spec.max_length, static_rows, gridded)
