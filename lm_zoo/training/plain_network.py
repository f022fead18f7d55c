"""Train any `nn.Module` from (batch, length) tokens to (batch, length, vocabulary) logits as a language model."""

import inspect

import torch
from torch import Tensor, nn

from lm_zoo.config.checking import refuse, unknown_key
from lm_zoo.layers.cache import Cache, Prompts
from lm_zoo.training.batches import Batch
from lm_zoo.training.language_model import LanguageModel
from lm_zoo.training.spec import ModelSpec


class PlainLanguageModel(LanguageModel):
    def __init__(self, spec: ModelSpec, network_class: type[nn.Module]) -> None:
        super().__init__(spec)
        accepted = inspect.signature(network_class).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            known = [f"model.{name}" for name in accepted]
            refuse(unknown_key(f"model.{name}", known) for name in spec.options if name not in accepted)
        sizes = {"vocab_size": spec.vocab_size, "max_length": spec.max_length}
        self.network = network_class(**{name: size for name, size in sizes.items() if name in accepted}, **spec.options)

    def hidden(self, batch: Batch) -> Tensor:
        """The logits are all that such a network shows of its state."""
        return batch.packing.map(lambda rows, _: self.network(rows), batch.tokens)

    def logits(self, batch: Batch) -> Tensor:
        return self.hidden(batch)

    def remember(self, batch: Batch, prompts: Prompts) -> None:
        prompts.kept[self] = [prompts.latest(batch.tokens[:, None])]

    def next_logits(self, tokens: Tensor, cache: Cache) -> Tensor:
        """The cache aligns rows at their ends, and the network wants them aligned at their starts."""
        (held,), last = cache.append(self, tokens[:, None, None]), cache.now("positions", cache.positions)[:, None]
        places = torch.arange(int(last.max()) + 1, device=tokens.device).minimum(last) + cache.count - last
        logits = self.network(held[..., 0].take_along_dim(places, 1))
        return logits.take_along_dim(last[..., None], 1)[:, 0]
