"""Sample from a language model, many rows at once and one cached step for each token."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lm_zoo.config.checking import refuse
from lm_zoo.data.tokenizers import END, START
from lm_zoo.inference.decoding import Decoder
from lm_zoo.training.language_model import LanguageModel

_ROWS_AT_ONCE, _PROMPT_TOKENS_AT_ONCE = 256, 2**18
_MOST_PADDING = 2**14  # attending over more empty slots costs more than a step of another group
_TINY = 1e-20  # float32 turns settings beyond it and its inverse into NaN


@dataclass(frozen=True)
class Sampler:
    temperature: float = 1.0  # 0 always takes the likeliest token
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        rules = {
            "--temperature: must be 0 or more.": self.temperature >= 0,
            "--top-k: must be 1 or more.": self.top_k is None or self.top_k >= 1,
            "--top-p: must be above 0 and at most 1.": self.top_p is None or 0 < self.top_p <= 1,
        }
        refuse(problem for problem, holds in rules.items() if not holds)

    def probabilities(self, logits: Tensor) -> Tensor:
        """(batch, vocabulary) -> the same, for a temperature above 0."""
        if self.top_k and self.top_k < logits.size(1):
            least = logits.topk(self.top_k, sorted=False).values.amin(-1, keepdim=True)
            logits = logits.masked_fill(logits < least, -torch.inf)
        temperature = min(max(self.temperature, _TINY), 1 / _TINY)
        probabilities = (logits if temperature == 1 else logits / temperature).softmax(-1)
        if self.top_p is None or self.top_p == 1:
            return probabilities
        ordered, order = probabilities.sort(descending=True)
        kept = ordered * (ordered.cumsum(-1) - ordered < max(self.top_p, _TINY))
        return torch.zeros_like(kept).scatter_(1, order, kept / kept.sum(-1, keepdim=True))

    def choose(self, logits: Tensor, generator: torch.Generator) -> Tensor:
        logits.narrow(1, 0, END).fill_(-torch.inf)  # the special tokens before it: padding, unknown and start
        if not self.temperature:
            return logits.argmax(-1)
        # One draw for each row; torch.multinomial would make one for each word of the vocabulary.
        cumulative = self.probabilities(logits).cumsum(-1)
        draws = torch.rand(logits.shape[0], 1, generator=generator).to(logits.device, non_blocking=logits.is_cuda)
        return torch.searchsorted(cumulative, draws.mul_(cumulative.narrow(1, -1, 1)), right=True).view(-1)


def groups(lengths: list[int]) -> Iterator[list[int]]:
    """Rows to decode together. Each gets a cache as long as the group's longest prompt."""
    rows: list[int] = []
    tokens = 0
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        slots = len(rows) * lengths[row]
        if len(rows) == _ROWS_AT_ONCE or slots > min(tokens + _MOST_PADDING, _PROMPT_TOKENS_AT_ONCE):
            yield rows
            rows, tokens = [], 0
        rows.append(row)
        tokens += lengths[row]
    if rows:
        yield rows


@torch.inference_mode()
def sample(
    module: LanguageModel, prompts: list[list[int]], max_tokens: int, sampler: Sampler, generator: torch.Generator
) -> list[list[int]]:
    """Each prompt's continuation, with the end token if it came. Prompts are kept whole, whatever their lengths."""
    continuations: list[list[int]] = [[] for _ in prompts]
    longest, spans = module.longest_generation, [module.prompt_span(len(prompt)) for prompt in prompts]
    most = [min(max_tokens, longest - len(prompt)) if longest else max_tokens for prompt in prompts]
    for rows in groups([span.stop - span.start for span in spans]):
        read, unread = [], {}
        for row in rows:
            whole = [START, *prompts[row]]
            read.append(whole[spans[row]])
            unread[row] = whole[spans[row].stop :]
        decoder = Decoder(module, read, max(len(unread[row]) - 1 + most[row] for row in rows))
        tokens = [unread[row].pop(0) for row in rows]
        while rows:
            tokens, going = sampler.choose(decoder.logits(tokens).float(), generator).tolist(), []
            for i, row in enumerate(rows):
                if unread[row]:
                    tokens[i] = unread[row].pop(0)
                else:
                    continuations[row].append(tokens[i])
                if tokens[i] != END and len(continuations[row]) < most[row]:
                    going.append(i)
            if len(going) < len(rows):
                rows, tokens = [rows[i] for i in going], [tokens[i] for i in going]
                if going:
                    decoder.keep_rows(going)
    return continuations
