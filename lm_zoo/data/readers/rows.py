"""What the readers take, and what they give."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

Note = Callable[[str], None]
Record = tuple[int, list[Any]]  # a row's number and its cells


@dataclass(frozen=True)
class ReadOptions:
    kind: Literal["text", "protein", "labelled"] = "text"
    format: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    text_column: str | int | list[str | int] | None = None
    label_column: str | int | None = None
    group_column: str | int | None = None
    label_map: dict[str, str] | None = None
    document: Literal["file", "paragraph", "line"] = "line"  # of plain text only
    limit: int | None = None
    variants: bool = False  # proteins may also be substitutions, such as A24G:L30P


@dataclass
class Rows:
    """Consecutive documents of one file. A blank text or label is "", so that rows stay aligned."""

    file: Path
    texts: list[str]
    places: Sequence[int]  # 1-based row or line numbers
    typed: dict[str, Sequence[Any]]  # the input's own columns
    labels: list[str] | None = None
    groups: list[str] | None = None
    continues: bool = False  # this text is a further piece of the previous Rows' text

    @cached_property
    def table(self) -> "pd.DataFrame":
        """The input's own columns, to echo in output. Built on demand, since training never needs it."""
        import pandas as pd

        return pd.DataFrame(self.typed, dtype=object)

    def first(self, count: int) -> "Rows":
        typed = {name: cells[:count] for name, cells in self.typed.items()}
        labels, groups = self.labels and self.labels[:count], self.groups and self.groups[:count]
        return Rows(self.file, self.texts[:count], self.places[:count], typed, labels, groups, self.continues)


@dataclass
class Grid:
    """A table's cells, before its header and its columns are found."""

    description: str
    records: Iterable[Record]
    names: list[str] | None = None  # where the format itself names the columns
    separator: str | None = None


class Facts:
    """What the user is told about one path. A folder of many like files gets one line for each fact."""

    def __init__(self, note: Note) -> None:
        self.counts: Counter[str] = Counter()
        self._note = note
        self._said: set[str] = set()

    def chose(self, name: str, choice: str) -> None:
        if choice not in self._said:
            self._said.add(choice)
            self._note(f"{name}: {choice}")
