"""Read prompts in one pass, then step a language model through many rows at once; on CUDA, a step is one graph."""

from collections.abc import Sequence

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from lm_zoo.data.documents import Documents
from lm_zoo.data.plans import Cuts
from lm_zoo.layers.cache import Cache, Prompts
from lm_zoo.training.graphs import Graphs
from lm_zoo.training.language_model import LanguageModel

# A longer stretch attends over more empty slots; each new one copies the cache, and costs a graph.
_STRETCH_ON_CPU, _STRETCH = 16, 256


def replays(module: LanguageModel) -> bool:
    return module.capturable and module.device.type == "cuda" and bool(module.spec.config.trainer.cuda_graphs)


class Decoder:
    def __init__(self, module: LanguageModel, prompts: Sequence[Sequence[int]], steps: int) -> None:
        """Each row starts after its prompt, which is a `module.prompt_span`. At most `steps` will be asked for."""
        self._module, self._replays, device = module, replays(module), module.device
        stretch = min(steps, _STRETCH_ON_CPU if device.type == "cpu" else _STRETCH)
        last = module.longest_generation and module.longest_generation - 1
        self._cache = Cache(device, stretch, list(map(len, prompts)), last, self._replays)
        if self._cache.count:
            self._read(list(map(tuple, prompts)))
        self._reshape(len(prompts))

    def _read(self, prompts: list[tuple[int, ...]]) -> None:
        """Rows with the same prompt share its reading."""
        module, device = self._module, self._module.device
        distinct = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
        lengths = np.array(list(map(len, distinct)))
        sizes = np.maximum(lengths, 1)  # an empty prompt gets a token of filler
        tokens = np.concatenate([prompt or (0,) for prompt in distinct])
        documents = Documents(tokens, np.append(0, np.cumsum(sizes)), np.full(len(distinct), -1))
        kept, order = [], []
        for batch in module.datamodule_class(module.spec).batches(
            documents, Cuts(sizes, sizes.max()), device.type == "cpu"
        ):
            order += batch.documents.tolist()
            batch, read = move_data_to_device((batch, torch.from_numpy(lengths)[batch.documents]), device)
            some = Prompts(self._cache, batch.packing.lengths.cumsum(0), read)
            module.remember(batch, some)
            kept.append(some.kept)
        rows = torch.from_numpy(np.argsort(order)[[distinct[prompt] for prompt in prompts]]).to(device)
        for key in kept[0]:
            parts = zip(*(some[key] for some in kept), strict=True)
            self._cache.buffers[key] = [torch.cat(part).index_select(0, rows) for part in parts]

    def _reshape(self, rows: int) -> None:
        self._graphs, self._room = Graphs(self._cache.device, self._replays), self._cache.room
        self._tokens = torch.zeros(rows, dtype=torch.long, device=self._cache.device)
        self._live: Tensor | None = None  # the rows still wanted, unless all are

    def logits(self, tokens: list[int]) -> Tensor:
        """(rows, vocabulary), after one more token of each row. The next call overwrites them."""
        module, cache, live = self._module, self._cache, self._live
        if cache.room != self._room:
            self._graphs, self._room = Graphs(cache.device, self._replays), cache.room
        given = torch.from_numpy(np.array(tokens))  # a third of the time of `torch.tensor`
        if live is None:
            self._tokens.copy_(given, non_blocking=self._replays)
        else:
            self._tokens[live] = given.to(cache.device)
        logits = self._graphs.run(module.step_kind(cache.count), lambda: module.next_logits(self._tokens, cache))
        cache.advance()
        return logits if live is None else logits[live]

    def keep_rows(self, rows: list[int]) -> None:
        """Finished rows are carried along for a while: dropping them copies the cache, and costs a graph."""
        self._live = torch.tensor(rows, device=self._cache.device) if self._live is None else self._live[rows]
        if len(rows) <= len(self._tokens) * (1 / 4 if self._replays else 7 / 8):
            self._cache.keep_rows(self._live)
            self._reshape(len(rows))
