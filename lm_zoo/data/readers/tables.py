"""Turn a grid of cells, from any format, into documents."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from lm_zoo.data.readers.cells import cell_text
from lm_zoo.data.readers.columns import Columns, find_header
from lm_zoo.data.readers.rows import Facts, Grid, ReadOptions, Record, Rows
from lm_zoo.data.readers.source import BLOCK, MAX_ROW, Source

SAMPLE_ROWS = 200


def read_table(
    source: Source, grid: Grid, options: ReadOptions, facts: Facts, labels_only: bool = False
) -> Iterator[Rows]:
    """With `labels_only`, the table is a file of labels, which come back as the texts."""
    counts = facts.counts
    records = iter(grid.records) if _keeps_blanks(grid) else _filled(grid.records, counts)
    head = list(islice(records, SAMPLE_ROWS))
    if not head:
        return
    names, header, start = _layout(grid, head, options)
    counts["title rows skipped"] += start - (header is not None)
    width = len(names)
    columns = Columns(source, names, [list(map(cell_text, row)) for _, row in head[start:]])
    if not columns.rows:
        return
    text, label, group = _choose(columns, options, labels_only)
    shown = [name if name == str(n) else repr(name) for n, name in enumerate(names)]
    chosen = f"{'labels' if labels_only else 'text'} from column " + " + ".join(shown[n] for n in text)
    for role, position in (("labels", label), ("groups", group)):
        chosen += "" if position is None else f", {role} from column {shown[position]}"
    facts.chose(source.name, f"{grid.description}{'' if header or grid.names else ', no header'}; {chosen}")

    def fitted() -> Iterator[Record]:
        for place, row in chain(head[start:], records):
            if header and cell_text(row[0]) == header[0] and list(map(cell_text, row)) == header:
                counts["repeated headers skipped"] += 1
                continue
            if len(row) > width and any(map(cell_text, row[width:])):
                # A bare separator can only be the text's own if nothing else could hold it. With a header,
                # commas are too likely to be a decimal comma or a shifted row.
                free_text = len(text) == 1 and (width <= 2 or text == [width - 1])
                if not (grid.separator and free_text) or (header and grid.separator == ","):
                    cause = f"it has {len(row)} cells, but the table has {width} columns."
                    fix = "Put quotes around text that holds the separator." if grid.separator else "Name them all."
                    raise source.error(f"{cause} {fix}", place, "row")
                end = text[0] + len(row) - width + 1
                row = [*row[: text[0]], grid.separator.join(row[text[0] : end]), *row[end:]]
                counts["rows with the separator inside their text"] += 1
            yield place, row if len(row) == width else (row + [None] * width)[:width]

    for places, rows in _chunks(source, fitted()):
        typed = list(zip(*rows, strict=True))
        parts = zip(*(map(cell_text, typed[n]) for n in text), strict=True)
        texts = [" ".join(filter(None, row)) for row in parts]
        labels, groups = (None if n is None else list(map(cell_text, typed[n])) for n in (label, group))
        yield Rows(source.path, texts, places, dict(zip(_distinct(names), typed, strict=True)), labels, groups)


def _keeps_blanks(grid: Grid) -> bool:
    """A blank in a plain list of texts or labels holds a place, as a blank line does."""
    return grid.names is not None and len(grid.names) == 1


def _filled(records: Iterable[Record], counts: Counter[str]) -> Iterator[Record]:
    for record in records:
        if any(map(cell_text, record[1])):
            yield record
        else:
            counts["empty rows skipped"] += 1


def _layout(grid: Grid, head: list[Record], options: ReadOptions) -> tuple[list[str], list[str] | None, int]:
    """The columns' names, the header row if there is one, and where in `head` the data starts."""
    if grid.names is not None:
        return grid.names, None, 0
    rows = [list(map(cell_text, row)) for _, row in head]
    if (position := find_header(rows, options)) is not None:
        # A sheet's row ends at its last filled cell, so columns may lie beyond the last name.
        width = len(rows[position]) if grid.separator else max(map(len, rows[position:]))
        typed = [*head[position][1], *[None] * width][:width]
        names = [cell if isinstance(cell, str) else cell_text(cell) for cell in typed]
        names = [name if name.strip() or n == 0 else str(n) for n, name in enumerate(names)]
        return names, rows[position], position + 1
    widths = Counter(map(len, rows))
    width = max(widths)
    if grid.separator:  # texts that hold the separator make rows wider, and titles are narrower
        common = [size for size, count in widths.items() if size > 1 and count >= len(rows) / 10]
        width = min(common, default=widths.most_common(1)[0][0])
    titles = next(n for n, row in enumerate(rows) if sum(map(bool, row)) > 1 or n + 1 == len(rows))
    set_apart = titles and head[titles][0] > head[titles - 1][0] + 1
    is_title = width > 1 and titles <= 3 and (set_apart or (grid.separator and len(rows[0]) == 1))
    return [str(n) for n in range(width)], None, titles if is_title else 0


def _choose(columns: Columns, options: ReadOptions, labels_only: bool) -> tuple[list[int], int | None, int | None]:
    label = group = None
    if options.label_column is not None and (labels_only or options.kind == "labelled"):
        label = columns.given(options.label_column, "label_column")
    if labels_only:
        return ([label if label is not None else 0 if len(columns.names) == 1 else columns.label([])], None, None)
    if options.group_column is not None:
        group = columns.given(options.group_column, "group_column")
    taken = [n for n in (label, group) if n is not None]
    only = len(columns.names) == 1 and options.text_column is None and columns.names != ["0"]
    text = [0] if only else columns.text(options, taken)
    if options.kind == "labelled" and label is None:
        if len(columns.names) == 1:
            raise columns.source.error("it has one column, so no labels. Add a column, or set data.labels_path.")
        label = columns.label(taken + text)
    return text, label, group


def _distinct(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for position, name in enumerate(names):
        while name in found:
            name = f"{name}.{position}"
        found[name] = None
    return list(found)


def _chunks(source: Source, records: Iterable[Record]) -> Iterator[tuple[list[int], list[list[Any]]]]:
    places, rows, size = [], [], 0
    for place, row in records:
        length = sum([len(cell) for cell in row if isinstance(cell, str)])
        if length > MAX_ROW:
            raise source.too_long(place, "row")
        places.append(place)
        rows.append(row)
        if (size := size + length + 16 * len(row)) >= BLOCK:
            yield places, rows
            places, rows, size = [], [], 0
    if rows:
        yield places, rows
