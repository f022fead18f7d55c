"""Get the tokenizer that a config asks for: fitted, read from the user's file, or loaded from a run."""

import json
import string
from pathlib import Path

import numpy as np

from lm_zoo.config.data import DataConfig
from lm_zoo.data.backbones import BackboneTokenizer
from lm_zoo.data.cache import cached
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.readers import ReadOptions, read
from lm_zoo.data.tokenizers import SETTINGS_FILE, SPECIALS, CharTokenizer, SubwordTokenizer, Tokenizer, WordTokenizer
from lm_zoo.errors import UserError

# Words and subwords are counted on an even sample of this many bytes: more changes little and costs memory.
_SAMPLE_BYTES = 30_000_000


def load_tokenizer(folder: Path) -> Tokenizer:
    try:
        settings = json.loads((folder / SETTINGS_FILE).read_bytes())
        match settings["kind"]:
            case "char":
                return CharTokenizer(settings["symbols"], settings["lowercase"])
            case "word":
                return WordTokenizer(settings["symbols"], settings["lowercase"])
            case "subword":
                return SubwordTokenizer((folder / SubwordTokenizer.MODEL_FILE).read_bytes(), settings["lowercase"])
        model = (folder / BackboneTokenizer.MODEL_FILE).read_bytes()
        return BackboneTokenizer(model, settings["prefix"], settings["suffix"], settings["unknown"])
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(f"Could not read the tokenizer in {folder}: {error}") from error


def make_tokenizer(data: DataConfig, corpus: Corpus, backbone: str | None = None) -> Tokenizer:
    if backbone:
        return BackboneTokenizer.from_backbone(backbone)
    if data.tokenizer == "char" and data.kind == "protein":
        return CharTokenizer(string.ascii_uppercase)  # so that a residue unseen in training can be scored
    if data.tokenizer not in ("char", "word", "bpe", "unigram"):
        return _from_file(Path(data.tokenizer), data.lowercase)
    if data.vocab_size <= len(SPECIALS):
        raise UserError(f"data.vocab_size: must be above the {len(SPECIALS)} special tokens.")
    key = [corpus.key, data.tokenizer, data.vocab_size, data.lowercase]
    return load_tokenizer(cached("tokenizer", key, lambda folder: _fit(data, corpus).save(folder)))


def _fit(data: DataConfig, corpus: Corpus) -> Tokenizer:
    rows = np.append(corpus.rows("train"), corpus.rows("unlabelled"))
    if data.tokenizer != "char":
        rows = rows[:: 1 + int(corpus.texts.sizes[rows].sum()) // _SAMPLE_BYTES]
    chunks = (
        "\n".join(texts) if data.tokenizer != "char" else "".join(texts) for _, texts in corpus.texts.chunks(rows)
    )
    texts = (chunk.lower() if data.lowercase else chunk for chunk in chunks)
    if data.tokenizer == "char":
        return CharTokenizer.fit(texts, data.vocab_size, data.lowercase)
    if data.tokenizer == "word":
        return WordTokenizer.fit(texts, data.vocab_size, data.lowercase)
    return SubwordTokenizer.fit(texts, data.vocab_size, data.lowercase, data.tokenizer)


def _from_file(path: Path, lowercase: bool) -> Tokenizer:
    if path.suffix != ".model":
        lines = (line for rows in read(str(path), ReadOptions(format="text")) for line in rows.texts)
        words = (line.split()[0] for line in lines if line)
        return WordTokenizer((word.lower() if lowercase else word for word in words), lowercase)
    try:
        return SubwordTokenizer(path.read_bytes(), lowercase)
    except (OSError, RuntimeError) as error:
        raise UserError(f"data.tokenizer: {path} is not a SentencePiece model.") from error
