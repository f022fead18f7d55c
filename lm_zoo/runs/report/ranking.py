"""Sort finished runs into comparable sets, pool their seeds, and rank the settings of each set."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from lm_zoo.runs.report.reading import Run
from lm_zoo.runs.report.settings import spell, swept

PER_BYTE = "val/bits_per_byte"
T = TypeVar("T")


@dataclass
class Row:
    """The seeds of one setting, best first. A number that any of them lacks has no mean."""

    runs: list[Run]
    mean: dict[str, float]
    std: dict[str, float]

    @property
    def best(self) -> Run:
        return self.runs[0]

    @property
    def precision(self) -> str:
        return ", ".join(sorted({run.precision for run in self.runs} - {""}))


@dataclass
class Ranking:
    """Settings that `metric` can compare, best first."""

    metric: str
    mode: str
    rows: list[Row]
    keys: list[str]
    held_out: Hashable  # Equal for rankings that only the tokenizer keeps apart.

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]


def rank(runs: list[Run]) -> list[Ranking]:
    pooled = _group(runs, lambda run: (_held_out(run), run.data.get("tokenizer"), _setting(run)))
    rankings = []
    for rows in _group(_rows(pooled), lambda row: _held_out(row.best)):
        monitors = Counter(run.monitor for row in rows for run in row.runs)
        metric, mode = monitors.most_common(1)[0][0]
        sets = defaultdict(list)
        for row in rows:
            per_token = row.best.is_language_model and metric != PER_BYTE
            tokenizer = row.best.data.get("tokenizer", _setting(row.best)) if per_token else None
            if metric == PER_BYTE:
                tokenizer = row.best.data.get("lossy_tokenizer")
            sets[tokenizer, (metric, mode) if metric in row.mean else row.best.monitor].append(row)
        rankings += [_ranking(members, *monitor) for (_, monitor), members in sets.items()]
    return rankings


def _group(items: list[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _setting(run: Run) -> Hashable:
    # The same path may have held other content, and then the runs are not seeds of one setting.
    return run.data.get("hash"), run.monitor, frozenset((k, spell(v)) for k, v in run.settings.items())


def _held_out(run: Run) -> Hashable:
    # With no record of its data, a run is comparable only to its other seeds.
    return run.is_language_model, run.data.get("held_out") or _setting(run)


def _rows(pooled: list[list[Run]]) -> list[Row]:
    index = [number for number, runs in enumerate(pooled) for _ in runs]
    groups = pd.DataFrame([run.numbers for runs in pooled for run in runs], index).groupby(level=0)
    means, stds = groups.mean().to_dict("records"), groups.std().to_dict("records")
    rows = []
    for runs, mean, std in zip(pooled, means, stds, strict=True):
        names = [name for name in runs[0].numbers if all(name in run.numbers for run in runs)]
        rows.append(Row(runs, {name: mean[name] for name in names}, {name: std[name] for name in names}))
    return rows


def _ranking(rows: list[Row], metric: str, mode: str) -> Ranking:
    sign = -1 if mode == "max" else 1
    for row in rows:
        row.runs.sort(key=lambda run: sign * run.numbers[metric])
    rows.sort(key=lambda row: sign * row.mean[metric])
    return Ranking(metric, mode, rows, swept([row.best for row in rows]), _held_out(rows[0].best))
