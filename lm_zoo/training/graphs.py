"""CUDA graphs: record a function's kernels once, then launch them all with one call."""

import gc
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import cache
from typing import Any, TypeVar

import torch

from lm_zoo.runs.messages import log

Result = TypeVar("Result")

_ONE_AT_A_TIME = threading.Lock()


class Graphs:
    """A function's first call runs as it is, its second is recorded, and later ones are replayed.

    A replay repeats the kernels on the same memory, and no Python. So calls with one key must differ only in
    the values of tensors that stay in place. The graphs share their memory: a result lasts until the next call.
    """

    def __init__(self, device: torch.device, enabled: bool = True) -> None:
        self.device, self.enabled, self.recording = device, enabled, False
        self._seen: set[Hashable] = set()
        self._recorded: dict[Hashable, tuple[Any, Any] | None] = {}
        self._pool: Any = None

    def run(self, key: Hashable, function: Callable[[], Result]) -> Result:
        if not self.enabled:
            return function()
        if key in self._seen and key not in self._recorded:
            with _ONE_AT_A_TIME:
                self.recording = True
                self._recorded[key] = self._record(function)
                self.recording = False
        self._seen.add(key)
        if not (recorded := self._recorded.get(key)):
            return function()
        graph, result = recorded
        graph.replay()
        return result

    def _record(self, function: Callable[[], Result]) -> tuple[Any, Result] | None:
        """None if memory is short: a graph keeps its own, and eager passes such as validation need as much again."""
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info(self.device)[0] < 2 * torch.cuda.max_memory_allocated(self.device):
            if None not in self._recorded.values():
                log.info("Too little GPU memory is free for another CUDA graph, so some steps run without.")
            return None
        graph = torch.cuda.CUDAGraph()
        # Thread-local, since NCCL's watchdog thread goes on calling CUDA meanwhile.
        capture = torch.cuda.graph(graph, self._pool, _stream(self.device), capture_error_mode="thread_local")
        with torch.cuda.device(self.device), ExitStack() as stack:
            if gc.isenabled():  # collecting an older graph would break the capture
                gc.disable()
                stack.callback(gc.enable)
            with torch.inference_mode(False):  # the generator's state is made here, and training reuses it
                stack.enter_context(capture)
            result = function()
        self._pool = graph.pool()
        return graph, result


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
