"""Read a path: its files in order, their labels, and the limit."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lm_zoo.data.readers.cells import LABEL_NAMES, is_named
from lm_zoo.data.readers.formats import FORMATS, read_source
from lm_zoo.data.readers.labels import Labels
from lm_zoo.data.readers.proteins import clean_proteins, refuse_dna
from lm_zoo.data.readers.rows import Facts, Note, ReadOptions, Rows
from lm_zoo.data.readers.source import STDIN, file_error, find_files, opened
from lm_zoo.errors import UserError


def read(
    path: str, options: ReadOptions, labels_path: str | None = None, note: Note = lambda fact: None
) -> Iterator[Rows]:
    """The documents of a file, folder, glob or "-", in chunks. `note` gets one-line facts for the user."""
    if options.format not in (None, *FORMATS):
        raise UserError(f"data.format={options.format} is unknown. Use one of {', '.join(FORMATS)}.")
    if options.limit is not None and options.limit < 1:
        raise UserError(f"data.limit={options.limit} leaves nothing to read. Use 1 or more.")
    if options.kind != "text":
        options = replace(options, document="line")
    if options.kind == "labelled" and labels_path is not None:
        chunks = _with_parallel_labels(path, labels_path, options, note)
    else:
        chunks = _labelled(_documents(path, options, note), options)
    left = options.limit
    for rows in chunks:
        if left is not None and not rows.continues:
            if len(rows.texts) > left:
                note(f"{path}: only the first {options.limit:,} documents are read (data.limit)")
                if left:
                    yield _finished(rows.first(left), options)
                return
            left -= len(rows.texts)
        yield _finished(rows, options)


def _finished(rows: Rows, options: ReadOptions) -> Rows:
    if options.kind == "protein":
        rows.texts = clean_proteins(rows, options.variants)
        refuse_dna(rows)
    return rows


def _documents(path: str, options: ReadOptions, note: Note, labels_only: bool = False) -> Iterator[Rows]:
    files = [STDIN] if path == "-" else find_files(path)
    facts, empty = Facts(note), []
    for file in files:
        is_empty = True
        with opened(file, options.encoding) as source:
            for rows in read_source(source, options, facts, labels_only):
                is_empty = False
                yield rows
        if is_empty:
            empty.append(file)
    for what, count in (+facts.counts).items():
        note(f"{source.name if len(files) == 1 else path}: {what}: {count:,}")
    if len(empty) == len(files):
        cause = "it is empty, or has a header and no rows." if len(files) == 1 else "every file is empty."
        raise file_error(files[0] if len(files) == 1 else Path(path), cause)
    if len(files) > 1:
        skipped = f"; empty files skipped: {len(empty):,}, such as {empty[0]}" if empty else ""
        note(f"{path}: {len(files):,} files{skipped}")


def _labelled(chunks: Iterator[Rows], options: ReadOptions) -> Iterator[Rows]:
    labels = Labels(options.label_map)
    for rows in chunks:
        if rows.labels is not None:
            rows.labels = labels.clean(rows.labels, rows)
        yield rows


def _with_parallel_labels(path: str, labels_path: str, options: ReadOptions, note: Note) -> Iterator[Rows]:
    labels: list[str] = []
    spelling = Labels(options.label_map)
    label_options = ReadOptions(encoding=options.encoding, label_column=options.label_column)
    for rows in _documents(labels_path, label_options, note, labels_only=True):
        first = rows.texts[0]
        if rows.places[0] == 1 and is_named(first, set().union(*LABEL_NAMES)) and rows.texts.count(first) == 1:
            note(f"{rows.file}: the first line, {first!r}, is a header")
            rows.texts, rows.places = rows.texts[1:], rows.places[1:]
        labels += spelling.clean(rows.texts, rows)
    # Held back until the counts agree, so that a limit cannot hide a mismatch.
    chunks = list(_documents(path, replace(options, kind="text"), note))
    if (count := sum(len(rows.texts) for rows in chunks)) != len(labels):
        raise UserError(
            f"{path} has {count:,} texts, but {labels_path} has {len(labels):,} labels. "
            "data.labels_path needs one label for each text, in the same order."
        )
    end = 0
    for rows in chunks:
        start, end = end, end + len(rows.texts)
        rows.labels = labels[start:end]
        yield rows
