"""Read what a trained model is given, the way its training data was read."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from lm_zoo.config.checking import refuse, unknown_key
from lm_zoo.config.data import READING_KEYS, DataConfig
from lm_zoo.data.documents import Documents, encode
from lm_zoo.data.labels import class_numbers
from lm_zoo.data.placeholders import with_placeholders
from lm_zoo.data.prepared import cut_at
from lm_zoo.data.readers import ReadOptions, Rows, read
from lm_zoo.data.readers.cells import cell_text, nfc
from lm_zoo.data.readers.proteins import clean_proteins
from lm_zoo.runs.messages import log
from lm_zoo.training.spec import ModelSpec

# A path is a file, folder or glob ("-" is standard input); a string is one text.
Source = os.PathLike[str] | str | Iterable[str]

_TABLE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")


def _ending(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def _inherited(data: DataConfig, path: str) -> dict[str, Any]:
    """Column names carry over to any table, and positions to a file of the training file's type."""
    options: dict[str, Any] = {"document": data.document}
    for key in ("text_column", "label_column") if data.dataset is None else ():
        columns = getattr(data, key)
        by_name = all(isinstance(column, str) for column in (columns if isinstance(columns, list) else [columns]))
        if _ending(path) == _ending(data.path) or (by_name and _ending(path) in _TABLE_ENDINGS):
            options[key] = columns
    return options


class Inputs:
    """One source, chunk by chunk. Iterate it once: at the end it reports what tokenizing lost."""

    def __init__(
        self, spec: ModelSpec, source: Source, reading: dict[str, Any], labelled: bool = False, variants: bool = False
    ) -> None:
        known = (*READING_KEYS, "labels_path")
        refuse(unknown_key(key, known) for key in reading if key not in known)
        self._spec, self._source, self._reading = spec, source, dict(reading)
        self._labelled, self._variants = labelled, variants
        self._tokens = self._rows = self._unknown = self._cut = self._blank = 0

    def __iter__(self) -> Iterator[Rows]:
        columns = SpinnerColumn(), TextColumn("{task.completed:,.0f} rows"), TimeElapsedColumn()
        with Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        ) as bar:
            task = bar.add_task("")
            for rows in self._read():
                yield rows
                bar.advance(task, len(rows.texts))
        if self._blank:
            log.info(f"{self._blank:,} blank rows have no result.")
        if self._cut:
            log.info(f"{self._cut:,} of {self._rows:,} rows were cut at the model's {self._spec.max_length} tokens.")
        if self._unknown:
            log.info(f"{self._unknown:,} of {self._tokens:,} tokens are not in the vocabulary.")

    def encode(self, rows: Rows) -> tuple[np.ndarray, Documents]:
        """The rows that are not blank, and their tokens."""
        spec = self._spec
        kept = [i for i, text in enumerate(rows.texts) if text and (rows.labels is None or rows.labels[i])]
        labels = None
        if rows.labels is not None:
            places = [rows.places[i] for i in kept]
            labels = np.array(class_numbers([rows.labels[i] for i in kept], spec.classes, rows.file, places), np.int32)
        documents = self.tokenized([rows.texts[i] for i in kept], labels)
        self._blank += len(rows.texts) - len(kept)
        self._rows, self._tokens = self._rows + len(kept), self._tokens + len(documents.tokens)
        self._cut, self._unknown = self._cut + documents.cut, self._unknown + documents.unknown
        return np.array(kept, np.int64), documents

    def tokenized(self, texts: list[str], labels: np.ndarray | None = None) -> Documents:
        return encode(self.masked(texts), self._spec.tokenizer, cut_at(self._spec.config), labels)

    def prompts(self) -> list[str]:
        """Like documents, but a prompt's spaces at either end count."""
        (rows,) = self._read()
        is_protein = self._spec.config.data.kind == "protein"
        return self.masked(rows.texts if is_protein else [nfc(text) for text in rows.typed["text"]])

    def masked(self, texts: list[str]) -> list[str]:
        return list(map(with_placeholders, texts)) if self._spec.config.data.placeholders else texts

    def _read(self) -> Iterator[Rows]:
        data, source = self._spec.config.data, self._source
        if not isinstance(source, os.PathLike):
            given = [source] if isinstance(source, str) else list(source)
            rows = Rows(Path("the given texts"), list(map(cell_text, given)), range(1, len(given) + 1), {"text": given})
            if data.kind == "protein":
                rows.texts = clean_proteins(rows, self._variants)
            yield rows
            return
        path, labels_path = os.fspath(source), self._reading.pop("labels_path", None)
        options = _inherited(data, path)
        options.update(kind=data.kind, variants=self._variants)
        if data.kind == "labelled" and not self._labelled:
            options |= {"kind": "text", "document": "line", "label_column": None}
        elif data.label_map:  # a new file may have the old labels or the merged ones
            options["label_map"] = {name: name for name in self._spec.classes} | data.label_map
        yield from _whole(read(path, ReadOptions(**options | self._reading), labels_path, log.info))


def _whole(chunks: Iterator[Rows]) -> Iterator[Rows]:
    """Join the pieces in which a long file arrives."""
    held, pieces = None, []
    for rows in chain(chunks, [None]):
        if rows and rows.continues:
            pieces += rows.texts
            continue
        if held and held.texts:
            held.texts[-1] += "".join(pieces)
            yield held
        held, pieces = rows, []
