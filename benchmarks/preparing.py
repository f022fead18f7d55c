"""Reading, splitting and tokenizing as corpora grow, and the time before the first step."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import header, row, run_module, seconds
from lm_zoo.cli.settings import settings
from lm_zoo.data.datasets import locate
from lm_zoo.data.prepared import prepare
from lm_zoo.training.datamodule import DocumentDataModule
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.gated_xl.datamodule import GatedXLDataModule

CASES = [
    ("char", "file", (10, 100, 1000)),
    ("char", "line", (10, 100, 1000)),
    ("bpe", "file", (10, 100)),
    ("word", "line", (10, 100)),
]


def write_corpus(file: Path, megabytes: int) -> None:
    """Lines made of two random lines of Shakespeare, so that there are few twins."""
    text = Path(locate(settings(["data=shakespeare"]).data)["path"]).read_text()
    lines, random = np.array([line for line in text.splitlines() if line], object), np.random.default_rng(0)
    with file.open("w") as out:
        while out.tell() < megabytes * 1e6:
            out.writelines(random.choice(lines, 14_000) + " " + random.choice(lines, 14_000) + "\n")


def cached_start(overrides: list[str]) -> float:
    """Seconds from the settings to the first batch, by the slower of the two plans."""
    config, start = settings(overrides), time.perf_counter()
    prepared = prepare(config)
    opening, spec = time.perf_counter() - start, ModelSpec(config, prepared.tokenizer)

    def first_batch(kind: type[DocumentDataModule]) -> None:
        datamodule = kind(spec, prepared.parts)
        datamodule.plan("main", config)
        next(datamodule.micro_batches(0, 1, range(1)))

    return opening + max(seconds(partial(first_batch, kind)) for kind in (DocumentDataModule, GatedXLDataModule))


def main() -> None:
    header("Tokenizer", "Document", "MB", "`prepare`, s", "Peak memory", "Data work of a cached start, s")
    with tempfile.TemporaryDirectory() as folder:
        for size in (10, 100, 1000):
            write_corpus(Path(folder, f"{size}.txt"), size)
        for tokenizer, document, sizes in CASES:
            for size in sizes:
                overrides = f"data.path={folder}/{size}.txt", f"data.tokenizer={tokenizer}", f"data.document={document}"
                with tempfile.TemporaryDirectory() as cache:
                    cold = run_module("lm_zoo", "prepare", *overrides, LM_ZOO_CACHE=cache)
                    warm = float(run_module("benchmarks.preparing", *overrides, LM_ZOO_CACHE=cache).output)
                row(
                    tokenizer,
                    document,
                    f"{size:,}",
                    f"{cold.seconds:.1f}",
                    f"{cold.peak_gb:.2f} GB",
                    f"{warm:.2f}",
                )
        print(f"\nOf each `prepare`, {run_module('lm_zoo', 'train', '--show').seconds:.1f} s is start-up and config.")
        run_module("lm_zoo", "prepare", "experiment=gxl_text")
        clock = "callbacks.clock._target_=benchmarks.first_step.FirstStep", "debug=fdr", f"run_dir={folder}/run"
        start = time.time()
        imported, stepping = map(float, run_module("lm_zoo", "train", "experiment=gxl_text", *clock).output.split()[:2])
        print(f"The first step of `gxl_text` begins {stepping - start:.1f} s after the command, ", end="")
        print(f"and {stepping - imported:.2f} s after the imports and the model.")


if __name__ == "__main__":
    print(cached_start(sys.argv[1:]))
