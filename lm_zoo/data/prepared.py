"""The whole data flow: files, split, tokenizer, token cache."""

from dataclasses import dataclass
from pathlib import Path

from lm_zoo.config.identity import digest
from lm_zoo.config.schema import Config
from lm_zoo.data import baselines
from lm_zoo.data.corpus import Corpus, load_corpus
from lm_zoo.data.datasets import locate
from lm_zoo.data.documents import Documents, load_documents
from lm_zoo.data.splits import PARTS
from lm_zoo.data.tokenizers import Tokenizer, WordTokenizer
from lm_zoo.data.vocabulary import load_tokenizer, make_tokenizer
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder


@dataclass(frozen=True)
class Prepared:
    paths: dict[str, str]
    corpus: Corpus
    tokenizer: Tokenizer
    parts: dict[str, Documents]
    notes: list[str]
    hashes: dict[str, str]

    def describe(self, config: Config) -> list[str]:
        data, lines = config.data, []
        if data.dataset and not data.dataset.files:
            lines.append(f"Using the bundled sample: {data.dataset.about}. For your own data, add data.path=FILE.")
        elif data.dataset:
            lines.append(f"Using {data.dataset.name}: {data.dataset.about}.")
        order = [name for name in PARTS if name in self.parts]
        sizes = "; ".join(
            f"{name} {len(self.parts[name]):,} documents, {len(self.parts[name].tokens):,} tokens" for name in order
        )
        classes = [f"Classes: {', '.join(self.corpus.classes)}."] * bool(self.corpus.classes)
        return [*lines, *self.notes, f"Data: {sizes}; a vocabulary of {len(self.tokenizer):,}.", *classes]

    def baselines(self) -> dict[str, float]:
        if self.corpus.classes:
            return baselines.classifier_baselines(self.corpus)
        return baselines.ngram_baseline([self.corpus.key, self.hashes], self.parts, len(self.tokenizer))


def cut_at(config: Config) -> int | None:
    """Labelled texts are cut to `data.max_length`; all others are windowed later."""
    return config.data.max_length if config.data.kind == "labelled" else None


def prepare(config: Config, run: RunFolder | None = None) -> Prepared:
    """With a run that has started, its data must be unchanged, and its own tokenizer is used."""
    data = config.data
    paths = locate(data, run.data if run else None)
    corpus = load_corpus(data, paths)
    if run:
        check_unchanged(run, corpus.hashes["hash"], paths)
        tokenizer = load_tokenizer(run.tokenizer)
    elif config.init_from:
        tokenizer = load_tokenizer(RunFolder.open(config.init_from).tokenizer)
    else:
        tokenizer = make_tokenizer(data, corpus, config.model.get("backbone"))
    parts, notes = load_documents(corpus, tokenizer, cut_at(config)), list(corpus.notes)
    hashes = corpus.hashes | {"tokenizer": tokenizer.fingerprint()}
    if data.overlong == "drop":
        every, parts = parts, {name: part.up_to(data.max_length, tokenizer) for name, part in parts.items()}
        if not all(map(len, parts.values())):
            raise UserError(f"data.overlong: too few documents have at most data.max_length={data.max_length} tokens.")
        dropped = ", ".join(f"{len(every[name]) - len(parts[name]):,} from {name}" for name in parts)
        notes.append(f"Dropped documents over {data.max_length} tokens (data.overlong=drop): {dropped}.")
        hashes["held_out"] = digest([hashes["held_out"], data.max_length])
    for name, part in parts.items():
        notes += part.losses(name, data.max_length)
    # A tokenizer that loses text makes it look cheap to predict, so its bits per byte compare with nothing.
    val = parts["val"]
    if isinstance(tokenizer, WordTokenizer) or tokenizer.lowercase or val.unknown > len(val.tokens) / 1000:
        hashes["lossy_tokenizer"] = hashes["tokenizer"]
    return Prepared(paths, corpus, tokenizer, parts, notes, hashes)


def check_unchanged(run: RunFolder, files_hash: str, paths: dict[str, str]) -> None:
    if run.provenance().get("data", {}).get("hash", files_hash) != files_hash:
        names = ", ".join(f"data.{key} ({Path(path).name})" for key, path in paths.items())
        raise UserError(f"The content of {names} is not what {run.path} was trained on. Point to the original files.")
