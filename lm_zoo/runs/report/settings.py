"""Choose the settings that are worth a column."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lm_zoo.runs.report.reading import Run

# Each of these brings other keys along with it.
CHOICES = ("experiment", "model._target_", "data._target_", "optimizer.name", "scheduler.name")


def spell(value: Any) -> str:
    """A value as an override would spell it, in full."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "null" if value is None else str(value)


def shown(run: Run, key: str) -> str:
    return spell(run.settings[key]) if key in run.settings else "-"


def differing(runs: Sequence[Run]) -> list[str]:
    keys = {key for run in runs for key in run.settings}
    return sorted(
        (key for key in keys if len({shown(run, key) for run in runs}) > 1),
        key=lambda key: (key != "experiment", key.split(".")[0], key not in CHOICES, key),
    )


def swept(runs: Sequence[Run]) -> list[str]:
    """The differing keys, less those that only follow from a choice. They still tell all rows apart."""
    return [key for key in differing(runs) if key == "experiment" or _varies_by_itself(runs, key)]


def _varies_by_itself(runs: Sequence[Run], key: str) -> bool:
    group = key.split(".")[0]
    values: dict[tuple[str, ...], set[object]] = defaultdict(set)
    presence: dict[tuple[str, ...], set[object]] = defaultdict(set)
    for run in runs:
        # Another class has other sizes, but another optimizer's learning rate is still worth seeing.
        recipe = [shown(run, name) for name in ("experiment", f"{group}._target_") if name != key]
        if key in run.settings:
            values[tuple(recipe)].add(shown(run, key))
        presence[tuple(shown(run, name) for name in CHOICES if name != key)].add(key in run.settings)
    return any(len(seen) > 1 for seen in (*values.values(), *presence.values()))
