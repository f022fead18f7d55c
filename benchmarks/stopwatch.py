"""Time training steps in a process that `benchmarks.training` started.

Processes may warm up side by side. Each then waits for its turn, so that it is timed with the machine to itself.
"""

import json
import resource
import sys
import time
from typing import Any

import torch
from lightning import Callback

READY = "ready to be timed"


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(Callback):
    """Give `tick` each step's real tokens. In lm_zoo's own command it is a callback."""

    def __init__(self, warm_up: int, steps: int) -> None:
        self._warm_up, self._steps = warm_up, steps
        self._done, self._tokens, self._start = 0, 0, time.perf_counter()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, micro: Any, index: int) -> None:
        self.tick(micro.tokens)

    def tick(self, tokens: float) -> None:
        self._done += 1
        self._tokens += tokens
        if self._done == self._warm_up:
            self._warm_up_seconds = now() - self._start
            print(READY, flush=True)
            sys.stdin.readline()
            self._tokens, self._start = 0, now()
        elif self._done == self._warm_up + self._steps:
            seconds = now() - self._start
            on_gpu = torch.cuda.is_initialized()
            peak = (
                torch.cuda.max_memory_reserved() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1e3
            )
            result = {"speed": self._tokens / seconds, "step": seconds / self._steps, "warm_up": self._warm_up_seconds}
            print(json.dumps(result | {"memory": peak}), flush=True)
