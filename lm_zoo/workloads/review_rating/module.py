"""Fine-tuning a pretrained backbone on labelled texts."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.initialization import no_init_weights

from lm_zoo.data.backbones import from_hub
from lm_zoo.errors import UserError
from lm_zoo.training.batches import Batch
from lm_zoo.training.classifier import Classifier
from lm_zoo.training.datamodule import LabelledDataModule
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.review_rating.config import ReviewRatingConfig
from lm_zoo.workloads.review_rating.datamodule import ReviewDataModule
from lm_zoo.workloads.review_rating.network import PACKED_FAMILIES, ReviewRater
from lm_zoo.workloads.review_rating.transformers_export import save_for_transformers


class ReviewRatingModule(Classifier):
    datamodule_class = ReviewDataModule
    training_options = ("unfreeze_layers", "class_weights")
    faster_settings = "model.unfreeze_layers=2, model.backbone=distilbert/distilgpt2, data.limit=N, or a GPU"
    capturable = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.config = ReviewRatingConfig(**spec.options)
        settings = spec.backbone or from_hub(AutoConfig.from_pretrained, self.config.backbone).to_dict()
        # Left out: the local path, and the keys that could name attention code to download.
        self.backbone = {
            key: value for key, value in settings.items() if key[0] != "_" and "_implementation" not in key
        }
        backbone = self._adjusted(self.backbone)
        if spec.max_length > getattr(backbone, "max_position_embeddings", spec.max_length):
            raise UserError(f"data.max_length: this backbone reads at most {backbone.max_position_embeddings} tokens.")
        with no_init_weights():  # they all come from the backbone or a checkpoint
            self.network = ReviewRater(backbone, self.config.unfreeze_layers)
        self.capturable &= self.network.family in PACKED_FAMILIES  # the others look at their padding masks

    def _adjusted(self, settings: dict[str, Any]) -> Any:
        dropouts = [key for key, value in settings.items() if "drop" in key and isinstance(value, float) and value]
        changed: dict[str, Any] = dict.fromkeys(dropouts, self.config.dropout)
        if settings.get("activation_function") == "gelu_new":
            changed["activation_function"] = "gelu_pytorch_tanh"  # the same function in one kernel
        changed["id2label"] = dict(enumerate(self.spec.classes))
        changed["label2id"] = {name: number for number, name in enumerate(self.spec.classes)}
        if settings.get("pad_token_id") is None:  # a framing token, which no text can contain
            changed["pad_token_id"] = (*self.spec.tokenizer.prefix, *self.spec.tokenizer.suffix)[0]
        changed |= {"use_cache": False, "problem_type": "single_label_classification"}
        return AutoConfig.for_model(**settings | changed)

    def start_fresh(self, datamodule: LabelledDataModule) -> None:
        model = self.network.model
        for child in model.children():
            if child is not model.base_model:
                child.apply(model._init_weights)
        if self.network.family == "gpt2":  # a few of its channels are huge, and would drown a random head
            nn.init.zeros_(model.score.weight)
        if not self.spec.config.init_from:
            source = from_hub(AutoModel.from_pretrained, self.config.backbone).state_dict()
            model.base_model.load_state_dict({name: source[name] for name in model.base_model.state_dict()})

    def class_specific(self) -> list[str]:
        body = f"model.{self.network.model.base_model_prefix}."
        return [name for name in self.network.state_dict() if not name.startswith(body)]

    def class_logits(self, batch: Batch) -> Tensor:
        return self.network(batch.tokens, batch.packing)

    def embedding_sums(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.network.pooled(batch.tokens, batch.packing), batch.weights.new_ones(len(batch.labels))

    def exported_network(self) -> nn.Module:
        return self.network.model

    def export_extras(self, folder: Path) -> None:
        save_for_transformers(self.network.model, self.spec, folder)
