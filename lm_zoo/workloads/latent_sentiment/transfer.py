"""Attribute transfer: move a latent along the classifier's gradient until the wanted class wins, and decode it."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lm_zoo.data.documents import Documents
from lm_zoo.data.tokenizers import END, PAD, START
from lm_zoo.layers.cache import Cache
from lm_zoo.workloads.latent_sentiment.network import AutoEncoder, LatentSentiment

_ROWS_AT_ONCE = 256
_ROUNDS, _STEPS_PER_ROUND = 12, 4
_STEP_SHARE = 0.05  # of the latent's length


def rewrite(
    network: LatentSentiment,
    encode: Callable[[Documents], Tensor],
    documents: Documents,
    wanted: int | None,
    longest: int,
) -> list[list[int]]:
    """A sentence is done once its decoded text, encoded anew, gets the wanted class.

    One that never does is returned as last decoded; one that has the class already is returned as it is.
    """
    device = next(network.parameters()).device
    latents = encode(documents).to(device)
    sources = [documents[row][1:].astype(np.int64) for row in range(len(documents))]
    if wanted is None:
        return _decode(network.autoencoder, latents, sources, longest)

    def misses(latents: Tensor) -> np.ndarray:
        return (network.head(latents.to(device)).argmax(-1) != wanted).cpu().numpy()

    results = [source[:-1].tolist() for source in sources]
    open_rows = np.flatnonzero(misses(latents))
    step_sizes = _STEP_SHARE * latents.norm(dim=-1, keepdim=True)
    for _ in range(_ROUNDS):
        if not len(open_rows):
            break
        for _ in range(_STEPS_PER_ROUND):
            latents[open_rows] += step_sizes[open_rows] * _direction(network.head, latents[open_rows], wanted)
        decoded = _decode(network.autoencoder, latents[open_rows], [sources[row] for row in open_rows], longest)
        for row, tokens in zip(open_rows, decoded, strict=True):
            results[row] = tokens
        framed = [[START, *tokens, END] for tokens in decoded]
        again = Documents(np.concatenate(framed), np.cumsum([0, *map(len, framed)]), np.full(len(framed), -1))
        open_rows = open_rows[misses(encode(again))]
    return results


@torch.enable_grad()
def _direction(head: nn.Module, latents: Tensor, wanted: int) -> Tensor:
    """The unit gradient of the wanted class's log-odds: the cross-entropy's direction, but it never fades."""
    latents = latents.detach().requires_grad_()
    logits = head(latents)
    others = torch.cat([logits[:, :wanted], logits[:, wanted + 1 :]], 1)
    (gradient,) = torch.autograd.grad((logits[:, wanted] - others.logsumexp(-1)).sum(), latents)
    return F.normalize(gradient, dim=-1)


@torch.no_grad()
def _decode(autoencoder: AutoEncoder, latents: Tensor, sources: list[np.ndarray], longest: int) -> list[list[int]]:
    """Greedy and free-running: the decoder reads its own output. `sources` feed the word code."""
    decoded: list[list[int]] = [[] for _ in sources]
    by_length = np.argsort([len(source) for source in sources], kind="stable")
    for rows in np.array_split(by_length, -(-len(sources) // _ROWS_AT_ONCE)):
        padded = np.stack([np.pad(sources[row], (0, longest - len(sources[row])), constant_values=END) for row in rows])
        coded = torch.from_numpy(padded).to(latents.device)
        tokens = torch.full((len(rows),), START, device=latents.device)
        ended = torch.zeros_like(tokens, dtype=torch.bool)
        cache = Cache(latents.device, 8)
        latent, columns = latents[rows], []
        for position in range(longest - 2):
            logits = autoencoder.step(tokens, coded[:, position], latent, cache)
            cache.advance()
            logits[:, [PAD, START]] = -torch.inf
            tokens = logits.argmax(-1)
            ended |= tokens == END
            columns.append(tokens.masked_fill(ended, END))
            if ended.all():
                break
        for row, output in zip(rows, torch.stack(columns, 1).tolist(), strict=True):
            decoded[row] = [token for token in output if token != END]
    return decoded


def reconstruction(decoded: list[list[int]], documents: Documents) -> dict[str, float]:
    """The share of sentences that come back exactly, and of tokens that come back in their place."""
    sources = [documents[row][1:-1].tolist() for row in range(len(documents))]
    pairs = list(zip(decoded, sources, strict=True))
    in_place = sum(a == b for output, source in pairs for a, b in zip(output, source, strict=False))
    return {
        "exact_reconstruction": sum(output == source for output, source in pairs) / len(pairs),
        "token_reconstruction": in_place / max(1, sum(map(len, sources))),
    }
