"""What TensorBoard shows of a model at each validation: a sample, or a confusion matrix."""

import random
from typing import Any

import torch
from lightning import Callback, Trainer

from lm_zoo.data.documents import Documents
from lm_zoo.data.tokenizers import END
from lm_zoo.inference.sampling import Sampler, sample
from lm_zoo.training.language_model import LanguageModel
from lm_zoo.training.run_logger import RunLogger

_PROMPT_TOKENS, _NEW_TOKENS = 24, 60


class Showcase(Callback):
    def __init__(self, held_out: Documents) -> None:
        self._held_out = held_out

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if not isinstance(logger := trainer.logger, RunLogger):
            return
        step = module.progress.overall_step
        if "confusion" in module.validation:
            logger.log_confusion("val/confusion", module.validation["confusion"], module.spec.classes, step)
        if isinstance(module, LanguageModel) and module.validation["loss"] < torch.inf:
            logger.log_text("val/sample", self._sample(module, step), step)

    def _sample(self, module: LanguageModel, step: int) -> str:
        document = self._held_out[random.Random(step).randrange(len(self._held_out))]
        text = document[1:-1][: _PROMPT_TOKENS + _NEW_TOKENS].tolist()
        prompt = text[: min(_PROMPT_TOKENS, len(text) // 2, module.spec.max_length // 2)]
        (written,) = sample(module, [prompt], _NEW_TOKENS, Sampler(0.8), torch.Generator().manual_seed(step))
        parts = {"PROMPT": prompt, "MODEL": [token for token in written if token != END], "REAL": text[len(prompt) :]}
        return "\n\n".join(f"{name}\n{module.spec.tokenizer.decode(tokens)}" for name, tokens in parts.items())
