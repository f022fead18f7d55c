"""A pretrained Hugging Face classifier, run on packed rows."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoModelForSequenceClassification

from lm_zoo.errors import UserError
from lm_zoo.layers.attention import attend
from lm_zoo.layers.dropout import Dropout
from lm_zoo.layers.packing import Grid, Packing

# For these families all but attention runs on the packed tokens. Any other sees padded rows of similar length.
PACKED_FAMILIES = ("gpt2", "bert")


def _packed_attention(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: None,
    *,
    packing: Packing,
    scaling: float,
    dropout: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """q, k, v: (1, heads, N, size) -> (1, N, heads, size)"""

    def within_rows(rows: Tensor, grid: Grid) -> Tensor:
        visible = None if module.is_causal else grid.real()[:, None, None]
        q, k, v = rows.permute(2, 0, 3, 1, 4)
        return attend(q, k, v, visible, module.is_causal, dropout, scaling).transpose(1, 2)

    return packing.map(within_rows, torch.stack([x[0].transpose(0, 1) for x in (q, k, v)], 1))[None], None


AttentionInterface.register("lm_zoo_packed", _packed_attention)


class ReviewRater(nn.Module):
    def __init__(self, backbone: Any, unfreeze_layers: int) -> None:
        """`backbone` is a transformers config. The weights start random."""
        super().__init__()
        self.family = backbone.model_type
        attention = "lm_zoo_packed" if self.family in PACKED_FAMILIES else "eager"
        self.model = AutoModelForSequenceClassification.from_config(
            backbone, attn_implementation=attention, dtype=torch.float32, trust_remote_code=False
        )
        for module in list(self.model.modules()):
            for name, child in module.named_children():
                if type(child) is nn.Dropout:
                    setattr(module, name, Dropout(child.p))
        self._freeze_below(backbone.num_hidden_layers, unfreeze_layers)

    def _freeze_below(self, depth: int, unfrozen: int) -> None:
        """Freeze the embeddings and the lower blocks: all that the model registers before the top ones."""
        stacks = (
            module for module in self.model.modules() if isinstance(module, nn.ModuleList) and len(module) == depth
        )
        blocks = next(stacks, None)
        if blocks is None:
            raise UserError(f"model.backbone: found no stack of {depth} blocks in this {self.family} model.")
        first = next(blocks.parameters())
        for parameter in self.model.parameters():
            if parameter is first:
                break
            parameter.requires_grad_(False)
        blocks[: max(0, depth - unfrozen)].requires_grad_(False)

    def forward(self, tokens: Tensor, packing: Packing) -> Tensor:
        """(N,) -> (rows, classes)"""
        if self.family == "gpt2":
            return self.model.score(self.pooled(tokens, packing))
        if self.family == "bert":
            return self.model.classifier(
                self.model.dropout(self.model.bert.pooler(self.pooled(tokens, packing)[:, None]))
            )
        return packing.reduce(lambda rows, grid: self.model(**self._padded(rows, grid)).logits, tokens)

    def pooled(self, tokens: Tensor, packing: Packing) -> Tensor:
        """(N,) -> (rows, width): the state at GPT-2's last token or at BERT's first, and elsewhere the mean."""
        body = self.model.base_model
        if self.family not in PACKED_FAMILIES:

            def mean(rows: Tensor, grid: Grid) -> Tensor:
                states = body(**self._padded(rows, grid)).last_hidden_state
                return (states * grid.real()[..., None]).sum(1) / grid.lengths[:, None]

            return packing.reduce(mean, tokens)
        ends = packing.lengths.cumsum(0)
        if self.family == "gpt2":
            return self._gpt2_states(tokens, packing, ends - 1)
        # Embedded here: given ids, transformers looks for padding among them, and warns.
        embedded, positions = body.get_input_embeddings()(tokens[None]), packing.positions[None]
        types = torch.zeros_like(positions)  # BERT's own default is only as long as one row
        states = body(inputs_embeds=embedded, position_ids=positions, token_type_ids=types, packing=packing)
        return states.last_hidden_state[0].index_select(0, ends - packing.lengths)

    def _gpt2_states(self, tokens: Tensor, packing: Packing, wanted: Tensor) -> Tensor:
        """Block by block, since after the last attention only the wanted tokens matter."""
        body = self.model.transformer
        x = body.drop(body.wte(tokens) + body.wpe(packing.positions))[None]
        for block in body.h:
            x = x + block.attn(block.ln_1(x), packing=packing)[0]
            if block is body.h[-1]:
                x = x.index_select(1, wanted)
            x = x + block.mlp(block.ln_2(x))
        return body.ln_f(x[0])

    def _padded(self, rows: Tensor, grid: Grid) -> dict[str, Tensor]:
        real = grid.real()
        return {"input_ids": rows.where(real, self.model.config.pad_token_id), "attention_mask": real.long()}
