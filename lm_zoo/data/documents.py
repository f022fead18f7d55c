"""Tokenized documents: in memory for a user's file, memory-mapped from the cache for a run."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lm_zoo.data.cache import cached
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.tokenizers import Tokenizer


@dataclass(frozen=True)
class Documents:
    tokens: np.ndarray  # every document with its start and end tokens, end to end
    bounds: np.ndarray  # document i is tokens[bounds[i] : bounds[i + 1]]
    labels: np.ndarray  # a class number each, or -1
    text_bytes: int = 0
    unknown: int = 0  # tokens that the vocabulary lacks
    cut: int = 0  # documents that lost their tail

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.tokens[self.bounds[index] : self.bounds[index + 1]]

    def losses(self, name: str, max_length: int) -> list[str]:
        """What tokenizing lost, in words."""
        cut = f"{name}: {self.cut:,} of {len(self):,} rows were cut at data.max_length={max_length}."
        unknown = f"{name}: {self.unknown:,} of {len(self.tokens):,} tokens are not in the vocabulary."
        return [cut] * bool(self.cut) + [unknown] * bool(self.unknown)

    def up_to(self, longest: int, tokenizer: Tokenizer) -> "Documents":
        """Only the documents with at most `longest` tokens to predict."""
        kept = np.flatnonzero(self.lengths - 1 <= longest)
        tokens = self.tokens[ranges(self.bounds[kept], self.lengths[kept])]
        text_bytes = sum(len(tokenizer.decode(self[row][1:-1].tolist()).encode()) for row in kept.tolist())
        unknown = int((tokens == tokenizer.unknown).sum())
        return Documents(tokens, np.append(0, np.cumsum(self.lengths[kept])), self.labels[kept], text_bytes, unknown)

    @classmethod
    def joined(cls, parts: list["Documents"]) -> "Documents":
        return cls(
            np.concatenate([part.tokens for part in parts]),
            np.append(0, np.cumsum(np.concatenate([part.lengths for part in parts]))),
            np.concatenate([part.labels for part in parts]),
            sum(part.text_bytes for part in parts),
        )


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges start .. start + length, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def encode(
    texts: list[str],
    tokenizer: Tokenizer,
    cut_at: int | None = None,
    labels: np.ndarray | None = None,
    opens: np.ndarray | bool = True,
    closes: np.ndarray | bool = True,
) -> Documents:
    """Tokenize and frame. A text is cut before it is framed, so it always keeps its end token.

    Blocks from inside a long text neither open nor close a document.
    """
    ids, lengths = tokenizer.encode(texts)
    prefix, suffix = np.array(tokenizer.prefix, np.int32), np.array(tokenizer.suffix, np.int32)
    kept = lengths if cut_at is None else np.minimum(lengths, cut_at - len(prefix) - len(suffix))
    if cut := int((kept < lengths).sum()):
        ids = ids[ranges(np.cumsum(lengths) - lengths, kept)]
    before, after = (np.broadcast_to(flag, kept.shape) for flag in (opens, closes))
    bounds = np.append(0, np.cumsum(kept + before * len(prefix) + after * len(suffix)))
    tokens = np.empty(bounds[-1], np.int32)
    is_text = np.ones(len(tokens), bool)
    for frame, starts in ((prefix, bounds[:-1][before]), (suffix, bounds[1:][after] - len(suffix))):
        places = starts[:, None] + np.arange(len(frame))
        tokens[places], is_text[places] = frame, False
    tokens[is_text] = ids
    return Documents(
        tokens,
        bounds,
        np.full(len(texts), -1, np.int32) if labels is None else labels,
        text_bytes=len("".join(texts).encode()),
        unknown=int((ids == tokenizer.unknown).sum()),
        cut=cut,
    )


def load_documents(corpus: Corpus, tokenizer: Tokenizer, cut_at: int | None) -> dict[str, Documents]:
    """The corpus's parts that are not empty, from the token cache."""
    dtype = np.uint16 if len(tokenizer) <= 2**16 else np.int32

    def build(folder: Path) -> None:
        for part in ("train", "val", "test", "unlabelled"):
            if len(rows := corpus.rows(part)):
                _write_part(folder / part, corpus, rows, tokenizer, cut_at, dtype)

    folder = cached("tokens", [corpus.key, tokenizer.fingerprint(), cut_at], build)
    return {
        counts.stem: Documents(
            np.asarray(np.memmap(counts.with_suffix(".bin"), dtype, mode="r")),
            np.asarray(np.load(counts.with_suffix(".bounds.npy"), mmap_mode="r")),
            np.asarray(np.load(counts.with_suffix(".labels.npy"), mmap_mode="r")),
            **json.loads(counts.read_bytes()),
        )
        for counts in sorted(folder.glob("*.json"))
    }


def _write_part(
    stem: Path, corpus: Corpus, rows: np.ndarray, tokenizer: Tokenizer, cut_at: int | None, dtype: type
) -> None:
    # Neighbouring blocks of one text that fell into the same part become one document again.
    opens = np.append(True, (np.diff(rows) > 1) | (np.diff(corpus.documents[rows]) > 0))
    closes = np.append(opens[1:], True)
    counts = {"text_bytes": 0, "unknown": 0, "cut": 0}
    lengths, done = [], 0
    with stem.with_suffix(".bin").open("wb") as file:
        for _, texts in corpus.texts.chunks(rows):
            span = slice(done, done := done + len(texts))
            chunk = encode(texts, tokenizer, cut_at, opens=opens[span], closes=closes[span])
            file.write(chunk.tokens.astype(dtype).tobytes())
            lengths.append(chunk.lengths)
            counts = {name: count + getattr(chunk, name) for name, count in counts.items()}
    np.save(stem.with_suffix(".bounds.npy"), np.append(0, np.cumsum(np.concatenate(lengths))[closes]))
    np.save(stem.with_suffix(".labels.npy"), corpus.labels[rows[opens]])
    stem.with_suffix(".json").write_text(json.dumps(counts))
