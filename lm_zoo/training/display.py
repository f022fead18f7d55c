"""Training progress for a person: a bar on a terminal, plain lines elsewhere."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from lm_zoo.runs.messages import duration, log

_SECONDS_BETWEEN_LINES = 15
_LONG_RUN_SECONDS = 15 * 60


class Display:
    def __init__(self, step: int, total: int, faster: str) -> None:
        self._total, self._faster = total, faster
        self._start = self._last_line = time.monotonic()
        self._first_step, self._estimated = step, False
        columns = BarColumn(24), MofNCompleteColumn(), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2)
        self._task = self._bar.add_task("", total=total, completed=step)
        if sys.stderr.isatty():
            self._bar.start()

    def update(self, step: int, loss: float, tokens_per_second: float) -> None:
        now = time.monotonic()
        left = (now - self._start) / (step - self._first_step) * (self._total - step)
        text = f"loss {loss:.3f}  {tokens_per_second:,.0f} tokens/s  {duration(left)} left"
        self._bar.update(self._task, completed=step, description=text)
        if not self._estimated and now - self._start > 10:
            self._estimated = True
            if left > _LONG_RUN_SECONDS:
                log.info(f"This will take about {duration(left)} here. For a faster run, try {self._faster}.")
        if not sys.stderr.isatty() and now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            log.info(f"step {step}/{self._total}  {text}")

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
