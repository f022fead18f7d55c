"""The data group."""

from typing import Literal

from pydantic import Field

from lm_zoo.config.fields import Column, Columns, Count, Fraction, Natural, Section, WordMap

Kind = Literal["text", "protein", "labelled"]
TOKENIZERS = ("char", "word", "bpe", "unigram", "backbone")
PATH_KEYS = ("path", "val_path", "test_path", "labels_path", "val_labels_path", "test_labels_path", "unlabelled_path")
READING_KEYS = ("format", "encoding", "sheet", "text_column", "label_column", "label_map", "document", "limit")
SPLIT_KEYS = ("split", "split_seed", "val_fraction", "test_fraction", "group_column")
# Marks a path as one of the named data set's files, wherever this machine keeps them.
DATASET_PREFIX = "dataset:"


class Download(Section):
    url: str
    sha256: str


class Dataset(Section):
    """A named data set. Without `files` it is one of the bundled samples."""

    name: str
    about: str
    source: str
    terms: str
    files: dict[str, Download] = Field(default_factory=dict)


class DataConfig(Section):
    kind: Kind
    dataset: Dataset | None
    path: str
    val_path: str | None
    test_path: str | None
    labels_path: str | None
    val_labels_path: str | None
    test_labels_path: str | None
    unlabelled_path: str | None

    format: Literal["text", "fasta", "csv", "tsv", "json", "jsonl", "xlsx", "parquet", "npy"] | None
    encoding: str | None
    sheet: Column | None
    text_column: Columns | None
    label_column: Column | None
    label_map: WordMap | None
    document: Literal["file", "paragraph", "line"]
    limit: Count | None

    split: Literal["grouped", "random", "tail"]
    split_seed: Natural
    val_fraction: Fraction
    test_fraction: Fraction
    group_column: Column | None

    placeholders: bool
    tokenizer: str
    vocab_size: Count
    lowercase: bool

    batch_size: Count
    max_length: Count
    overlong: Literal["window", "drop"]
