"""One spelling for each label."""

import re
from decimal import Decimal

from lm_zoo.data.readers.cells import NUMBER, cell_text
from lm_zoo.data.readers.rows import Rows
from lm_zoo.data.readers.source import file_error

THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")  # 1,000 may be one or a thousand, so it stays as typed
MISSING = re.compile(r"nan|NaN|<NA>|#N/A|#NAME\?|#(DIV/0|VALUE|REF|NUM|NULL)!")  # as programs write a gap


def _tidy(label: object) -> str:
    text = " ".join(cell_text(label).removeprefix("__label__").split())
    if MISSING.fullmatch(text):
        return ""
    number = text.replace("\N{MINUS SIGN}", "-")
    if len(number) < 25 and NUMBER.fullmatch(number) and not THOUSANDS.fullmatch(number):
        return format(Decimal(number.replace(",", ".")).normalize() + 0, "f")  # adding 0 turns -0 into 0
    return text


def label_key(label: str) -> str:
    """The form in which two labels are the same."""
    return _tidy(label).casefold()


class Labels:
    """Applies the label map, and spells each label as it was first seen."""

    def __init__(self, label_map: dict[str, str] | None) -> None:
        self._map = {label_key(key): _tidy(value) for key, value in (label_map or {}).items()}
        self._spellings: dict[str, str] = {}

    def clean(self, labels: list[str], rows: Rows) -> list[str]:
        cleaned = {}
        for typed in dict.fromkeys(labels):
            label = _tidy(typed)
            if label and self._map:
                if label.casefold() not in self._map:
                    cause = f"the label {label!r} is missing from data.label_map, which has {list(self._map)}."
                    raise file_error(rows.file, f"{cause} Add it.", rows.places[labels.index(typed)], "row")
                label = self._map[label.casefold()]
            cleaned[typed] = self._spellings.setdefault(label.casefold(), label)
        return [cleaned[label] for label in labels]
