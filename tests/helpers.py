"""Tiny data and tiny settings for every workload, and ways to run the real commands on them."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning import Callback

from lm_zoo.cli.main import main
from lm_zoo.cli.settings import settings
from lm_zoo.data.tokenizers import CharTokenizer
from lm_zoo.runs.folder import RunFolder
from lm_zoo.training.building import build_module
from lm_zoo.training.checkpoints import read_checkpoint
from lm_zoo.training.spec import ModelSpec

ROOT = Path(__file__).parents[1]
LM_ZOO = [sys.executable, "-m", "lm_zoo"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
LANGUAGE_MODELS = ["gated_xl", "reformer", "pooled_gpt"]
CLASSIFIERS = ["review_rating", "latent_sentiment"]
WORKLOADS = LANGUAGE_MODELS + CLASSIFIERS
EXACT = "model.dropout=0", "trainer.max_steps=23", "trainer.val_check_interval=12", "optimizer.lr=3e-3"

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

WORDS = "the a cat dog bird sees finds likes small green old house tree river under near and then".split()  # noqa: SIM905
CUES = {"bad": ["awful", "poor"], "fine": ["okay", "plain"], "good": ["great", "lovely"]}
_TINY = {
    "gated_xl": "experiment=gxl_text data.path={folder}/lines.txt data.document=line model.layers=2 model.width=16 "
    "model.memory=16 data.max_length=16 model.positions=relative model.peak_penalty=1",
    "reformer": "experiment=reformer_protein data.path={folder}/proteins.fasta model.width=16 model.head_size=8 "
    "model.feed_forward=16 model.chunk=8 data.max_length=64 model.reversible=true",
    "pooled_gpt": "experiment=gpt_jokes data.path={folder}/lines.txt model.width=16 model.heads=2 model.pool=3 "
    "data.vocab_size=320 data.max_length=12",
    "review_rating": "experiment=gpt2_reviews data.path={folder}/labelled.csv model.backbone={folder}/gpt2 "
    "model.unfreeze_layers=1 model.class_weights=balanced data.max_length=24 optimizer.lr=3e-3",
    "latent_sentiment": "experiment=ae_sentiment data.path={folder}/labelled.csv model.width=16 model.heads=2 "
    "model.word_code=8 model.class_weights=balanced data.max_length=24 stages.classifier.data.batch_size=10",
}


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(3, 16)))


def write_data(folder):
    """Uneven lengths, uneven classes, and 23 held-out rows, which no number of ranks here divides."""
    rng = random.Random(0)
    (folder / "lines.txt").write_text("".join(f"{sentence(rng)}\n" for _ in range(230)))
    proteins = ("M" + "".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=rng.randint(10, 90))) for _ in range(230))
    (folder / "proteins.fasta").write_text("".join(f">p{i} protein\n{text}\n" for i, text in enumerate(proteins)))
    labels = ["bad"] * 30 + ["fine"] * 60 + ["good"] * 140
    rng.shuffle(labels)
    rows = (f"{i},{sentence(rng)} {rng.choice(CUES[label])},{label}\n" for i, label in enumerate(labels))
    (folder / "labelled.csv").write_text("id,text,label\n" + "".join(rows))
    for family in ("gpt2", "bert", "distilbert"):
        write_backbone(folder / family, family)


def write_backbone(folder, family):
    import tokenizers
    import transformers

    texts = [" ".join(WORDS + [cue for cues in CUES.values() for cue in cues])]
    if family == "gpt2":
        backend = tokenizers.ByteLevelBPETokenizer()
        backend.train_from_iterator(texts, 360, 1, show_progress=False, special_tokens=["<|endoftext|>"])
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer.from_str(backend.to_str()), eos_token="<|endoftext|>"
        )
        config = transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=32, bos_token_id=0, eos_token_id=0)
    else:
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *texts[0].split()]
        tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 32}
        inner = {"intermediate_size" if family == "bert" else "hidden_dim": 32}
        config = transformers.AutoConfig.for_model(family, **sizes, **inner, initializer_range=0.2)
    config.vocab_size = len(tokenizer)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def tiny(workload, folder):
    common = "hardware=cpu trainer.precision=32 data.batch_size=10 trainer.max_steps=8 trainer.val_check_interval=4"
    return [word.format(folder=folder) for word in f"{_TINY[workload]} {common}".split()]


def merged(*overrides):
    """Later overrides of a key replace earlier ones."""
    return list({str(override).partition("=")[0]: str(override) for override in overrides}.values())


def train(run_dir, *overrides, status=0):
    assert main(["train", *merged(*overrides, f"run_dir={run_dir}")]) == status
    return RunFolder(run_dir)


def process(*arguments, **options):
    return subprocess.run([*LM_ZOO, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_ranks(ranks, commands, folder, mode="cpu"):
    (folder / "commands.json").write_text(json.dumps(commands))
    launch = [*TORCHRUN, "--master-addr=127.0.0.1", f"--master-port={free_port()}", f"--nproc-per-node={ranks}"]
    script = ["-m", "tests.ranks", folder / "commands.json", mode]
    done = subprocess.run([*launch, *script], capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-5000:]


def assert_same_losses(one, other, tolerance=1e-4):
    curves = [pd.read_csv(run.metrics_csv).filter(regex="step|loss|peak|label") for run in (one, other)]
    pd.testing.assert_frame_equal(*curves, check_like=True, rtol=0, atol=tolerance)
    assert curves[0]["val/loss"].count() >= 2
    assert other.status() == "finished"


def weights(run, name="last"):
    return read_checkpoint(run.checkpoints / f"{name}.ckpt")["state_dict"]


def assert_same_weights(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)


def random_language_model(*overrides, letters="abcdefgh"):
    """Untrained, with every weight random, since some start at zero and would hide a fault."""
    config = settings(merged("model.dropout=0", "trainer.cuda_graphs=auto", *overrides))
    torch.manual_seed(0)
    module = build_module(ModelSpec(config, CharTokenizer(letters)), None)
    module.enter_stage("main", config)
    for parameter in module.parameters():
        parameter.data.add_(torch.randn_like(parameter) * 0.15)
    return module.eval()


def signal_at(step, name="SIGTERM", rank=0):
    prefix = "callbacks.signal"
    return [
        f"{prefix}._target_=tests.helpers.SignalAt",
        f"{prefix}.step={step}",
        f"{prefix}.name={name}",
        f"{prefix}.rank={rank}",
    ]


class SignalAt(Callback):
    """Signals its own process in the middle of a step."""

    def __init__(self, step, name, rank):
        self.step, self.signal, self.rank = step, getattr(signal, name), rank

    def on_train_batch_start(self, trainer, module, batch, index):
        if module.progress.overall_step + 1 == self.step and trainer.global_rank == self.rank:
            self.step = None
            os.kill(os.getpid(), self.signal)


class SignalTheParent(Callback):
    """In the sweep's job with this rate, signals whatever started the job, once, and waits for it to react."""

    def __init__(self, name, rate):
        self.signal, self.rate = getattr(signal, name), rate

    def on_train_batch_start(self, trainer, module, batch, index):
        if module.spec.config.optimizer.lr == self.rate and module.progress.step == 5:
            os.kill(os.getppid(), self.signal)
            time.sleep(2)


class Recurrent(torch.nn.Module):
    """A user's own network, which is trained through `PlainLanguageModel`."""

    def __init__(self, vocab_size, **_):
        super().__init__()
        self.embedding, self.gru = torch.nn.Embedding(vocab_size, 8), torch.nn.GRU(8, vocab_size, batch_first=True)

    def forward(self, tokens):
        return self.gru(self.embedding(tokens))[0]
