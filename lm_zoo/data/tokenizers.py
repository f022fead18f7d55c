"""Tokenizers that are fitted on the training part: characters, words and SentencePiece subwords."""

import io
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lm_zoo.config.identity import digest
from lm_zoo.errors import UserError
from lm_zoo.runs.atomic import replacing

PAD, UNKNOWN, START, END = range(4)
SPECIALS = ("<pad>", "<unk>", "<s>", "</s>")
SETTINGS_FILE = "lm_zoo.json"
_WORD = re.compile(r"<\w+>|\d+(?:[.,]\d+)+|\w+(?:['’]\w+)*|[^\w\s]")

# All texts' ids end to end, and how many belong to each text.
Encoded = tuple[np.ndarray, np.ndarray]


def flattened(rows: Sequence[Sequence[int]]) -> Encoded:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return np.fromiter(chain.from_iterable(rows), np.int32, int(lengths.sum())), lengths


class Tokenizer(ABC):
    symbols: list[str]
    # The ids that frame every document, and the one for what the vocabulary lacks.
    prefix: tuple[int, ...] = (START,)
    suffix: tuple[int, ...] = (END,)
    unknown: int | None = UNKNOWN
    lowercase = False

    def __len__(self) -> int:
        return len(self.symbols)

    def encode(self, texts: list[str]) -> Encoded:
        return self._encode([text.lower() for text in texts] if self.lowercase else texts)

    @abstractmethod
    def _encode(self, texts: list[str]) -> Encoded: ...

    @abstractmethod
    def decode(self, ids: Iterable[int]) -> str: ...

    def decode_edited(self, ids: list[int], original: str) -> str:
        """Decode an edit of `original`, taking from it what the vocabulary cannot spell."""
        return self.decode(ids)

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """Everything that `load_tokenizer` needs, by file name."""

    def save(self, folder: Path) -> None:
        # The settings go last: their presence says that the folder is complete.
        for name, content in sorted(self.files().items(), key=lambda file: file[0] == SETTINGS_FILE):
            with replacing(folder / name) as file:
                file.write(content)

    def fingerprint(self) -> str:
        return digest({name: content.decode("latin-1") for name, content in self.files().items()})

    def _settings(self, kind: str, **more: Any) -> dict[str, bytes]:
        return {SETTINGS_FILE: json.dumps({"kind": kind, "lowercase": self.lowercase, **more}).encode()}


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


class CharTokenizer(Tokenizer):
    def __init__(self, characters: Sequence[str], lowercase: bool = False) -> None:
        self.symbols, self.lowercase = [*SPECIALS, *characters], lowercase
        self._ids = np.full(0x110000, UNKNOWN, np.int32)
        self._ids[_code_points("".join(characters))] = np.arange(len(SPECIALS), len(self))

    @classmethod
    def fit(cls, texts: Iterable[str], vocab_size: int, lowercase: bool) -> "CharTokenizer":
        counts = np.zeros(0x110000, np.int64)
        for text in texts:
            found = np.bincount(_code_points(text))
            counts[: len(found)] += found
        seen = np.flatnonzero(counts)
        kept = seen[np.argsort(-counts[seen], kind="stable")[: vocab_size - len(SPECIALS)]]
        return cls([chr(point) for point in np.sort(kept)], lowercase)

    def _encode(self, texts: list[str]) -> Encoded:
        return self._ids[_code_points("".join(texts))], np.fromiter(map(len, texts), np.int64, len(texts))

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.symbols[i] for i in ids)

    def files(self) -> dict[str, bytes]:
        return self._settings("char", symbols=self.symbols[len(SPECIALS) :])


class WordTokenizer(Tokenizer):
    def __init__(self, words: Iterable[str], lowercase: bool = False) -> None:
        self.symbols, self.lowercase = list(dict.fromkeys([*SPECIALS, *words])), lowercase
        # A text that spells out a special token does not get to use it.
        self._ids = {word: i for i, word in enumerate(self.symbols) if i >= len(SPECIALS)}

    @classmethod
    def fit(cls, texts: Iterable[str], vocab_size: int, lowercase: bool) -> "WordTokenizer":
        counts = Counter(word for text in texts for word in _WORD.findall(text) if word not in SPECIALS)
        return cls((word for word, _ in counts.most_common(vocab_size - len(SPECIALS))), lowercase)

    def _encode(self, texts: list[str]) -> Encoded:
        return flattened([[self._ids.get(word, UNKNOWN) for word in _WORD.findall(text)] for text in texts])

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.symbols[i] for i in ids)

    def decode_edited(self, ids: list[int], original: str) -> str:
        words = _WORD.findall(original)
        return " ".join(words[at] if i == UNKNOWN and at < len(words) else self.symbols[i] for at, i in enumerate(ids))

    def files(self) -> dict[str, bytes]:
        return self._settings("word", symbols=self.symbols[len(SPECIALS) :])


class SubwordTokenizer(Tokenizer):
    """A SentencePiece model, with its ids moved behind our special ones."""

    MODEL_FILE = "sentencepiece.model"
    _SPACE_MARK = "▁"

    def __init__(self, model: bytes, lowercase: bool = False) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model, self.lowercase = model, lowercase
        self._pieces = pieces = SentencePieceProcessor(model_proto=model)
        kept = [i for i in range(len(pieces)) if not pieces.is_control(i) and not pieces.is_unknown(i)]
        self.symbols = [*SPECIALS, *pieces.id_to_piece(kept)]
        self._theirs = [pieces.unk_id()] * len(SPECIALS) + kept
        self._ours = np.full(len(pieces), UNKNOWN, np.int32)
        self._ours[kept] = np.arange(len(SPECIALS), len(self))

    @classmethod
    def fit(cls, texts: Iterable[str], vocab_size: int, lowercase: bool, method: str) -> "SubwordTokenizer":
        from sentencepiece import SentencePieceTrainer

        model = io.BytesIO()
        # Short sentences, since SentencePiece skips long ones.
        sentences = (
            line[i : i + 1000] for text in texts for line in text.split("\n") for i in range(0, len(line), 1000)
        )
        try:
            SentencePieceTrainer.train(
                sentence_iterator=sentences,
                model_writer=model,
                model_type=method,
                vocab_size=vocab_size - len(SPECIALS) + 1,
                hard_vocab_limit=False,
                # Together these make every text survive a round trip.
                byte_fallback=True,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                add_dummy_prefix=False,
                allow_whitespace_only_pieces=True,
                bos_id=-1,
                eos_id=-1,
                num_threads=4,  # fixed, so that the vocabulary is the same on every machine
                minloglevel=2,
            )
        except RuntimeError as error:
            raise UserError(
                f"data.vocab_size: SentencePiece could not fit {vocab_size} subwords; it needs room for 256 bytes "
                f"and every common character. ({str(error).rpartition(']')[2].strip()})"
            ) from error
        return cls(model.getvalue(), lowercase)

    def _encode(self, texts: list[str]) -> Encoded:
        rows = self._pieces.encode(texts)
        for i, text in enumerate(texts):
            if self._SPACE_MARK in text:  # SentencePiece would read its own mark as a space
                mark = self._pieces.piece_to_id([f"<0x{byte:02X}>" for byte in self._SPACE_MARK.encode()])
                parts = self._pieces.encode(text.split(self._SPACE_MARK))
                rows[i] = [token for part in parts for token in (*mark, *part)][len(mark) :]
        ids, lengths = flattened(rows)
        return self._ours[ids], lengths

    def decode(self, ids: Iterable[int]) -> str:
        return self._pieces.decode([self._theirs[i] for i in ids]) or ""

    def files(self) -> dict[str, bytes]:
        return self._settings("subword") | {self.MODEL_FILE: self._model}
