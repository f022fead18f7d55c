"""Hugging Face backbones: finding one by name or folder, and its tokenizer."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from lm_zoo.data.tokenizers import Encoded, Tokenizer, flattened
from lm_zoo.errors import UserError


def quiet_transformers() -> None:
    from transformers.utils import logging as transformers_logging

    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def from_hub(load: Callable[..., Any], name: str) -> Any:
    """Call a `from_pretrained`, quietly, and without running code that comes with the model."""
    quiet_transformers()
    try:
        return load(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"model.backbone: could not load {name}: {str(error).splitlines()[0]}\n"
            "Give a model's name on Hugging Face or a folder saved with save_pretrained. "
            "For a machine with no network, run `lm-zoo prepare` first."
        ) from error


class BackboneTokenizer(Tokenizer):
    MODEL_FILE = "tokenizer.json"

    def __init__(self, model: bytes, prefix: list[int], suffix: list[int], unknown: int | None) -> None:
        import tokenizers

        self._model, self.prefix, self.suffix, self.unknown = model, tuple(prefix), tuple(suffix), unknown
        self.backend = tokenizers.Tokenizer.from_buffer(model)
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True  # a literal <|endoftext|> in a review stays text
        self.symbols = [self.backend.id_to_token(i) or "" for i in range(self.backend.get_vocab_size())]

    @classmethod
    def from_backbone(cls, name: str) -> "BackboneTokenizer":
        from transformers import AutoTokenizer

        loaded = from_hub(AutoTokenizer.from_pretrained, name)
        if len(loaded) <= len(loaded.all_special_ids):
            raise UserError(f"model.backbone: {name} has no tokenizer files. Save the tokenizer into it as well.")
        framed = loaded("a", return_special_tokens_mask=True)
        ids, special = framed["input_ids"], framed["special_tokens_mask"]
        prefix, suffix = ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
        if not prefix and not suffix:  # GPT-2 spends its first position as an attention sink, so spare the text
            prefix = [loaded.eos_token_id]
        unknown = None if loaded.unk_token_id in prefix + suffix else loaded.unk_token_id
        return cls(loaded.backend_tokenizer.to_str().encode(), prefix, suffix, unknown)

    def _encode(self, texts: list[str]) -> Encoded:
        return flattened([row.ids for row in self.backend.encode_batch_fast(texts, add_special_tokens=False)])

    def decode(self, ids: Iterable[int]) -> str:
        return self.backend.decode(list(ids))

    def files(self) -> dict[str, bytes]:
        settings = self._settings("backbone", prefix=self.prefix, suffix=self.suffix, unknown=self.unknown)
        return settings | {self.MODEL_FILE: self._model}
