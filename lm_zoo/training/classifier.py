"""Classification: the loss and metrics that every classifier shares."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional import classification, mean_absolute_error

from lm_zoo.data.documents import Documents
from lm_zoo.data.labels import numeric_values
from lm_zoo.training.datamodule import LabelledDataModule
from lm_zoo.training.module import Sums, ZooModule
from lm_zoo.training.spec import ModelSpec


class Classifier(ZooModule):
    datamodule_class = LabelledDataModule
    class_weights: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        weights = torch.tensor(spec.class_weights or [1.0] * len(spec.classes))
        self.register_buffer("class_weights", weights, persistent=False)

    def class_logits(self, batch: Any) -> Tensor:
        """(rows, classes)"""
        raise NotImplementedError

    def weighted_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.float(), labels, self.class_weights, ignore_index=-1, reduction="sum")

    def loss_sums(self, batch: Any) -> Sums:
        return {"loss": self.weighted_loss(self.class_logits(batch), batch.labels)}

    def measure(self, batch: Any) -> Sums:
        return self.label_sums(self.class_logits(batch), batch.labels)

    def label_sums(self, logits: Tensor, labels: Tensor) -> Sums:
        return {
            "loss": F.cross_entropy(logits.float(), labels, ignore_index=-1, reduction="sum"),
            "weighted_loss": self.weighted_loss(logits, labels),
            "confusion": classification.multiclass_confusion_matrix(
                logits.argmax(-1), labels, logits.size(1), ignore_index=-1, validate_args=False
            ),
        }

    def summarize(self, sums: Sums, documents: Documents) -> dict[str, Any]:
        confusion, classes = sums["confusion"].long(), self.spec.classes
        # The matrix holds every (true, predicted) pair of the split, so the metrics are those of the whole split.
        pairs = torch.arange(confusion.numel()).repeat_interleave(confusion.flatten())
        true, predicted = pairs // len(classes), pairs % len(classes)
        both = predicted, true, len(classes)
        summary: dict[str, Any] = {
            "loss": float(sums["loss"]) / len(true),
            "accuracy": float(classification.multiclass_accuracy(*both, average="micro")),
            "f1_macro": float(classification.multiclass_f1_score(*both, average="macro")),
            "f1_weighted": float(classification.multiclass_f1_score(*both, average="weighted")),
        }
        if values := numeric_values(classes):
            summary["mae"] = float(mean_absolute_error(torch.tensor(values)[predicted], torch.tensor(values)[true]))
        if self.spec.class_weights:
            summary["weighted_loss"] = float(sums["weighted_loss"] / self.class_weights.cpu()[true].sum())
        return summary | {
            "count": len(true),
            "precision": classification.multiclass_precision(*both, average=None).tolist(),
            "recall": classification.multiclass_recall(*both, average=None).tolist(),
            "confusion": confusion.tolist(),
        }
