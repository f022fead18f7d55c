"""What a cell says, and what a column's name or cells look like."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from lm_zoo.data.readers.rows import ReadOptions

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d{1,3})?")
SUBSTITUTIONS = re.compile(r"[A-Z]\d+[A-Z*]([:;,/+ ]+[A-Z]\d+[A-Z*])*", re.IGNORECASE)

# Usual column names, in ranks: a name beats those of later ranks, and two of one rank are ambiguous.
TEXT_NAMES = [
    {"text", "review text", "full text"},
    {"review", "body", "joke", "sentence", "comment", "content", "tweet", "message", "document", "phrase"},
]
PROTEIN_NAMES = [
    {"mutated sequence", "sequence", "seq", "protein sequence", "aa sequence", "aa seq"},
    {"protein", "peptide"},
]
VARIANT_NAMES = [{"variant", "mutant", "mutation", "substitution"}]
LABEL_NAMES = [
    {"label"},
    {"rating", "star", "class", "sentiment", "emotion", "target", "polarity"},
    {"score", "overall", "category"},
]
ID_NAMES = {"", "id", "index", "idx", "no", "nr", "row", "unnamed 0"}


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def cell_text(cell: Any) -> str:
    if not isinstance(cell, str):
        if cell is None or cell != cell:  # NaN
            return ""
        cell = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return nfc(cell.strip())


def name_key(name: str) -> str:
    """The form in which `Review Text`, `review_text` and `reviewText` are the same."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", nfc(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_named(name: str, names: set[str]) -> bool:
    key = name_key(name).replace(" ", "")
    return any(usual.replace(" ", "") in (key, key.removesuffix("s"), key.removesuffix("es")) for usual in names)


def text_names(options: ReadOptions) -> list[set[str]]:
    if options.kind != "protein":
        return TEXT_NAMES
    return PROTEIN_NAMES + VARIANT_NAMES if options.variants else PROTEIN_NAMES


def text_choices(options: ReadOptions) -> list[str | int]:
    chosen = options.text_column
    return [] if chosen is None else [chosen] if isinstance(chosen, str | int) else list(chosen)


def header_names(options: ReadOptions) -> set[str]:
    """The names that give a header row away: the usual ones, and those the user asked for."""
    asked = [*text_choices(options), options.label_column, options.group_column]
    names = {name_key(name) for name in asked if isinstance(name, str) and not name.isdecimal()}
    return names.union(*text_names(options), *LABEL_NAMES, {"id"}) - {""}


def mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return bool(cells) and sum(bool(pattern.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells)


def repeats(cells: Sequence[str]) -> bool:
    """Whether a few values recur, as classes do."""
    return bool(cells) and len({cell.casefold() for cell in cells}) <= len(cells) / 2


def column(rows: Sequence[Sequence[str]], position: int) -> list[str]:
    """The filled cells of one column."""
    return [row[position] for row in rows if position < len(row) and row[position]]
