"""Step a language model through many rows at once; on CUDA, each step is one graph."""

import torch
from torch import Tensor

from lm_zoo.layers.cache import Cache
from lm_zoo.training.graphs import Graphs
from lm_zoo.training.language_model import LanguageModel

_ROOM_ON_CUDA = 512  # each growth costs a new graph


def replays(module: LanguageModel) -> bool:
    return module.capturable and module.device.type == "cuda" and bool(module.spec.config.trainer.cuda_graphs)


class Decoder:
    def __init__(self, module: LanguageModel, rows: int, positions: int) -> None:
        """`positions` is the most that will be asked for."""
        self._module, self._replays = module, replays(module)
        self._cache = Cache(module.device, min(positions, _ROOM_ON_CUDA)) if self._replays else Cache(module.device)
        self._reshape(rows)

    def _reshape(self, rows: int) -> None:
        self._graphs, self._room = Graphs(self._module.device, self._replays), self._cache.room
        self._tokens = torch.zeros(rows, dtype=torch.long, device=self._module.device)
        self._live: Tensor | None = None  # the rows still wanted, unless all are

    def logits(self, tokens: list[int]) -> Tensor:
        """(rows, vocabulary), after one more token of each row. The next call overwrites them."""
        module, cache, live = self._module, self._cache, self._live
        if cache.room != self._room:
            self._graphs, self._room = Graphs(module.device, self._replays), cache.room
        if live is None:
            self._tokens.copy_(torch.tensor(tokens), non_blocking=self._replays)
        else:
            self._tokens[live] = torch.tensor(tokens, device=module.device)
        logits = self._graphs.run(module.step_kind(cache.count), lambda: module.next_logits(self._tokens, cache))
        cache.advance()
        return logits if live is None else logits[live]

    def keep_rows(self, rows: list[int]) -> None:
        """A graph has one shape, so it carries finished rows along until they are three in four."""
        self._live = torch.tensor(rows, device=self._module.device) if self._live is None else self._live[rows]
        if not self._replays or 4 * len(rows) <= len(self._tokens):
            self._cache.keep_rows(self._live.tolist())
            self._reshape(len(rows))
