"""A Transformer auto-encoder with a GRU latent (Wang, Hua and Wan 2019), and a classifier on that latent."""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.backends import cudnn

from lm_zoo.layers.attention import attend, merge_heads, split_qkv
from lm_zoo.layers.cache import Cache
from lm_zoo.layers.dropout import Dropout
from lm_zoo.layers.packing import Grid, Packing
from lm_zoo.layers.positions import angles
from lm_zoo.workloads.latent_sentiment.config import LatentSentimentConfig


class Layer(nn.Module):
    """Pre-norm self-attention and feed-forward. A decoder's is causal, and reads the latent between the two."""

    def __init__(self, config: LatentSentimentConfig, decoder: bool) -> None:
        super().__init__()
        width, inner = config.width, config.feed_forward or 4 * config.width
        self.heads, self.decoder = config.heads, decoder
        self.project = nn.Sequential(nn.LayerNorm(width, eps=1e-6), nn.Linear(width, 3 * width, bias=False))
        self.out = nn.Linear(width, width, bias=False)
        if decoder:  # cross-attention whose only key is the latent is this linear map of it
            self.read_latent = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6),
            nn.Linear(width, inner),
            nn.ReLU(),
            Dropout(config.dropout),
            nn.Linear(inner, width),
        )
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, packing: Packing, latent: Tensor | None = None) -> Tensor:
        """x: (N, width); latent: (rows, width)"""

        def within_rows(qkv: Tensor, grid: Grid) -> Tensor:
            (q, k, v), visible = (split_qkv(qkv, self.heads), None if self.decoder else grid.real()[:, None, None])
            return merge_heads(attend(q, k, v, visible, self.decoder, self.dropout.p * self.training))

        y = self.out(packing.map(within_rows, self.project(x)))
        if self.decoder:
            y = y + self.read_latent(latent).index_select(0, packing.row)
        x = x + self.dropout(y)
        return x + self.dropout(self.feed_forward(x))

    def step(self, x: Tensor, latent: Tensor, cache: Cache) -> Tensor:
        """x, latent: (batch, width)"""
        q, k, v = split_qkv(self.project(x)[:, None], self.heads)
        keys, values = cache.append(self, k, v)
        mixed = attend(q, keys, values, cache.now("bias", cache.bias))
        x = x + self.out(merge_heads(mixed)[:, 0]) + self.read_latent(latent)
        return x + self.feed_forward(x)


class WordCode(nn.Module):
    """A few more latent values for each position, since one vector is too narrow to spell a sentence out.

    Words that give the class away are left out, so the decoder has to take them from the GRU latent,
    which is the part that `transfer` edits.
    """

    cues: Tensor  # (vocabulary,)

    def __init__(self, width: int, size: int, vocab_size: int) -> None:
        super().__init__()
        self.write, self.read = nn.Linear(width, size, bias=False), nn.Linear(size, width, bias=False)
        self.blank = nn.Parameter(torch.randn(width))
        self.register_buffer("cues", torch.zeros(vocab_size, dtype=torch.bool))

    def forward(self, tokens: Tensor, embedded: Tensor) -> Tensor:
        return torch.where(self.cues[tokens][..., None], self.blank, self.read(self.write(embedded)))


class AutoEncoder(nn.Module):
    def __init__(self, config: LatentSentimentConfig, vocab_size: int) -> None:
        super().__init__()
        self.width = width = config.width
        self.embedding = nn.Embedding(vocab_size, width)  # also the output layer
        self.encoder = nn.ModuleList(Layer(config, decoder=False) for _ in range(config.layers))
        self.decoder = nn.ModuleList(Layer(config, decoder=True) for _ in range(config.layers))
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.forwards, self.backwards = (nn.GRU(width, width // 2, batch_first=True) for _ in range(2))
        self.word_code = WordCode(width, config.word_code, vocab_size) if config.word_code else None
        self.dropout = Dropout(config.dropout)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)

    def encode(self, tokens: Tensor, packing: Packing) -> Tensor:
        """(N,) -> (rows, width)"""
        x = self._embed(tokens, packing.positions)
        for layer in self.encoder:
            x = layer(x, packing)
        return packing.reduce(self._final_states, self.dropout(self.encoder_norm(x)))

    def _final_states(self, rows: Tensor, grid: Grid) -> Tensor:
        """Each direction stops at the row's true end, so padding never reaches the latent."""
        last = (grid.lengths - 1)[:, None, None]
        places = torch.arange(rows.size(1), device=rows.device)[:, None]
        mirrored = rows.gather(1, (last - places).clamp(min=0).expand_as(rows))
        # Its steps are too small to gain from casting. cuDNN's TF32 would make a loaded model's results differ.
        exact = cudnn.flags(cudnn.enabled, allow_tf32=self.training and cudnn.allow_tf32)
        with torch.autocast(rows.device.type, enabled=False), exact if rows.is_cuda else nullcontext():
            states = torch.cat([self.forwards(rows.float())[0], self.backwards(mirrored.float())[0]], -1)
        return states.gather(1, last.expand(-1, -1, self.width))[:, 0]

    def decode(self, tokens: Tensor, targets: Tensor, packing: Packing, latent: Tensor) -> Tensor:
        """Teacher-forced logits, (N, vocabulary). `targets` are read only through the word code."""
        x = self._decoder_input(tokens, targets, packing.positions)
        for layer in self.decoder:
            x = layer(x, packing, latent)
        return F.linear(self.decoder_norm(x), self.embedding.weight)

    def step(self, tokens: Tensor, targets: Tensor, latent: Tensor, cache: Cache) -> Tensor:
        """(batch,) -> (batch, vocabulary)"""
        x = self._decoder_input(tokens, targets, cache.now("positions", cache.positions))
        for layer in self.decoder:
            x = layer.step(x, latent, cache)  # type: ignore[operator]
        return F.linear(self.decoder_norm(x), self.embedding.weight)

    def _decoder_input(self, tokens: Tensor, targets: Tensor, positions: Tensor) -> Tensor:
        x = self._embed(tokens, positions)
        return x + self.word_code(targets, self.embedding(targets) * self.width**0.5) if self.word_code else x

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        turn = angles(positions, self.width)
        return self.dropout(self.embedding(tokens) * self.width**0.5 + torch.cat([turn.sin(), turn.cos()], -1))


class LatentSentiment(nn.Module):
    def __init__(self, config: LatentSentimentConfig, vocab_size: int, classes: int) -> None:
        super().__init__()
        self.autoencoder = AutoEncoder(config, vocab_size)
        self.head = nn.Sequential(
            nn.Linear(config.width, 100),
            nn.LeakyReLU(0.2),
            nn.Linear(100, 50),
            nn.LeakyReLU(0.2),
            nn.Linear(50, classes),
        )
