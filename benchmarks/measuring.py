"""Time whole processes and single calls, and print Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# A process starts with its parent's peak memory, so a small interpreter in between does the measuring.
_MEASURE = """import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(status != 0)"""


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_gb: float
    output: str


def run_module(module: str, *arguments: Any, **variables: str) -> Process:
    with tempfile.NamedTemporaryFile("r") as peak:
        command = [sys.executable, "-c", _MEASURE, peak.name, sys.executable, "-m", module, *map(str, arguments)]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
        if done.returncode:
            raise RuntimeError(f"{module} {arguments} failed:\n{done.stderr[-3000:]}")
        return Process(time.perf_counter() - start, int(peak.read()) / 1e6, done.stdout)


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_turns(*calls: Callable[[], Any], rounds: int) -> list[float]:
    """The shortest time of each call. Taking turns gives all of them the machine's fast and slow spells."""
    return list(map(min, zip(*([seconds(call) for call in calls] for _ in range(rounds)), strict=True)))


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: Any) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
