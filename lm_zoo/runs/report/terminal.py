"""The report as plain text. Values and paths stay on one line, so that they can be copied."""

import textwrap
from pathlib import Path

from rich.cells import cell_len

from lm_zoo.runs.report.ranking import Ranking
from lm_zoo.runs.report.reading import Run
from lm_zoo.runs.report.sections import Column, headline, printable, sections

WIDTH = 110


def render(folder: Path, runs: list[Run], rankings: list[Ranking]) -> str:
    lines = [headline(folder, runs)]
    for section in sections(rankings):
        lines += ["", section.title, section.order, "", *_table(section.columns)]
        if section.baseline:
            lines += _wrap(f"Baseline: {section.baseline}")
        lines.append(f"Best run: {section.ranking.rows[0].best.path}")
        lines += [line for note in section.notes for line in _wrap(f"Note: {note}")]
    if unranked := [run for run in runs if run.reason]:
        lines += ["", "Not ranked"]
        for run in unranked:
            lines += [f"  {run.status}: {run.path}", *(f"      {line}" for line in run.reason.splitlines())]
    return printable("\n".join(lines))


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _table(columns: list[Column]) -> list[str]:
    """A table that is too wide goes on below, with the ranks repeated."""
    ranks, *rest = map(_pad, columns)
    too_wide = cell_len("  ".join(cells[0] for cells in [ranks, *rest])) > WIDTH
    # Breaking where the validation metrics end keeps like with like.
    fold = next((c for c in columns if c.name.startswith("test/") or c.name == "time"), None)
    blocks: list[list[str]] = []
    for column, cells in zip(columns[1:], rest, strict=True):
        full = not blocks or cell_len(f"{blocks[-1][0]}  {cells[0]}") > WIDTH
        if full or (too_wide and column is fold and len(blocks) == 1):
            blocks.append(ranks)
        blocks[-1] = [f"{line}  {cell}" for line, cell in zip(blocks[-1], cells, strict=True)]
    return [line.rstrip() for block in blocks for line in [*block, ""]]


def _pad(column: Column) -> list[str]:
    cells = [printable(cell).replace("\n", r"\n").replace("\t", r"\t") for cell in [column.name, *column.cells]]
    width = max(map(cell_len, cells))
    cells.insert(1, "-" * width)
    gaps = [" " * (width - cell_len(cell)) for cell in cells]
    return [gap + cell if column.flush_right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
