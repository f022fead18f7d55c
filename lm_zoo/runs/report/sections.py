"""The words and cells of each ranking, shared by the terminal and the page."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lm_zoo.runs.report.ranking import PER_BYTE, Ranking, Row
from lm_zoo.runs.report.reading import Run
from lm_zoo.runs.report.settings import differing, shown, swept


@dataclass
class Column:
    name: str
    cells: list[str]
    flush_right: bool = True


@dataclass
class Section:
    ranking: Ranking
    title: str
    order: str
    columns: list[Column]
    baseline: str
    notes: list[str]


def printable(text: object) -> str:
    """Spell out control characters, which would steer a terminal or break an SVG, and lone surrogates."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], str(text))


def headline(folder: Path, runs: list[Run]) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(r.status for r in runs).most_common())
    return f"{len(runs)} run{'s' * (len(runs) != 1)} under {folder}: {counts}"


def label(run: Run, keys: list[str]) -> str:
    return " ".join(f"{key}={shown(run, key)}" for key in keys if key in run.settings)


def sections(rankings: list[Ranking]) -> list[Section]:
    result = []
    for ranking, title in zip(rankings, _titles(rankings), strict=True):
        baselines = _baselines(ranking)
        better = "higher" if ranking.mode == "max" else "lower"
        result.append(
            Section(
                ranking,
                title=title,
                order=f"Ranked by {ranking.metric}, {better} is better; mean ± standard deviation over n seeds.",
                columns=_columns(ranking, [name for name, cells in baselines.items() if len(cells) > 1]),
                baseline=", ".join(
                    f"{name.removeprefix('baseline/')} {min(cells)}"
                    for name, cells in baselines.items()
                    if len(cells) == 1
                ),
                notes=_why_apart(ranking, rankings) + _caveats(ranking),
            )
        )
    return result


def _titles(rankings: list[Ranking]) -> Iterator[str]:
    """Name each table by what its rows share and another table of the same experiment does not."""
    kin = defaultdict(list)
    for ranking in rankings:
        kin[shown(ranking.rows[0].best, "experiment")].append(ranking.rows[0].best)
    telling = {experiment: ["experiment", *swept(runs)] for experiment, runs in kin.items()}
    for number, ranking in enumerate(rankings, 1):
        first, unshared = ranking.rows[0].best, differing(ranking.runs)
        name = label(first, [key for key in telling[shown(first, "experiment")] if key not in unshared])
        yield ": ".join(filter(None, [f"Table {number}" * (len(rankings) > 1), name])) or "Results"


def _baselines(ranking: Ranking) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for run in ranking.runs:
        for name, value in run.numbers.items():
            if name.startswith("baseline/") and name != "baseline/order" and _comparable(ranking, name):
                found.setdefault(name, set()).add(f"{value:.4f}")
    return found


def _comparable(ranking: Ranking, name: str) -> bool:
    if not ranking.rows[0].best.is_language_model:
        return True
    key = "lossy_tokenizer" if name.endswith("bits_per_byte") else "tokenizer"
    return len({row.best.data.get(key) for row in ranking.rows}) == 1


def _columns(ranking: Ranking, baselines: list[str]) -> list[Column]:
    rows = ranking.rows
    usual = ["val/loss", PER_BYTE] if rows[0].best.is_language_model else ["val/accuracy", "val/f1_macro"]
    metrics = [ranking.metric, *usual]
    metrics += [name.replace("val/", "test/", 1) for name in metrics]
    columns = [Column("#", [str(rank) for rank in range(1, len(rows) + 1)])]
    columns += [Column(key, [shown(row.best, key) for row in rows], False) for key in ranking.keys]
    if len({label(row.best, ranking.keys) for row in rows}) < len(rows):
        for key in ("hash", "tokenizer"):
            if len(set(cells := [row.best.data.get(key, "-") for row in rows])) > 1:
                columns.append(Column(f"{key} of data" if key == "hash" else key, cells, False))
    columns.append(Column("n", [str(len(row.runs)) for row in rows]))
    for name in dict.fromkeys(metrics + baselines):
        if _comparable(ranking, name) and any(name in row.mean for row in rows):
            columns.append(Column(name, [_spread(row, name) for row in rows], False))
    for name, heading, spelling in ("seconds", "time", _duration), ("tokens_per_second", "tokens/s", _count):
        if any(name in row.mean for row in rows):
            columns.append(Column(heading, [spelling(r.mean[name]) if name in r.mean else "-" for r in rows]))
    if len({run.precision for run in ranking.runs} - {""}) > 1:
        columns.append(Column("precision", [row.precision or "-" for row in rows], False))
    return columns


def _spread(row: Row, name: str) -> str:
    if name not in row.mean:
        return "-"
    return f"{row.mean[name]:.4f}" + ("" if math.isnan(row.std[name]) else f" ± {row.std[name]:.4f}")


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{seconds:.1f}s"


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _why_apart(ranking: Ranking, rankings: list[Ranking]) -> list[str]:
    if len(rankings) == 1:
        return []
    first = ranking.rows[0].best
    if "held_out" not in first.data:
        return ["Ranked apart: provenance.json does not say which validation data was used."]
    same_data = {number: r for number, r in enumerate(rankings, 1) if r.held_out == ranking.held_out}
    others = [r for r in same_data.values() if r is not ranking]
    if not others:
        return ["Ranked apart: the other tables have other validation data or another kind of model."]
    if not first.is_language_model or all(r.metric != ranking.metric for r in others):
        return ["Ranked apart: other runs on this validation data monitor another metric."]
    if ranking.metric == PER_BYTE:
        return ["Ranked apart: a tokenizer that loses words, case or spacing has its own bits per byte."]
    note = f"Ranked apart: {ranking.metric} is per token, and other runs on this data have another tokenizer."
    scores = [
        (row.mean[PER_BYTE], number, rank)
        for number, r in same_data.items()
        for rank, row in enumerate(r.rows, 1)
        if PER_BYTE in row.mean and "lossy_tokenizer" not in row.best.data
    ]
    if scores:
        note += " Compare them by {}: the lowest is {:.4f}, in table {}, row {}.".format(PER_BYTE, *min(scores))
    return [note]


def _caveats(ranking: Ranking) -> list[str]:
    runs, notes = ranking.runs, []
    if len(precisions := sorted({run.precision for run in runs} - {""})) > 1:
        notes.append(f"Unequal precision ({', '.join(precisions)}): small gaps may come from that alone.")
    if len(revisions := {run.revision for run in runs} - {""}) > 1:
        notes.append(f"These runs come from {len(revisions)} code revisions.")
    if len({run.data.get("hash") for run in runs} - {None}) > 1:
        notes.append("The validation data is the same, but the training or test data differs.")
    if len({run.monitor for run in runs}) > 1:
        notes.append(f"Some runs chose their best checkpoint by another metric than {ranking.metric}.")
    if any(len({str(run.seed) for run in row.runs}) < len(row.runs) for row in ranking.rows):
        notes.append("A seed was run more than once. Each run counts in n, which understates the deviation.")
    if hidden := len(differing([row.best for row in ranking.rows])) - len(ranking.keys):
        notes.append(f"Settings left out, as they only follow the experiment or config group: {hidden}.")
    return notes
