"""The building blocks of every typed config section."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt

Count = PositiveInt
Natural = NonNegativeInt
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, le=1)]

_WORD = r"""\s*("[^"]*"|'[^']*'|[^,:]+?)\s*"""


class Section(BaseModel):
    """Types and limits live here; the values live in conf/."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def _unquote(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'" else word


def _parse_pairs(value: Any) -> Any:
    """Read `{a: b, c: d}` ourselves: Hydra's grammar refuses accents and quoted keys."""
    if not isinstance(value, str):
        return value
    body = value.strip().removeprefix("{").removesuffix("}").strip()
    pair = f"{_WORD}:{_WORD}(?:,|$)"
    if not re.fullmatch(f"(?:{pair})*", body):
        raise ValueError("write it as {old: new, old: new}, with quotes around words that hold , or :")
    return {_unquote(key): _unquote(word) for key, word in re.findall(pair, body)}


def parse_columns(value: Any) -> Any:
    """Read `3` as a position, `[a, b]` as several columns, and anything else as one column's name."""
    if not isinstance(value, str):
        return value
    if value.startswith("[") and value.endswith("]"):
        words = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+?)\s*(?:,|$)""", value[1:-1])
        return [int(word) if word.isdecimal() else _unquote(word) for word in words]
    return int(value) if value.isdecimal() else value


WordMap = Annotated[dict[str, str], BeforeValidator(_parse_pairs)]
WeightMap = Annotated[dict[str, NonNegative], BeforeValidator(_parse_pairs)]
Column = Annotated[int | str, BeforeValidator(parse_columns)]
Columns = Annotated[int | str | list[int | str], BeforeValidator(parse_columns)]
