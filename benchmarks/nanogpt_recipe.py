"""The sizes and schedule of nanoGPT's CPU recipe for Tiny Shakespeare, as a plain fp32 loop."""

import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LAYERS, HEADS, WIDTH, CONTEXT, BATCH, STEPS = 4, 4, 128, 64, 12, 2000


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH, bias=False), nn.Linear(WIDTH, 3 * WIDTH, bias=False))
        self.up = nn.Sequential(nn.LayerNorm(WIDTH, bias=False), nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.GELU())
        self.out, self.down = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(self.up(x))


class GPT(nn.Module):
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocab_size, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH, bias=False))
        for name, parameter in self.named_parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02 / (math.sqrt(2 * LAYERS) if "out" in name or "down" in name else 1))

    def forward(self, windows: Tensor) -> Tensor:
        logits = F.linear(self.blocks(self.tokens(windows[:, :-1]) + self.positions.weight), self.tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def main(file: Path) -> None:
    torch.manual_seed(0)
    symbols, ids = torch.tensor(list(file.read_bytes())).unique(return_inverse=True)
    train, val = ids.tensor_split([int(0.9 * len(ids))])
    windows, model = train.unfold(0, CONTEXT + 1, 1), GPT(len(symbols))
    groups = [{"params": [p for p in model.parameters() if p.ndim == n], "weight_decay": 0.1 * (n - 1)} for n in (1, 2)]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    for step in range(STEPS):
        cosine = 1e-4 + 4.5e-4 * (1 + math.cos(math.pi * (step - 100) / (STEPS - 100)))
        for group in optimizer.param_groups:
            group["lr"] = 1e-5 * (step + 1) if step < 100 else cosine
        optimizer.zero_grad()
        model(windows[torch.randint(len(windows), (BATCH,))]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    with torch.no_grad():
        print(
            sum(model(part).item() * len(part) for part in val.unfold(0, CONTEXT + 1, CONTEXT).split(64))
            / ((len(val) - 1) // CONTEXT)
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
