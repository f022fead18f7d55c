"""Find a table's header, and the columns that hold the text, the label and the group."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import median

from lm_zoo.data.readers import cells
from lm_zoo.data.readers.cells import NUMBER, column, is_named, mostly, name_key, repeats
from lm_zoo.data.readers.rows import ReadOptions
from lm_zoo.data.readers.source import Source
from lm_zoo.errors import UserError

MAX_TITLE_ROWS = 20
NAME = re.compile(r"(?!__label__)\S{1,40}( \S{1,40}){0,3}(?<![.!?])")
SEQUENCE = re.compile(r"[A-Za-z\s]{5,}\*?")


def find_header(rows: list[list[str]], options: ReadOptions) -> int | None:
    """Which of these non-empty rows names the columns, if any. The rows above it are titles."""
    names = cells.header_names(options)
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    best, best_score = None, (0, 0)
    for position, row in enumerate(rows[:MAX_TITLE_ROWS]):
        below = [other for other in rows[position + 1 :] if other != row]
        # A value that recurs below is a class that happens to be called "review" or "comment".
        named = sum(is_named(cell, names) and cell not in column(below, n) for n, cell in enumerate(row))
        titles_above = max(filled[:position], default=0) < max(filled[position], 2)
        alone = filled[position] == 1
        if named == 1 and position and alone and (usual > 1 or position > 2) and row[0]:
            continue
        if named > (not titles_above) and (named, filled[position]) > best_score:
            best, best_score = position, (named, filled[position])
    if best is not None and (filled[best] > 1 or usual == 1 or not rows[best][0] or best + 1 == len(rows)):
        return best
    first = next(n for n, count in enumerate(filled) if count >= min(usual, 2))
    if first < MAX_TITLE_ROWS and _stands_out(rows[first], rows[first + 1 :]):
        return first
    return best


def _stands_out(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row of unusual names is a header: it is short words that are unlike the cells below."""
    named = {position: cell for position, cell in enumerate(row) if cell}
    if list(named.values()) == [str(n) for n in range(len(named))]:  # as pandas numbers unnamed columns
        return len(named) > 1 or not mostly(NUMBER, column(below, min(named)))
    unlike = False
    for position, cell in named.items():
        others = column(below, position)
        if NUMBER.fullmatch(cell) or cell.casefold() in map(str.casefold, others):
            return False
        if mostly(NUMBER, others):
            unlike = True
        elif not NAME.fullmatch(cell):
            return False
        elif others and " " not in cell and median(other.count(" ") for other in others) >= 2:
            unlike = True
    return unlike or (
        all(NAME.fullmatch(cell) for cell in named.values())
        and any(
            len(others := column(below, position)) >= 10 and len(set(others)) <= len(others) / 5 for position in named
        )
    )


@dataclass
class Columns:
    """A table's names and first rows, from which columns are picked. Errors list the names."""

    source: Source
    names: list[str]
    rows: list[list[str]]

    def error(self, cause: str, key: str) -> UserError:
        shown = [
            f"  {position}: {name!r}" + "".join(f", such as {cell[:40]!r}" for cell in column(self.rows, position)[:1])
            for position, name in enumerate(self.names[:40])
        ]
        return self.source.error("\n".join([f"{cause}. Set data.{key} to a name or position:", *shown]))

    def given(self, choice: str | int, key: str) -> int:
        if isinstance(choice, str):
            for form in (cells.cell_text, lambda name: name_key(name).replace(" ", "")):
                if found := [n for n, name in enumerate(self.names) if form(name) == form(choice)]:
                    if len(found) > 1:
                        raise self.error(f"several columns are named {choice!r}", key)
                    return found[0]
        if re.fullmatch(r"-?\d+", str(choice)) and -len(self.names) <= int(choice) < len(self.names):
            return int(choice) % len(self.names)
        raise self.error(f"it has no column {choice!r}", key)

    def text(self, options: ReadOptions, taken: list[int]) -> list[int]:
        if chosen := cells.text_choices(options):
            return [self.given(choice, "text_column") for choice in chosen]
        free = self._free(taken)
        words = {n: values for n, values in free.items() if values and not mostly(NUMBER, values)}
        if options.kind == "protein":
            changes = [n for n in words if any(map(cells.SUBSTITUTIONS.fullmatch, words[n]))]
            changes = self._named(cells.VARIANT_NAMES, changes) or changes if options.variants else []
            named = self._named(cells.PROTEIN_NAMES, list(free))
            # Beside a column of variants, one sequence repeated is the wild type.
            found = named if any(len(set(free[n])) > 1 for n in named) else changes or named
            likely = [n for n in words if mostly(SEQUENCE, words[n])]
        else:
            found = self._named(cells.TEXT_NAMES, list(free)) or self._ending(cells.TEXT_NAMES, list(words))
            size = {n: median(len(value.split()) for value in values) for n, values in words.items()}
            likely = [n for n in words if size[n] >= 3] or [n for n in words if size[n] >= 2]
        likely = likely or list(words)
        found = found or [n for n in likely if not repeats(words[n])] or likely
        if len(found) != 1:
            raise self.error("it is not evident which column holds the text", "text_column")
        return found

    def label(self, taken: list[int]) -> int:
        free = self._free(taken)
        classes = [n for n, values in free.items() if repeats(values)]
        short = [n for n, values in free.items() if values and median(map(len, values)) <= 40]
        found = self._named(cells.LABEL_NAMES, list(free)) or self._ending(cells.LABEL_NAMES, short)
        if len(found := found or classes or short) != 1:
            raise self.error("it is not evident which column holds the labels", "label_column")
        return found[0]

    def _free(self, taken: list[int]) -> dict[int, list[str]]:
        keys = enumerate(map(name_key, self.names))
        return {n: column(self.rows, n) for n, key in keys if n not in taken and key not in cells.ID_NAMES}

    def _named(self, ranks: list[set[str]], among: list[int]) -> list[int]:
        return next(filter(None, ([n for n in among if is_named(self.names[n], rank)] for rank in ranks)), [])

    def _ending(self, ranks: list[set[str]], among: list[int]) -> list[int]:
        """Columns such as `review_body` or `star_rating`, whose last word is a usual name."""
        names = set().union(*ranks)
        return [n for n in among if is_named(name_key(self.names[n]).rpartition(" ")[2], names)]
