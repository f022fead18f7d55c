"""Tell a file's format, and hand it to the reader for that."""

import re
from collections.abc import Iterator

from lm_zoo.data.readers import plain, structured
from lm_zoo.data.readers.cells import is_named, text_names
from lm_zoo.data.readers.delimited import find_separator, read_delimited
from lm_zoo.data.readers.rows import Facts, ReadOptions, Rows
from lm_zoo.data.readers.source import Source
from lm_zoo.data.readers.tables import read_table

FORMATS = ("text", "fasta", "csv", "tsv", "json", "jsonl", "xlsx", "parquet", "npy")
ENDINGS = {f".{name}": name for name in FORMATS[1:]} | {".ndjson": "jsonl", ".tab": "tsv", ".xlsm": "xlsx"}
ENDINGS |= dict.fromkeys((".fa", ".faa", ".fas", ".fsa", ".fna", ".pep"), "fasta")
SIGNATURES = {b"PK\x03\x04": "xlsx", b"PAR1\x15": "parquet", b"\x93NUMPY": "npy"}
FOREIGN = {b"%PDF-": "a PDF", b"\xd0\xcf\x11\xe0": "an old or password-protected Office file"}
BINARY = {"xlsx": structured.read_xlsx, "parquet": structured.read_parquet, "npy": structured.read_npy}
PLAIN = {"file": plain.read_whole, "paragraph": plain.read_paragraphs, "line": plain.read_lines}
WHOLE_NUMBER = re.compile(r"\s*-?\d+(,0+)?\s*")
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"(\\.|[^"])*"\s*:|\s*\[\s*"(\\.|[^"])*"\s*(,\s*"|\]\s*$)')


def read_source(source: Source, options: ReadOptions, facts: Facts, labels_only: bool = False) -> Iterator[Rows]:
    """The documents of one file; none if it is empty."""
    start = source.rewind().read(8)
    if not start:
        return
    name = options.format or _by_signature(source, start) or ENDINGS.get(source.ending)
    if name in BINARY:
        yield from read_table(source, BINARY[name](source, options), options, facts, labels_only)
        return
    lines = [line for line in source.head if line.strip()]
    name = name or _by_content(lines, options) if lines else "text"
    separator = find_separator(source, options, name) if name in (None, "csv", "tsv") else None
    if labels_only and all(WHOLE_NUMBER.fullmatch(line) for line in lines[1:] or lines):
        separator = None  # the comma of 5,0 separates nothing
    if name in ("json", "jsonl"):
        yield from read_table(source, structured.read_json(source, options), options, facts, labels_only)
    elif separator or name in ("csv", "tsv"):
        yield from read_table(source, read_delimited(source, separator), options, facts, labels_only)
    elif options.kind == "labelled" and lines:
        raise source.error(
            "it has no column of labels. Give a table, or a file of one label per line as data.labels_path. "
            "If this is a table, set data.format=csv."
        )
    elif options.group_column is not None and lines:
        raise source.error("it is not a table, so data.group_column cannot apply. Unset it.")
    elif name == "fasta":
        facts.chose(source.name, "FASTA")
        yield from plain.read_fasta(source)
    else:
        facts.chose(source.name, f"plain text, one {'label' if labels_only else 'document'} per {options.document}")
        yield from PLAIN[options.document](source)


def _by_signature(source: Source, start: bytes) -> str | None:
    for signature, kind in FOREIGN.items():
        if start.startswith(signature):
            raise source.error(f"it is {kind}. Save it as text, CSV or xlsx.")
    name = next((name for signature, name in SIGNATURES.items() if start.startswith(signature)), None)
    if name == "xlsx" and source.ending in (".zip", ".docx", ".ods", ".odt", ".npz", ".numbers"):
        raise source.error(f"{source.ending} files are not read. Unpack it, or save it as text, CSV or xlsx.")
    return name


def _by_content(lines: list[str], options: ReadOptions) -> str | None:
    if JSON_START.match("".join(lines[:5])[:10_000]):
        return "json"
    if options.kind == "protein":  # in prose, ">" starts a quotation
        if next((line for line in lines if line[0] not in ";#"), "").lstrip().startswith(">"):
            return "fasta"
        if is_named(lines[0], set().union(*text_names(options))):  # SEQUENCE would pass for a peptide
            return "csv"
    return None
