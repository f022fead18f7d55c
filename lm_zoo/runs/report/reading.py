"""Find run folders and read what the report needs from each."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lm_zoo.config.identity import experiment_settings
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder

COSTS = ("seconds", "tokens_per_second", "parameters")


@dataclass(eq=False)
class Run:
    path: Path
    status: str
    reason: str = ""  # Why it cannot be ranked; empty if it can.
    seed: Any = None
    settings: dict[str, Any] = field(default_factory=dict)  # Without the seed.
    numbers: dict[str, float] = field(default_factory=dict)  # Metrics and costs, finite ones only.
    monitor: tuple[str, str] = ("val/loss", "min")
    data: dict[str, str] = field(default_factory=dict)  # Fingerprints: hash, held_out, tokenizer.
    precision: str = ""
    revision: str = ""
    results: dict[str, Any] = field(default_factory=dict)

    @property
    def is_language_model(self) -> bool:
        return any(name in self.numbers for name in ("val/perplexity", "val/bits_per_byte", "baseline/loss"))


def read_runs(folder: Path) -> list[Run]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give a run's or a sweep's folder, or outputs/.")
    runs = [run for path in _find(folder) if (run := _read(path))]
    if not runs:
        raise UserError(f"No runs under {folder}. A run has results.json and config.yaml; exports are left out.")
    return runs


def _find(folder: Path) -> Iterator[Path]:
    # Links are followed, since linking runs into a folder is the easy way to compare a chosen few.
    seen = set()
    for parent, children, files in os.walk(folder, followlinks=True):
        children.sort()
        if (real := os.path.realpath(parent)) in seen:
            children.clear()
        elif "results.json" in files and "config.yaml" in files:
            yield Path(parent)
        seen.add(real)


def _read(path: Path) -> Run | None:
    try:
        folder = RunFolder(path)
        results = folder.results()
        if results["status"] == "exported":
            return None
        return _parse(path, results, folder.config(), folder.provenance())
    except (UserError, OSError) as error:
        return Run(path, "unreadable", str(error))
    except (AttributeError, KeyError, TypeError) as error:
        return Run(path, "unreadable", f"Its files do not have the expected fields: {error!r}")


def _parse(path: Path, results: dict[str, Any], config: dict[str, Any], provenance: dict[str, Any]) -> Run:
    settings = experiment_settings(config)
    numbers = {**results["metrics"], **{name: results.get(name) for name in COSTS}}
    monitor = results.get("monitor") or {"metric": "val/loss", "mode": "min"}
    run = Run(
        path,
        str(results["status"]),
        seed=settings.pop("seed", None),
        settings=settings,
        numbers={k: v for k, v in numbers.items() if isinstance(v, int | float) and math.isfinite(v)},
        monitor=(str(monitor["metric"]), str(monitor["mode"])),
        data={key: str(value) for key, value in (provenance.get("data") or {}).items() if value},
        precision=str(results.get("precision") or ""),
        revision=str((provenance.get("git") or {}).get("revision") or ""),
        results=results,
    )
    if run.status != "finished":
        run.reason = str(results.get("error") or "").strip() or f"At step {results['step']}."
    elif run.monitor[0] not in run.numbers:
        run.reason = f"It has no finite {run.monitor[0]}."
    return run
