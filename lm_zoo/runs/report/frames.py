"""The report as data frames. `table` numbers the comparable sets, and `rank` holds within one."""

from typing import Any

import pandas as pd

from lm_zoo.runs.report.ranking import Ranking
from lm_zoo.runs.report.reading import COSTS, Run
from lm_zoo.runs.report.settings import spell, swept


def by_setting(rankings: list[Ranking]) -> pd.DataFrame:
    runs = [run for ranking in rankings for run in ranking.runs]
    keys, names = swept(runs), _names(runs)
    records = [
        {"table": table, "rank": rank, "ranked_by": ranking.metric, "n": len(row.runs)}
        | _settings(row.best, keys)
        | {f"{name}_mean": value for name, value in row.mean.items()}
        | {f"{name}_std": value for name, value in row.std.items()}
        | {"precision": row.precision, "best_run": str(row.best.path)}
        for table, ranking in enumerate(rankings, 1)
        for rank, row in enumerate(ranking.rows, 1)
    ]
    numbers = [f"{name}_{statistic}" for name in names for statistic in ("mean", "std")]
    return _frame(records, ["table", "rank", "ranked_by", *keys, "n", *numbers, "precision", "best_run"])


def by_run(runs: list[Run], rankings: list[Ranking]) -> pd.DataFrame:
    places = {
        run: {"table": table, "rank": rank}
        for table, ranking in enumerate(rankings, 1)
        for rank, row in enumerate(ranking.rows, 1)
        for run in row.runs
    }
    keys = swept([run for run in runs if run.status != "unreadable"])
    records = [
        places.get(run, {})
        | _settings(run, keys)
        | run.numbers
        | {name: run.results.get(name) for name in ("step", "best_step")}
        | {"seed": run.seed, "status": run.status, "precision": run.precision}
        | {"path": str(run.path), "reason": run.reason}
        for run in [*places, *(run for run in runs if run not in places)]
    ]
    facts = ["step", "best_step", "precision", "path", "reason"]
    return _frame(records, ["table", "rank", *keys, "seed", "status", *_names(runs), *facts])


def _settings(run: Run, keys: list[str]) -> dict[str, Any]:
    values = {key: run.settings.get(key) for key in keys}
    return {key: spell(value) if isinstance(value, list | dict) else value for key, value in values.items()}


def _names(runs: list[Run]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.numbers)
    return sorted(names, key=lambda name: (name in COSTS, name.startswith("baseline/"), name.startswith("test/")))


def _frame(records: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(records, columns=columns)
    for column in columns:
        values = [record.get(column) for record in records]
        # A gap would turn whole numbers into floats, and seed 1 into 1.0.
        if {type(value) for value in values} == {int, type(None)}:
            frame[column] = pd.array(values)
    return frame
