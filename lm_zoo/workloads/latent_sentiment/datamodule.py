"""The two stages' data: sentences for the auto-encoder, then their stored latents for the classifier."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from lm_zoo.config.schema import Config
from lm_zoo.data.documents import Documents
from lm_zoo.data.plans import Cuts, Windows
from lm_zoo.layers.packing import filled_to
from lm_zoo.training.datamodule import LabelledDataModule
from lm_zoo.workloads.latent_sentiment.config import AUTOENCODER

# A word is a cue if seeing it closes this much of the gap between a class's prior and certainty.
_CUE_LIFT = 0.4
_PRIOR_STRENGTH = 3


class LatentBatch(NamedTuple):
    latents: Tensor  # (rows, width)
    labels: Tensor  # (rows,), -1 for filler


class LatentSentimentDataModule(LabelledDataModule):
    stage = AUTOENCODER
    _latents: dict[int, Tensor] | None = None  # by the id of the documents

    def windows(self, documents: Documents) -> Cuts:
        """The input is the start token and the sentence; the target is the sentence and the end token."""
        return Cuts(documents.lengths - 1, self.spec.max_length)

    def plan(self, stage: str, config: Config) -> int:
        self._latents = None
        return super().plan(stage, config)

    def training_documents(self) -> Documents:
        if self.stage == AUTOENCODER and "unlabelled" in self.parts:
            return Documents.joined([self.parts["train"], self.parts["unlabelled"]])
        return self.parts["train"]

    def totals(self, windows: Windows) -> dict[str, float]:
        labels = super().totals(windows)["loss"]
        return {"loss": float(windows.length.sum()), "label": labels} if self.stage == AUTOENCODER else {"loss": labels}

    def store_latents(self, encode: Callable[[Documents], Tensor]) -> None:
        self._latents = {id(self.parts[part]): encode(self.parts[part]) for part in ("train", "val")}

    def collate(self, documents: Documents, windows: Windows, static_rows: int = 0) -> Any:
        if self._latents is None:
            return super().collate(documents, windows, static_rows)
        rows = max(1, static_rows, len(windows))
        latents = self._latents[id(documents)][filled_to(rows, windows.document)]
        return LatentBatch(latents, filled_to(rows, documents.labels[windows.document], -1))

    def cue_words(self) -> np.ndarray:
        """For each word of the vocabulary, whether the training labels say that it gives a class away."""
        train, classes = self.parts["train"], len(self.spec.classes)
        cells = train.tokens.astype(np.int64) * classes + np.repeat(train.labels, train.lengths)
        counts = np.bincount(cells, minlength=self.spec.vocab_size * classes).reshape(-1, classes)
        prior = counts.sum(0) / counts.sum()
        posterior = (counts + _PRIOR_STRENGTH * prior) / (counts.sum(1, keepdims=True) + _PRIOR_STRENGTH)
        return ((posterior - prior) > _CUE_LIFT * (1 - prior)).any(1)
