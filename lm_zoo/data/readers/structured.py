"""JSON, JSON Lines, xlsx, Parquet and .npy as grids. Libraries are imported on use, for a quick start."""

import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice, zip_longest
from typing import Any

from lm_zoo.data.readers.cells import cell_text, header_names, is_named, name_key
from lm_zoo.data.readers.rows import Grid, ReadOptions, Record
from lm_zoo.data.readers.source import Source
from lm_zoo.errors import ZooError

MAX_DEPTH = 100
TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels."
SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(source: Source, options: ReadOptions) -> Grid:
    """One JSON value, or one per line: people give either ending to both."""
    first, *others = (line.strip() for line in source.head if line.strip())
    if others and first[0] + first[-1] in ("{}", "[]", '""'):
        lines = lambda: (  # noqa: E731
            (place, _parse(source, line, place)) for place, line in enumerate(source.lines(), 1) if line.strip()
        )
        return _json_grid(source, "JSON Lines", lines)
    items = _json_items(_parse(source, "".join(block for _, block in source.blocks()), 1))
    return _json_grid(source, "JSON", lambda: enumerate(items, 1))


def _parse(source: Source, text: str, line: int) -> Any:
    try:
        return json.loads(text.rstrip(), strict=False)
    except RecursionError:
        raise source.error(TOO_DEEP, line) from None
    except ValueError as error:
        raise source.error(
            f"it is not valid JSON ({getattr(error, 'msg', error)}). For plain text, set data.format=text.",
            line + getattr(error, "lineno", 1) - 1,
        ) from error


def _json_items(value: Any) -> list[Any]:
    """The rows of a JSON value: a list, a list inside an object, or one of pandas' layouts."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    lists = [item for item in value.values() if isinstance(item, list) and item]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        rows = (row if isinstance(row, list) else [row] for row in value["data"])
        return [dict(zip(map(str, value["columns"]), row, strict=False)) for row in rows]
    if len(nested := [items for items in lists if isinstance(items[0], dict | list)]) == 1:
        return nested[0]
    if len(lists) == len(value):
        return [dict(zip(value, row, strict=True)) for row in zip_longest(*lists)]
    if all(isinstance(item, dict) for item in value.values()):
        inner = dict.fromkeys(key for item in value.values() for key in item)
        if all(key.isdecimal() for key in inner):
            return [{name: item.get(key) for name, item in value.items()} for key in inner]
        if len(value) == 1:
            return _json_items(*value.values()) if len(inner) and _shallow(value) else [value]
        return [{"key": key, **item} for key, item in value.items()]
    return [value]


def _shallow(value: Any) -> bool:
    """Whether `value` stays within the nesting limit."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (level := [item for item in level if isinstance(item, dict | list)]):
            return True
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return False


def _flatten(item: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in item.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            value = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list) else value
            # Half an emoji, as left by a cut tweet, cannot be encoded again.
            yield prefix + key, SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def _json_grid(source: Source, description: str, items: Callable[[], Iterator[tuple[int, Any]]]) -> Grid:
    def cells(item: Any) -> dict[str, Any]:
        if isinstance(item, list):
            item = {str(position): cell for position, cell in enumerate(item)}
        return dict(_flatten(item if isinstance(item, dict) else {} if item is None else {"text": item}))

    names: dict[str, None] = {}  # a first pass, since any row may bring a new key
    for place, item in items():
        if not _shallow(item):
            raise source.error(TOO_DEEP, place, "row")
        names.update(dict.fromkeys(cells(item)))
        if len(names) > 16_384:
            raise source.error("its rows have more different keys than the limit of 16,384.", place, "row")
    return Grid(description, ((place, list(map(cells(item).get, names))) for place, item in items()), list(names))


@contextmanager
def _parsing(source: Source, kind: str) -> Iterator[None]:
    # These libraries report a damaged file with errors of a dozen unrelated types.
    try:
        yield
    except ZooError:
        raise
    except Exception as error:
        raise source.error(f"it is not a readable {kind} file ({error}). Save it again.") from error


def read_xlsx(source: Source, options: ReadOptions) -> Grid:
    import openpyxl
    from openpyxl.utils.escape import unescape

    def records(sheet: Any) -> Iterator[Record]:
        sheet.reset_dimensions()  # some programs record a wrong size
        with _parsing(source, "xlsx"):
            for place, row in enumerate(sheet.iter_rows(values_only=True), 1):
                yield place, [unescape(cell) if isinstance(cell, str) else cell for cell in row]

    def top(sheet: Any) -> list[str]:
        return [text for _, row in islice(records(sheet), 30) for text in map(cell_text, row) if text]

    with _parsing(source, "xlsx"), warnings.catch_warnings(action="ignore"):
        source.check_unpacked(sum(part.file_size for part in zipfile.ZipFile(source.rewind()).infolist()))
        sheets = openpyxl.load_workbook(source.rewind(), read_only=True, data_only=True).worksheets
    if options.sheet is None:
        filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and top(sheet)] or sheets[:1]
        names = header_names(options)
        chosen = [sheet for sheet in filled if any(is_named(cell, names) for cell in top(sheet))] or filled
    else:
        wanted = str(options.sheet)
        by_position = [sheet for position, sheet in enumerate(sheets) if str(position) == wanted]
        by_name = [sheet for sheet in sheets if name_key(sheet.title) == name_key(wanted)]
        chosen = by_position or by_name if isinstance(options.sheet, int) else by_name or by_position
    if len(chosen) != 1:
        cause = "several sheets hold data" if options.sheet is None else f"it has no sheet {options.sheet!r}"
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise source.error(f"{cause}. Set data.sheet to one of {titles}.")
    return Grid(f"sheet {chosen[0].title!r}", records(chosen[0]))


def read_parquet(source: Source, options: ReadOptions) -> Grid:
    import pyarrow.parquet as pq

    def rows() -> Iterator[list[Any]]:
        size = 0
        with _parsing(source, "Parquet"):
            for batch in file.iter_batches(256, use_threads=False):
                source.check_unpacked(size := size + batch.nbytes)  # a repeated value is stored only once
                for row in batch.to_pylist():
                    cells = dict(_flatten(row)) if nested else row
                    yield list(map(cells.get, names))

    with _parsing(source, "Parquet"):
        file = pq.ParquetFile(source.rewind())
        source.check_unpacked(sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
        table = file.schema_arrow.empty_table()
        while (flat := table.flatten()).column_names != table.column_names:
            table = flat
        names = table.column_names
        nested = any(field.type.num_fields for field in file.schema_arrow)
    return Grid("Parquet", enumerate(rows(), 1), names)


def read_npy(source: Source, options: ReadOptions) -> Grid:
    import numpy as np

    with _parsing(source, ".npy"):
        if b"'|O'" in source.rewind().read(4096).split(b"}")[0]:
            raise source.error(
                "it holds Python objects, and loading those can run code. If you trust it, save it again as "
                "strings: np.save('new.npy', np.load('old.npy', allow_pickle=True).astype(str))"
            )
        array = np.load(source.rewind(), allow_pickle=False)
        if array.dtype.kind == "S":
            array = np.char.decode(array, options.encoding or "utf-8")
    if array.ndim not in (1, 2):
        raise source.error(f"the array has shape {array.shape}, not one row for each document.")
    names = list(array.dtype.names or ())
    if not names and array.ndim == 1:
        array, names = array[:, None], ["text" if array.dtype.kind == "U" else "0"]
    return Grid("a NumPy array", enumerate((list(row.tolist()) for row in array), 1), names or None)
