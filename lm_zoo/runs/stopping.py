"""Signals and time limits become one request to stop, which training honours between two steps."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from lm_zoo.errors import ZooError

SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Interrupted(BaseException):
    """Not an Exception, so that no library's `except Exception` swallows it."""

    exit_status = 75  # EX_TEMPFAIL: run it again


class Diverged(ZooError):
    pass


class StopRequest:
    def __init__(self, max_seconds: float | None = None) -> None:
        self._deadline = max_seconds and time.monotonic() + max_seconds
        self._signal: int | None = None
        self.patient = False  # True while there is training progress to save first

    def reason(self) -> str | None:
        if self._signal:
            return signal.Signals(self._signal).name
        return "trainer.max_time" if self._deadline and time.monotonic() > self._deadline else None

    @contextmanager
    def listening(self) -> Iterator["StopRequest"]:
        previous = {number: signal.signal(number, self._receive) for number in SIGNALS}
        try:
            yield self
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        first, insisting = self._signal is None, self._signal == number == signal.SIGINT
        self._signal = number
        if insisting or (first and not self.patient):
            raise Interrupted(self.reason())
