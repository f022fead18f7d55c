"""Write a table of results, chunk by chunk, in the format that a file's ending names."""

import csv
import datetime as dt
import io
import json
import math
import pickle
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from lm_zoo.errors import UserError
from lm_zoo.runs.atomic import replacing

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
NUMBER = re.compile(r"\s*[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
# What XML cannot hold, and text that looks like the workbook format's own escape for it.
XLSX_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
XLSX_ROWS, XLSX_CELL = 1_048_576, 32_767


def write_table(chunks: Iterable[pd.DataFrame], out: Path | None) -> None:
    """Write to `out`, or as CSV to standard output. A failure leaves an earlier `out` as it was."""
    if out is None:
        sys.stdout.flush()
        _write_delimited(_aligned(chunks), sys.stdout.buffer)
        return
    if (writer := WRITERS.get(out.suffix.lower())) is None:
        raise UserError(f"{out}: the ending must be one of {', '.join(WRITERS)}, which sets the format.")
    with replacing(out) as file:
        writer(_aligned(chunks), file)


def _aligned(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Chunks with the first one's columns, since they may come from different files."""
    names = None
    for chunk in chunks:
        if chunk.columns.has_duplicates:
            name = chunk.columns[chunk.columns.duplicated()][0]
            raise UserError(f"The input already has a column {name!r}, as the results do. Rename it.")
        names = list(chunk.columns) if names is None else names
        if extra := [name for name in chunk.columns if name not in names]:
            raise UserError(f"Only some input files have the column {extra[0]!r}. Give one file at a time.")
        yield chunk.reindex(columns=names)


def _cells(column: "pd.Series[Any]") -> list[Any]:
    """Plain Python values, with None for every kind of blank."""
    if column.dtype == "float32":  # 0.1, not 0.10000000149011612
        column = pd.Series(column.to_numpy().astype(str).astype(float))
    return [None if blank else cell for cell, blank in zip(column.tolist(), column.isna(), strict=True)]


def _rows(chunk: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    return zip(*(_cells(column) for _, column in chunk.items()), strict=True)


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _write_delimited(chunks: Iterable[pd.DataFrame], file: BinaryIO, separator: str = ",") -> None:
    class Lines(io.StringIO):
        def write(self, row: str) -> int:
            # The csv module quotes a lone CR only if its rows end in one.
            return super().write(row.removesuffix("\r\n") + "\n")

    for number, chunk in enumerate(chunks):
        text = Lines()
        writer = csv.writer(text, delimiter=separator)
        if number == 0:
            writer.writerow(map(_inert, chunk.columns))
        writer.writerows(map(_inert, row) for row in _rows(chunk))
        file.write(text.getvalue().encode(errors="replace"))
        file.flush()


def _finite(cell: Any) -> Any:
    """JSON and xlsx have no infinite numbers."""
    return str(cell) if isinstance(cell, float) and math.isinf(cell) else cell


def _write_jsonl(chunks: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    for chunk in chunks:
        names = list(map(str, chunk.columns))
        for row in _rows(chunk):
            line = json.dumps(dict(zip(names, map(_finite, row), strict=True)), ensure_ascii=False, default=str)
            file.write(f"{line}\n".encode(errors="replace"))


def _write_xlsx(chunks: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def exact(value: Any) -> Any:
        value = _finite(value)
        naive_time = isinstance(value, dt.date | dt.time) and not getattr(value, "tzinfo", None)
        # A sheet's numbers have 15 digits, which would round a long id.
        small_integer = isinstance(value, int) and abs(value) < 10**15
        if value is None or isinstance(value, float) or small_integer or naive_time:
            return value
        text = XLSX_ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        if len(text) > XLSX_CELL:
            raise UserError(f"Row {count}: xlsx cells hold {XLSX_CELL:,} characters. Write .csv or .parquet.")
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # or else "=1+1" becomes a formula, and "#N/A" an error
        return cell

    book = Workbook(write_only=True)
    sheet, count = book.create_sheet("results"), 0
    try:
        for number, chunk in enumerate(chunks):
            for row in [tuple(chunk.columns), *_rows(chunk)][number > 0 :]:
                if (count := count + 1) > XLSX_ROWS:
                    raise UserError(f"An xlsx sheet holds {XLSX_ROWS:,} rows. Write .csv or .parquet.")
                sheet.append(list(map(exact, row)))
    except BaseException:
        sheet.close()  # left open, its writer prints a traceback when collected
        raise
    book.save(file)


def _write_parquet(chunks: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def as_text(cells: list[Any]) -> Any:
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())

    def as_array(column: "pd.Series[Any]") -> Any:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # a column of mixed types
            return as_text(_cells(column))

    def common(kinds: set[Any]) -> Any:
        kinds = kinds - {pa.null()}
        if kinds == {pa.int64(), pa.float64()}:
            return pa.float64()
        return kinds.pop() if len(kinds) == 1 else pa.string()

    # The file starts with its types, which only the last chunk settles: the first may be all blank.
    types: dict[str, set[Any]] = {}
    with tempfile.TemporaryFile() as spool:
        for chunk in chunks:
            arrays = {str(name): as_array(column) for name, column in chunk.items()}
            pickle.dump(arrays, spool)
            for name, array in arrays.items():
                types.setdefault(name, set()).add(array.type)
        schema = pa.schema({name: common(kinds) for name, kinds in types.items()})
        end = spool.tell()
        spool.seek(0)
        with pq.ParquetWriter(file, schema) as writer:
            while spool.tell() < end:
                writer.write_table(pa.table(pickle.load(spool)).cast(schema, safe=False))


WRITERS: dict[str, Any] = {
    ".csv": _write_delimited,
    ".tsv": partial(_write_delimited, separator="\t"),
    ".xlsx": _write_xlsx,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}
