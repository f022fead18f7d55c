"""A ranking's plots, as SVG images in data URLs."""

import base64
import io
import warnings
from collections.abc import Iterator

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.report.ranking import Ranking
from lm_zoo.runs.report.reading import Run
from lm_zoo.runs.report.sections import printable
from lm_zoo.runs.report.settings import shown

# One for each of the leading rows; more curves than this cannot be told apart.
COLOURS = ("#0b7a5b", "#2f6fce", "#e08a00", "#c2408f", "#56b4e9", "#d1492e", "#7a5cc4", "#8a7a3a")
GREY = "#9aa3ad"
MAX_POINTS = 400


def draw(ranking: Ranking) -> tuple[dict[str, str], dict[str, str]]:
    """The learning curves by tag, and the metric against each swept setting by key."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        # The browser sets the text, so glyphs that matplotlib's font lacks do no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib.rcdefaults()
        matplotlib.rc("text", parse_math=False)
        matplotlib.rc("svg", fonttype="none", hashsalt="report")
        matplotlib.rc("font", size=9)
        return dict(_curves(ranking)), {key: _effect(ranking, key) for key in ranking.keys}


def _history(run: Run) -> pd.DataFrame:
    try:
        frame = pd.read_csv(RunFolder(run.path).metrics_csv, on_bad_lines="skip")
        frame = frame.apply(pd.to_numeric, errors="coerce").replace([np.inf, -np.inf], np.nan)
        return frame.groupby("step").last()
    except (OSError, ValueError, KeyError):
        return pd.DataFrame()


def _curves(ranking: Ranking) -> Iterator[tuple[str, str]]:
    rows = zip(ranking.rows, COLOURS, strict=False)
    histories = [(colour, _history(run)) for row, colour in rows for run in row.runs]
    tags = dict.fromkeys(["train/loss", "val/loss", ranking.metric])
    stages = sorted(
        {tag for _, frame in histories for tag in frame.columns if tag.endswith(("/train/loss", "/val/loss"))}
    )
    for tag in [*stages, *tags]:
        lines = [(colour, frame[tag].dropna()) for colour, frame in histories if tag in frame]
        if lines := [(colour, line) for colour, line in lines if len(line)]:
            axes = _axes("optimizer step", tag)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            for colour, line in reversed(lines):
                points = line.reset_index().groupby(np.arange(len(line)) * MAX_POINTS // len(line)).mean()
                marker = "." if len(line) < 4 else ""
                axes.plot(points["step"], points[tag], color=colour, linewidth=1.1, alpha=0.85, marker=marker)
            yield tag, _data_url(axes)


def _effect(ranking: Ranking, key: str) -> str:
    axes = _axes(key, ranking.metric)
    values = [row.best.settings.get(key) for row in ranking.rows]
    names = [printable(shown(row.best, key)) for row in ranking.rows]
    xs = [float(v) for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
    if len(xs) == len(values) and np.isfinite(xs).all():
        if min(xs) > 0 and max(xs) / min(xs) >= 8:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        # Set by hand, since a log axis writes its own labels in mathtext.
        spaced = np.geomspace if axes.get_xscale() == "log" else np.linspace
        ticks = sorted(set(xs)) if len(set(xs)) <= 7 else list(spaced(min(xs), max(xs), 5))
        axes.set_xticks(ticks, [f"{tick:.0f}" if abs(tick) >= 100 else f"{tick:.3g}" for tick in ticks])
        best = {x: row.mean[ranking.metric] for x, row in reversed(list(zip(xs, ranking.rows, strict=True)))}
        axes.plot(sorted(best), [best[x] for x in sorted(best)], color=GREY, linewidth=1, linestyle="--")
    else:
        order = sorted(set(names))
        xs = [order.index(name) for name in names]
        axes.set_xticks(range(len(order)), order)
        axes.set_xlim(-0.5, len(order) - 0.5)
        if max(map(len, order)) * len(order) > 48:
            axes.set_xticklabels(order, rotation=25, horizontalalignment="right")
    for rank, row in reversed(list(enumerate(ranking.rows))):
        colour = COLOURS[rank] if rank < len(COLOURS) else GREY
        spread = row.std[ranking.metric] if len(row.runs) > 1 else None
        axes.errorbar(xs[rank], row.mean[ranking.metric], spread, fmt="o", color=colour, ms=5, capsize=3)
    return _data_url(axes)


def _axes(x: str, y: str) -> Axes:
    axes = Figure(figsize=(4.8, 2.8)).subplots()
    axes.set(xlabel=printable(x), ylabel=printable(y), axisbelow=True)
    axes.grid(color="#e8ebef")
    axes.tick_params(length=0, labelcolor="#57606a")
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    return axes


def _data_url(axes: Axes) -> str:
    svg = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
