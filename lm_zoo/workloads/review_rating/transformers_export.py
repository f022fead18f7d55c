"""Write a fine-tuned classifier so that transformers loads it without lm_zoo, and predicts the same."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers, processors
from transformers import PreTrainedTokenizerFast

from lm_zoo.data.backbones import BackboneTokenizer, quiet_transformers
from lm_zoo.training.spec import ModelSpec


def save_for_transformers(model: Any, spec: ModelSpec, folder: Path) -> None:
    quiet_transformers()
    ours = spec.tokenizer
    assert isinstance(ours, BackboneTokenizer)
    backend = Tokenizer.from_str(ours.backend.to_str())
    # What our readers and framing do to a text has to happen inside the tokenizer there.
    backend.normalizer = normalizers.Sequence([normalizers.NFC(), *filter(None, [backend.normalizer])])
    prefix, suffix = ([ours.symbols[i] for i in ids] for ids in (ours.prefix, ours.suffix))
    backend.post_processor = processors.TemplateProcessing(
        single=[*prefix, "$A", *suffix], special_tokens=[(ours.symbols[i], i) for i in {*ours.prefix, *ours.suffix}]
    )
    PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=ours.symbols[model.config.pad_token_id],
        model_max_length=spec.max_length,
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(folder)
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
