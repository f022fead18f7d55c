"""The five original networks as one would write them with stock PyTorch and transformers, on padded rows.

Each maps (tokens, lengths, labels) to a loss. Rows hold their start and end tokens, and padding is 0.
"""

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn


def next_token_loss(logits: Tensor, tokens: Tensor, smoothing: float = 0.0) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), ignore_index=0, label_smoothing=smoothing)


def sinusoids(length: int, width: int) -> Tensor:
    turn = torch.arange(length)[:, None] * 10000 ** (-torch.arange(0, width, 2) / width)
    return torch.cat([turn.sin(), turn.cos()], -1)


class XLBlock(nn.Module):
    def __init__(self, d: int = 384) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(d)
        self.q, self.k, self.v, self.r, self.o = (nn.Linear(d, d, bias=False) for _ in range(5))
        self.u, self.w = (nn.Parameter(torch.randn(6, 1, 64) * 0.05) for _ in range(2))
        self.ff = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, d), nn.GELU("tanh"), nn.Linear(d, d))
        self.finish = nn.Sequential(nn.GELU("tanh"), nn.Dropout(0.3))
        self.gate1, self.gate2 = nn.Linear(d, d), nn.Linear(d, d)

    def forward(self, x: Tensor, memory: Tensor, code: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        h = self.norm(torch.cat([memory, x], 1))
        parts = self.q(h[:, -x.size(1) :]), self.k(h), self.v(h), self.r(code)
        q, k, v, r = (part.unflatten(-1, (6, 64)).transpose(-2, -3) for part in parts)
        by_distance = (q + self.w) @ r.mT
        shifted = F.pad(by_distance, (1, 0)).flatten(2)[..., x.size(1) :].view_as(by_distance)
        weights = (((q + self.u) @ k.mT + shifted) / 8).masked_fill(hidden, -torch.inf).softmax(-1)
        a = x + self.gate1(x).sigmoid() * self.finish(self.o((weights @ v).transpose(1, 2).flatten(2)))
        return a + self.gate2(a).sigmoid() * self.finish(self.ff(a)), weights.amax((-1, -2)).mean()


class GatedXL(nn.Module):
    def __init__(self, vocab_size: int, classes: int) -> None:
        super().__init__()
        self.embedding, self.blocks = nn.Embedding(vocab_size, 384), nn.ModuleList(XLBlock() for _ in range(8))
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        self.head = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(384, 384), nn.GELU("tanh"), nn.Dropout(0.3), nn.Linear(384, vocab_size)
        )
        distance = torch.arange(256, 384)[:, None] - torch.arange(384)
        self.register_buffer("hidden", (distance < 0) | (distance > 256))
        self.register_buffer("code", sinusoids(384, 384).flip(0))
        self.register_buffer("memory", torch.zeros(8, 4, 256, 384))

    def forward(self, tokens: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        x, inputs, peaks = self.embedding(tokens[:, :-1]) * 384**0.5, [], 0
        for block, memory in zip(self.blocks, self.memory, strict=True):
            inputs.append(x.detach())
            x, peak = block(x, memory, self.code, self.hidden)
            peaks += peak
        self.memory = torch.cat([self.memory, torch.stack(inputs)], 2)[:, :, -256:].contiguous()
        return next_token_loss(self.head(x), tokens) + 4 * peaks / 8


class Reformer(nn.Module):
    """It trains at the length of its position grid only, so it is always fully padded."""

    def __init__(self, vocab_size: int, classes: int) -> None:
        super().__init__()
        sizes = {"axial_pos_shape": [64, 72], "max_position_embeddings": 4608, "num_buckets": [64, 128]}
        config = transformers.ReformerConfig(vocab_size=vocab_size, num_attention_heads=2, is_decoder=True, **sizes)
        self.model = transformers.ReformerModelWithLMHead(config)

    def forward(self, tokens: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        tokens = F.pad(tokens, (0, 4609 - tokens.size(1)))
        return next_token_loss(
            self.model(tokens[:, :-1], attention_mask=tokens[:, :-1] > 0, use_cache=False).logits, tokens
        )


class PooledLayer(nn.Module):
    def __init__(self, d: int = 256) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(30, d) * 0.03)
        self.qkv, self.up, self.out, self.norm = (
            nn.Linear(d, 3 * d),
            nn.Linear(64, 64),
            nn.Linear(d, d),
            nn.LayerNorm(d),
        )
        self.ff = nn.Sequential(nn.Linear(d, 4 * d), nn.ReLU(), nn.Linear(4 * d, d), nn.LayerNorm(d), nn.Dropout(0.1))

    def forward(self, h: Tensor) -> Tensor:
        e = h + 16 * self.positions[: h.size(1)]
        pooled = F.avg_pool1d(F.pad(self.qkv(e).mT, (4, 0)), 5).mT.contiguous()
        mixed = F.scaled_dot_product_attention(*pooled.unflatten(-1, (3, 4, 64)).permute(2, 0, 3, 1, 4), is_causal=True)
        a = e + self.norm(
            self.out(self.up(mixed.repeat_interleave(5, 2)[:, :, : h.size(1)]).transpose(1, 2).flatten(2))
        )
        return a + self.ff(a)


class PooledGPT(nn.Module):
    def __init__(self, vocab_size: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Embedding(vocab_size, 256), *(PooledLayer() for _ in range(3)), nn.Linear(256, vocab_size)
        )

    def forward(self, tokens: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        return next_token_loss(self.layers(tokens[:, :-1]), tokens)


class ReviewRater(nn.Module):
    def __init__(self, vocab_size: int, classes: int) -> None:
        super().__init__()
        config = transformers.GPT2Config(num_labels=classes, pad_token_id=0, use_cache=False)
        self.model = transformers.GPT2ForSequenceClassification(config)
        body = self.model.transformer
        for frozen in (body.wte, body.wpe, body.h[:2]):
            frozen.requires_grad_(False)

    def forward(self, tokens: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        real = torch.arange(tokens.size(1), device=tokens.device) < lengths[:, None]
        return self.model(tokens, attention_mask=real, labels=labels).loss


class AutoEncoder(nn.Module):
    """The first stage, which is nearly all of a run's time."""

    def __init__(self, vocab_size: int, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, 200)
        nn.init.normal_(self.embedding.weight, std=200**-0.5)
        self.transformer = nn.Transformer(200, 4, 2, 2, 800, 0.05, batch_first=True, norm_first=True)
        self.gru = nn.GRU(200, 100, batch_first=True, bidirectional=True)
        self.register_buffer("code", sinusoids(32, 200))

    def forward(self, tokens: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        inputs = tokens[:, :-1]
        x = F.dropout(self.embedding(inputs) * 200**0.5 + self.code[: inputs.size(1)], 0.05)
        states = self.gru(self.transformer.encoder(x, src_key_padding_mask=inputs == 0))[1]
        causal = nn.Transformer.generate_square_subsequent_mask(inputs.size(1), tokens.device)
        decoded = self.transformer.decoder(x, states.transpose(0, 1).flatten(1)[:, None], causal, tgt_is_causal=True)
        return next_token_loss(F.linear(decoded, self.embedding.weight), tokens, 0.1)


NETWORKS = {
    "gxl_original": GatedXL,
    "reformer_original": Reformer,
    "gpt_original": PooledGPT,
    "gpt2_original": ReviewRater,
    "ae_original": AutoEncoder,
}
