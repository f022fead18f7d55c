"""The verbs of a trained model, on a small input and on one ten times larger, beside transformers."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

import lm_zoo
from benchmarks.measuring import header, in_turns, row, run_module, seconds
from lm_zoo.cli.settings import settings
from lm_zoo.data.prepared import prepare
from lm_zoo.data.tokenizers import END, PAD, START
from lm_zoo.training.hardware import keep_freed_memory

# Each model gets texts of a kind that its sample does not have.
TEXTS = {
    "gxl_text": "reddit_jokes",
    "reformer_protein": "yeast",
    "gpt_jokes": "reddit_jokes",
    "gpt2_reviews": "sst5",
    "ae_sentiment": "emotion",
}
ROWS, NEW_TOKENS, PROMPT_TOKENS = 100, 100, 400


def texts_of(name: str, experiment: str) -> pd.DataFrame:
    corpus = prepare(settings([f"experiment={experiment}", f"data={name}", "data.document=line"])).corpus
    texts = corpus.texts.read(corpus.rows("train")[: 10 * ROWS])
    return pd.DataFrame({"sequence" if name == "yeast" else "text": texts})


def equal_gpt2(model: Any) -> Any:
    """A GPT-2 of the same width and vocabulary, with as many layers as come closest in parameters."""
    width, vocab_size = model.spec.options["width"], model.spec.vocab_size
    layers = round((model.run.results()["parameters"] - 2 * vocab_size * width) / (12 * width**2))
    config = transformers.GPT2Config(
        vocab_size=vocab_size, n_embd=width, n_layer=max(1, layers), n_head=model.spec.options["heads"]
    )
    return transformers.GPT2LMHeadModel(config).to(model.device).eval()


def prompts_of(model: Any, texts: list[str], count: int) -> list[str]:
    """Different prompts, of half to all of `PROMPT_TOKENS`, or of what the model has room for."""
    tokenizer, limit = model.spec.tokenizer, model.module.longest_generation
    longest, tokens = min(PROMPT_TOKENS, limit // 2) if limit else PROMPT_TOKENS, tokenizer.encode(texts)[0]
    lengths = np.linspace(longest, longest // 2, count, dtype=int)
    return [tokenizer.decode(tokens[i * longest :][:length].tolist()) for i, length in enumerate(lengths)]


def compare_generation(experiment: str, model: Any, texts: list[str]) -> None:
    peer, head = equal_gpt2(model), list(model.module.network.head.modules())[-1]
    head.bias.data[END] -= 1e4  # no text ends, so that both write the same number of tokens
    for prompts in ([""] * 3, [""] * 30, [""] * 300, prompts_of(model, texts, 3), prompts_of(model, texts, 30)):
        rows = [torch.tensor([START, *model.spec.tokenizer.encode([prompt])[0]]) for prompt in prompts]
        padded = pad_sequence(rows, batch_first=True, padding_value=PAD, padding_side="left").to(model.device)
        new = min(NEW_TOKENS, (model.module.longest_generation or sys.maxsize) - padded.size(1))
        options = {"max_new_tokens": new, "do_sample": True, "top_k": 40, "eos_token_id": None}
        ours, theirs = in_turns(
            partial(model.generate, prompts, max_tokens=new, top_k=40),
            partial(peer.generate, padded, attention_mask=padded != PAD, **options),
            rounds=7,
        )
        task = f"generate {len(rows)} × {new} tokens after up to {padded.size(1) - 1}"
        row(f"`{experiment}`", task, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}×")


def compare_prediction(model: Any, texts: list[str], folder: Path) -> None:
    model.export(folder / "export")
    pipeline = transformers.pipeline("text-classification", str(folder / "export"), device=model.device)
    for some in (texts[:ROWS], texts):
        calls = partial(model.predict, some), partial(pipeline, some, batch_size=32)
        ours, theirs = in_turns(*calls, rounds=3 if model.device.type == "cuda" or len(some) == ROWS else 1)
        row("`gpt2_reviews`", f"predict {len(some):,} rows", f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}×")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    keep_freed_memory()  # as the commands do; here it serves both sides
    commands = []
    header("Model", "Task", "lm_zoo, s", "transformers, s", "lm_zoo is faster by")
    for experiment, name in TEXTS.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder, table = Path(temporary), texts_of(name, experiment)
            overrides = f"experiment={experiment}", "debug=fdr", "trainer.cuda_graphs=auto"
            run_module("lm_zoo", "train", *overrides, f"run_dir={folder / 'run'}")
            model = lm_zoo.load(folder / "run")
            if experiment == "gpt2_reviews":
                compare_prediction(model, list(table.text), folder)
            elif "generate" in model.verbs:
                compare_generation(experiment, model, list(table.iloc[:, 0]))
            files = [folder / "small.csv", folder / "large.csv"]
            for file, rows in zip(files, (ROWS, 10 * ROWS), strict=True):
                table.assign(label=(model.classes or [0])[0])[:rows].to_csv(file, index=False)
            verbs = ["eval", model.verbs[1] if "score" in model.verbs else "predict", "embed"]
            times = [
                " / ".join(f"{seconds(partial(getattr(model, verb), file)):.2f}" for file in files) for verb in verbs
            ]
            whole = run_module("lm_zoo", verbs[1], folder / "run", files[0])
            commands.append([f"`{experiment}`", *times, f"{whole.seconds:.1f}"])
    print(f"\nSeconds for {ROWS} / {10 * ROWS:,} rows:\n")
    header("Model", "`eval`", "`score` or `predict`", "`embed`", f"Whole command, {ROWS} rows")
    for cells in commands:
        row(*cells)
