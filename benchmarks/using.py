"""The verbs of a trained model, on a small input and on one ten times larger, beside transformers."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import transformers

import lm_zoo
from benchmarks.measuring import header, row, run_module, seconds
from lm_zoo.cli.settings import settings
from lm_zoo.data.prepared import prepare
from lm_zoo.data.tokenizers import END
from lm_zoo.training.hardware import keep_freed_memory

# Each model gets texts of a kind that its sample does not have.
TEXTS = {
    "gxl_text": "reddit_jokes",
    "reformer_protein": "yeast",
    "gpt_jokes": "reddit_jokes",
    "gpt2_reviews": "sst5",
    "ae_sentiment": "emotion",
}
ROWS, NEW_TOKENS = 100, 100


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


def compare_generation(experiment: str, model: Any) -> None:
    peer, head = equal_gpt2(model), list(model.module.network.head.modules())[-1]
    head.bias.data[END] -= 1e4  # no text ends, so that both write the same number of tokens
    for n in (3, 30):
        prompt = torch.full((n, 1), 2, device=model.device)
        ours = seconds(partial(model.generate, n=n, max_tokens=NEW_TOKENS, top_k=40), 3)
        theirs = seconds(
            partial(peer.generate, prompt, max_new_tokens=NEW_TOKENS, do_sample=True, top_k=40, eos_token_id=None), 3
        )
        row(
            f"`{experiment}`",
            f"generate {n} × {NEW_TOKENS} tokens",
            f"{ours:.3f}",
            f"{theirs:.3f}",
            f"{theirs / ours:.2f}×",
        )


def compare_prediction(model: Any, texts: list[str], folder: Path) -> None:
    model.export(folder / "export")
    pipeline = transformers.pipeline("text-classification", str(folder / "export"), device=model.device)
    for some in (texts[:ROWS], texts):
        calls = partial(model.predict, some), partial(pipeline, some, batch_size=32)
        ours, theirs = (seconds(call, 3 if model.device.type == "cuda" else 1) for call in calls)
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
                compare_generation(experiment, model)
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
