"""Two fits in one run: train the auto-encoder, then freeze it and train the classifier on its latents."""

from typing import Any

import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from lm_zoo.config.schema import Config
from lm_zoo.data.documents import Documents
from lm_zoo.layers.token_loss import token_losses
from lm_zoo.training.batches import Batch
from lm_zoo.training.classifier import Classifier
from lm_zoo.training.language_model import token_sums
from lm_zoo.training.module import Sums
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.latent_sentiment import transfer
from lm_zoo.workloads.latent_sentiment.config import AUTOENCODER, CLASSIFIER, STAGES, LatentSentimentConfig
from lm_zoo.workloads.latent_sentiment.datamodule import LatentBatch, LatentSentimentDataModule
from lm_zoo.workloads.latent_sentiment.network import LatentSentiment


class LatentSentimentModule(Classifier):
    datamodule_class = LatentSentimentDataModule
    training_options = ("label_smoothing", "label_loss", "class_weights")
    stages = STAGES
    capturable = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.config = LatentSentimentConfig(**spec.options)
        self.network = LatentSentiment(self.config, spec.vocab_size, len(spec.classes))
        self.loss_weights = {"label": self.config.label_loss}

    def start_fresh(self, datamodule: Any) -> None:
        if self.config.label_loss and self.config.word_code:
            self.network.autoencoder.word_code.cues.copy_(torch.from_numpy(datamodule.cue_words()))

    def class_specific(self) -> list[str]:
        return [f"head.{name}" for name in self.network.head.state_dict()]

    def enter_stage(self, stage: str, config: Config) -> None:
        super().enter_stage(stage, config)
        self.network.autoencoder.requires_grad_(stage == AUTOENCODER)
        self.network.head.requires_grad_(stage == CLASSIFIER or self.config.label_loss > 0)

    def on_fit_start(self) -> None:
        if self.stage == CLASSIFIER:
            self.network.autoencoder.eval()
            self.trainer.datamodule.store_latents(self.latents)  # type: ignore[attr-defined]

    @torch.no_grad()
    def latents(self, documents: Documents) -> Tensor:
        """(documents, width) in fp32, from batches that do not depend on the slicing."""
        latents = torch.empty(len(documents), self.config.width)
        for batch in self.datamodule_class(self.spec).evaluation_batches(documents, self.device.type == "cpu"):
            latents[batch.documents] = self._encode(move_data_to_device(batch, self.device)).cpu()
        return latents

    def _encode(self, batch: Batch) -> Tensor:
        return self.network.autoencoder.encode(batch.tokens, batch.packing)

    def class_logits(self, batch: Batch | LatentBatch) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):  # as the stored latents were
            return self.network.head(batch.latents if isinstance(batch, LatentBatch) else self._encode(batch))

    def _reconstruct(self, batch: Batch) -> tuple[Tensor, Tensor]:
        latent = self._encode(batch)
        return self.network.autoencoder.decode(batch.tokens, batch.targets, batch.packing, latent), latent

    def loss_sums(self, batch: Any) -> Sums:
        if self.stage == CLASSIFIER:
            return super().loss_sums(batch)
        logits, latent = self._reconstruct(batch)
        sums = {"loss": (token_losses(logits, batch.targets, self.config.label_smoothing) * batch.weights).sum()}
        if self.config.label_loss:
            sums["label"] = self.weighted_loss(self.network.head(latent), batch.labels)
        return sums

    def measure(self, batch: Any) -> Sums:
        return super().measure(batch) if self.stage == CLASSIFIER else token_sums(self._reconstruct(batch)[0], batch)

    def summarize(self, sums: Sums, documents: Documents) -> dict[str, Any]:
        if self.stage == CLASSIFIER:
            return super().summarize(sums, documents)
        return {"loss": float(sums["loss"] / sums["count"]), "accuracy": float(sums["correct"] / sums["count"])}

    def embedding_sums(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._encode(batch), batch.weights.new_ones(len(batch.labels))

    def rewrite(self, documents: Documents, wanted: int | None) -> list[list[int]]:
        """Each sentence's tokens once its latent has moved to the wanted class; with None, as it is."""
        return transfer.rewrite(self.network, self.latents, documents, wanted, self.spec.max_length)

    def further_metrics(self, documents: Documents) -> dict[str, float]:
        return transfer.reconstruction(self.rewrite(documents, None), documents)
