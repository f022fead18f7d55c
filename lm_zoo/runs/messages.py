"""What the user reads while a command works: on standard error, and for a run also in train.log."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("lm_zoo")


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar swaps the stream to print above itself.
        print(record.getMessage(), file=sys.stderr, flush=True)


def show_messages(enabled: bool = True) -> None:
    """Print our own lines, and none of the libraries' advice and advertisements."""
    log.handlers = [_StandardError()] if enabled else [logging.NullHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    if not sys.warnoptions:
        warnings.simplefilter("ignore")


@contextmanager
def copied_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
