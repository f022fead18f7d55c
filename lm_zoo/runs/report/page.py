"""The report as one HTML page that needs no other file."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from lm_zoo.runs.report import plots
from lm_zoo.runs.report.ranking import Ranking
from lm_zoo.runs.report.reading import Run
from lm_zoo.runs.report.sections import headline, label, printable, sections

MAX_CLASSES = 30


def render(folder: Path, runs: list[Run], rankings: list[Ranking]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html.j2").read_text("utf-8"))
    page = template.render(
        folder=folder,
        headline=headline(folder, runs),
        sections=sections(rankings),
        unranked=[run for run in runs if run.reason],
        colours=plots.COLOURS,
        draw=plots.draw,
        label=label,
        matrices=_matrices,
    )
    return printable(page)


def _matrices(run: Run) -> list[dict[str, Any]]:
    matrices = []
    for split, rows in (run.results.get("confusion") or {}).items():
        classes = run.results.get("classes") or range(len(rows))
        if not rows or {len(rows), *map(len, rows)} != {len(classes)}:
            continue
        counts = np.array(rows)
        totals = counts.sum(axis=1)
        kept = sorted(np.argsort(-totals, kind="stable")[:MAX_CLASSES])
        shares = counts / np.maximum(totals, 1)[:, None]
        matrices.append(
            {
                "split": split + f", the {len(kept)} largest of {len(classes)} classes" * (len(kept) < len(rows)),
                "rows": [(classes[i], [(rows[i][j], shares[i, j]) for j in kept]) for i in kept],
            }
        )
    return matrices
