"""One job of a sweep: find its folder, and run it in a process of its own."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from lm_zoo.cli.settings import finalize
from lm_zoo.config.identity import INCIDENTAL_KEYS, digest, experiment_settings, flatten, is_under
from lm_zoo.config.schema import Config
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import WORKER_COMMAND, Job
from lm_zoo.runs.launch import SLOT_VARIABLE
from lm_zoo.runs.messages import log, show_messages
from lm_zoo.runs.provenance import git_state
from lm_zoo.runs.stopping import SIGNALS, Interrupted

# How a swept group shows in a folder's name.
_GROUP_KEYS = {
    "optimizer": "optimizer.name",
    "scheduler": "scheduler.name",
    "data": "data.dataset",
    "model": "model._target_",
}
_LONGEST_NAME = 150


@dataclass(frozen=True)
class SweepJobs:
    folder: Path
    swept: list[str]
    command: str
    side_by_side: int  # as joblib counts: -1 is one for each core
    worst: float  # what a search is told about a job without a result

    @property
    def stop_file(self) -> Path:
        """A file, since the jobs may run in other processes or on other machines."""
        return self.folder / ".stop"

    def run_of(self, config: Config) -> RunFolder:
        """A job is known by a hash of its settings; the rest of its folder's name is for people."""
        flat = flatten(config.plain())
        # Hardware does not tell jobs apart, unless it is the very thing being compared.
        compared = tuple(key for key in self.swept if is_under(key, INCIDENTAL_KEYS))
        compared += ("trainer",) * ("hardware" in self.swept)
        settings = experiment_settings(config.plain()) | {
            key: value for key, value in flat.items() if is_under(key, compared)
        }
        mark = digest(settings)[:8]
        words = [f"{key}={_word(flat.get(_GROUP_KEYS.get(key, key)), key)}" for key in self.swept]
        name = (
            re.sub(r"[^\w.,=+-]+", "_", ",".join(words) or config.experiment)
            .encode()[:_LONGEST_NAME]
            .decode(errors="ignore")
        )
        return RunFolder(next(self.folder.glob(f"*-{mark}"), self.folder / f"{name}-{mark}"))

    @contextmanager
    def stoppable(self, clear: bool = True) -> Iterator[None]:
        """A signal asks the running jobs to save and the waiting ones not to start; a second one insists."""
        received: list[int] = []

        def request(number: int, frame: Any) -> None:
            if received:
                raise KeyboardInterrupt
            received.append(number)
            self.stop_file.touch()

        # Slurm's launcher handles its own signals, to requeue the job.
        in_main = threading.current_thread() is threading.main_thread()
        ours = [n for n in SIGNALS if in_main and signal.getsignal(n) in (signal.SIG_DFL, signal.default_int_handler)]
        if clear:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.stop_file.unlink(missing_ok=True)
        previous = {number: signal.signal(number, request) for number in ours}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def task(self) -> Callable[[DictConfig], float]:
        """Hydra's task function. It returns the monitored metric, for a search."""

        def run_job(composed: DictConfig) -> float:
            show_messages()
            try:
                config = finalize(composed, list(HydraConfig.get().overrides.task))
            except UserError as error:  # a combination that a search drew
                log.info(f"failed    {error}")
                return self.worst
            run = self.run_of(config)
            with self.stoppable(clear=False):
                self._run(config, run)
            return run.results()["metrics"][config.monitor.metric] if run.status() == "finished" else self.worst

        return run_job

    def _run(self, config: Config, run: RunFolder) -> None:
        if run.status() == "finished":
            theirs, ours = ((state or {}).get("revision") for state in (run.provenance().get("git"), git_state()))
            other_code = f" by another code revision, {str(theirs)[:8]}" if theirs != ours else ""
            log.info(f"skipped   {run.path.name}: already finished{other_code}")
            return
        if self.stop_file.exists():
            return
        log.info(f"{'resuming' if run.last.exists() else 'starting'}  {run.path.name}")
        job = Job(
            config.plain() | {"run_dir": str(run.path)}, self.command, in_sweep=True, quiet=self.side_by_side != 1
        )
        with self._share_of_the_machine() as variables:
            status = self._wait_for(subprocess.Popen(WORKER_COMMAND, env=job.environment() | variables))
        stopped = status == Interrupted.exit_status or (status and self.stop_file.exists())
        if status and not stopped and run.status() in (None, "running"):  # it died without a word
            with suppress(UserError), run.locked():
                run.record_failure(
                    job.config, f"The process ended with status {status}; -9 usually means out of memory."
                )
        results = run.results() if run.exists() else {}
        if results.get("status") == "finished":
            log.info(
                f"finished  {run.path.name}: {config.monitor.metric} {results['metrics'][config.monitor.metric]:.4f}"
            )
        else:
            log.info(
                f"stopped   {run.path.name}"
                if stopped
                else f"FAILED    {run.path.name}: {results.get('error', status)}"
            )

    def _wait_for(self, worker: subprocess.Popen[bytes]) -> int:
        try:
            while not self.stop_file.exists():
                with suppress(subprocess.TimeoutExpired):
                    return worker.wait(0.2)
        finally:  # also when a launcher unwinds this job to requeue it
            worker.terminate()
            worker.wait()
        return worker.returncode

    @contextmanager
    def _share_of_the_machine(self) -> Iterator[dict[str, str]]:
        """Jobs that run side by side each get their share of the cores, and a slot that picks their GPU."""
        if self.side_by_side == 1:
            yield {}
            return
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = self.side_by_side if self.side_by_side > 0 else cores + 1 + self.side_by_side
        for slot in range(2 * count):
            with suppress(Timeout), FileLock(self.folder / f".slot-{slot}", timeout=0):
                yield {SLOT_VARIABLE: str(slot), "OMP_NUM_THREADS": str(max(1, cores // count))}
                return
        raise UserError(f"run_dir: other sweeps are running in {self.folder}.")


def _word(value: Any, key: str) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value).rpartition(".")[2] if key == "model" else Path(str(value)).name
