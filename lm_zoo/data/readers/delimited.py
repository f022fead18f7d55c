"""CSV, TSV and their kin: which separator, whether quotes quote, and whether it is a table at all."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from lm_zoo.data.readers.cells import NUMBER, header_names, is_named, mostly, repeats
from lm_zoo.data.readers.rows import Grid, ReadOptions, Record
from lm_zoo.data.readers.source import MAX_ROW, Source

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "a space"}
EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?\s*')
TAG = re.compile(r"\w([\w.,+/-]{0,38}\w)?|-\d+")
THOUSANDS = re.compile(r"[^,]*\d(,\d{3})+([ .][^,]*)?")
SHORT = re.compile(r"\S+( \S+){0,2}(?<![.!?])")


def find_separator(source: Source, options: ReadOptions, declared: str | None) -> str | None:
    """The separator, if the first lines show a table. Unless it is `declared` one, that takes evidence."""
    lines = [line for line in source.head if line.strip()]
    if hint := EXCEL_HINT.fullmatch(lines[0]):
        return hint[1]
    if all(re.match(r"__label__\S+( |$)", line) for line in lines):
        return " "
    scores = {}
    for separator in "\t;,|":
        if declared or 2 * sum(separator in line for line in lines) >= len(lines) or separator in lines[0]:
            rows = _sample(source.head, separator)
            scores[separator] = _evidence(rows, separator, options, declared)
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best][0] else None


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(_reader((line + "\n" for line in lines), separator, strict=False))
    bare = [line.split(separator) for line in lines]
    rows, bare = ([row for row in found if "".join(row).strip()] for found in (rows, bare))
    # A quote that never closes swallows the rows after it.
    return bare if len(rows) < len(bare) and len({len(row) for row in bare}) == 1 else rows or bare


def _evidence(rows: list[list[str]], separator: str, options: ReadOptions, declared: str | None) -> tuple[int, float]:
    """How surely these rows are a table (0: they are not), and the share of them that has its width."""
    if not rows:
        return 0, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    share, names = count / len(rows), header_names(options)
    for position, row in enumerate(rows[:20]):
        named, below = sum(is_named(cell, names) for cell in row if len(cell) < 99), rows[position:]
        regular = sum(len(other) == len(row) for other in below) >= 0.9 * len(below)
        terse = all(SHORT.fullmatch(cell.strip()) for cell in row if cell.strip())
        spaced = any(cell.startswith(" ") for cell in row)
        evident = (named > 1 and position == 0) or (regular and len(below) > 1 and (named > 1 or not spaced))
        if named and len(row) > 1 and (declared or (terse and evident)):
            return 3, named + regular
    split = [row for row in rows if len(row) > 1]
    if not split or len(split) < min(0.9 * len(rows), len(rows) - 2 * (len(rows) > 5)):
        return 0, share
    indented = 2 * sum(sum(bool(cell.strip()) for cell in row) > 1 for row in split) < len(split)
    if indented or (separator == "," and mostly(THOUSANDS, [",".join(row) for row in split]) and not declared):
        return 0, share
    # Prose has a space after its commas and semicolons, and no column of tags.
    tight = separator in "\t|" or mostly(re.compile(r"\S.*|", re.DOTALL), [row[-1] for row in split])
    labelled = options.kind == "labelled"
    for edge in (0, -1):
        cells = [cell for row in split if (cell := row[edge].strip())]
        if 2 * len(cells) < len(split):
            continue
        # A few rows cannot show that their tags repeat, so the separator or the caller must vouch for them.
        vouched = declared or labelled or separator == "\t" or (separator != "," and len(cells) > 1)
        few = len(cells) < 50 and cells[0].isascii() and (vouched or len(set(cells)) < len(cells))
        if tight and mostly(TAG, cells) and (few or repeats(cells) or mostly(NUMBER, cells)):
            return 2, share
        if (tight or labelled) and mostly(SHORT, cells) and repeats(cells):
            return 2, share
    expected = declared or labelled or options.text_column is not None
    return int(bool(expected) and width > 1 and share >= 0.8 and (tight or bool(declared and labelled))), share


def read_delimited(source: Source, separator: str | None) -> Grid:
    """With no separator, the table has one column."""
    description = f"a table separated by {SEPARATORS[separator]}" if separator else "a table of one column"
    separator = separator or "\0"  # text holds no NUL
    quoted = separator != " " and _quotes_quote(source, separator)
    records = _quoted(source, separator) if quoted else _bare(source, separator)
    if EXCEL_HINT.fullmatch(source.head[0]):
        next(records)
    if not quoted and separator != " ":
        description += ", with quotes as plain text"
    return Grid(description, records, separator=separator)


def _reader(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    csv.field_size_limit(max(MAX_ROW, csv.field_size_limit()))
    # `a, "b, c"` is quoted too, but the spaces that follow a bare separator are part of the text.
    opening = separator + ' "'
    if separator in ",;":
        lines = (_close_up(line, separator) if opening in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, strict=strict)


def _close_up(line: str, separator: str) -> str:
    cell = rf'(?: *"(?:[^"]|"")*"|[^"{separator}]*)'
    if not re.fullmatch(rf"{cell}(?:{separator}{cell})*\n?", line):
        return line
    return re.sub(rf'(^|{separator}) *("(?:[^"]|"")*")', r"\1\2", line)


def _quoted(source: Source, separator: str) -> Iterator[Record]:
    reader, line = _reader(source.lines(), separator), 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _bare(source: Source, separator: str) -> Iterator[Record]:
    for line, text in enumerate(source.lines(), 1):
        yield line, text.removesuffix("\n").split(separator, 1 if separator == " " else -1)


def _quotes_quote(source: Source, separator: str) -> bool:
    """Whether quotes wrap cells, as spreadsheets write them, or are just part of the text."""
    broken, spans, end = False, False, 0
    try:
        for line, cells in _quoted(source, separator):
            end = line + "".join(cells).count("\n")
            spans |= end > line
    except csv.Error as error:
        if "limit" in str(error):
            raise source.too_long(end + 1) from error
        broken = True
    if not broken and (not spans or separator == "\0"):
        return True
    # Quotes are plain text only if every line is then a whole row.
    widths = [len(cells) for _, cells in _bare(source, separator) if "".join(cells).strip()]
    usual = Counter(widths).most_common(1)[0][0]
    below_titles = widths[min(widths.index(usual), 5) :]
    if min(below_titles) == usual and (max(below_titles) == usual or (broken and separator != ",")):
        return False
    if broken:
        raise source.error(
            'a quoted cell is not closed, or has a lone quote inside. Write a quote inside a cell as "".', end + 1
        )
    return True
