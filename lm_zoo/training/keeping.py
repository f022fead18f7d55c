"""Keep a run safe: judge each validation, write checkpoints between steps, and stop when asked."""

import math
import time
from typing import Any

import torch
import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer

from lm_zoo.config.schema import Config
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.messages import log
from lm_zoo.runs.stopping import Interrupted, StopRequest
from lm_zoo.training.module import scalars
from lm_zoo.training.progress import Budget, Progress
from lm_zoo.training.run_logger import RunLogger
from lm_zoo.training.stepping import Stepping, diverged


class Keeping(Callback):
    def __init__(
        self,
        run: RunFolder,
        config: Config,
        progress: Progress,
        budget: Budget,
        prefix: str,
        stepping: Stepping,
        stop: StopRequest,
    ) -> None:
        self._run, self._config, self._progress, self._budget = run, config, progress, budget
        self._prefix, self._stepping, self._stop = prefix, stepping, stop

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Ranks agree over gloo, so that asking does not make a GPU wait.
        self._host_group = dist.new_group(backend="gloo") if trainer.world_size > 1 else None
        self._saved_at = time.monotonic()
        if self._progress.earlier_steps and not self._progress.step:
            self._save(trainer)  # before this stage's first best checkpoint replaces the weights it started from

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        # A checkpoint just before a due validation would lose that validation.
        if (index + 1) % trainer.accumulate_grad_batches or self._budget.validates_after(self._progress.step):
            return
        stopping, overdue = self._agree()
        if stopping or overdue:
            self._save(trainer)
        if stopping:
            self._interrupt()

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        progress, metrics = self._progress, scalars(module.validation)
        if not math.isfinite(metrics["loss"]):
            raise diverged("validation loss", progress.overall_step, trainer.precision)
        is_best = progress.judge(module.validation, self._config)
        for logger in trainer.loggers:
            logger.log_metrics(
                {f"{self._prefix}val/{name}": value for name, value in metrics.items()}, progress.overall_step
            )
        shown = dict.fromkeys(("loss", "accuracy", self._config.monitor.metric.removeprefix("val/")))
        figures = "  ".join(f"val/{name} {metrics[name]:.4f}" for name in shown)
        log.info(f"step {progress.step}/{self._budget.steps}  {figures}{'  (best)' * is_best}")
        if is_best:
            trainer.save_checkpoint(self._run.best, weights_only=True)
        self._save(trainer)
        if progress.stopped_early:
            log.info(f"Stopping early: no gain in {progress.stale} validations.")
        trainer.should_stop = progress.done
        if self._agree()[0] and not progress.done:
            self._interrupt()

    def _agree(self) -> tuple[bool, bool]:
        """Whether any rank was asked to stop, and whether any finds a checkpoint overdue."""
        keep, progress = self._config.checkpoint, self._progress
        overdue = time.monotonic() - self._saved_at > keep.every_seconds or self._kept_epoch(progress.step) is not None
        if self._host_group is None:
            return bool(self._stop.reason()), overdue
        votes = torch.tensor([bool(self._stop.reason()), overdue], dtype=torch.int32)
        dist.all_reduce(votes, group=self._host_group)
        return bool(votes[0]), bool(votes[1])

    def _kept_epoch(self, step: int) -> int | None:
        every, (epochs, rest) = self._config.checkpoint.keep_every, divmod(step, self._budget.steps_per_epoch)
        return epochs if every and step and not rest and epochs % every == 0 else None

    def _save(self, trainer: Trainer) -> None:
        self._stepping.settle(trainer)
        if isinstance(trainer.logger, RunLogger):
            trainer.logger.write()
        if epoch := self._kept_epoch(self._progress.step):
            trainer.save_checkpoint(self._run.checkpoints / f"{self._prefix.replace('/', '-')}epoch-{epoch}.ckpt")
        trainer.save_checkpoint(self._run.last)
        if trainer.is_global_zero:
            best = {f"{self._prefix}val/{name}": value for name, value in scalars(self._progress.best).items()}
            self._run.update_results(step=self._progress.overall_step, metrics=self._progress.earlier_metrics | best)
        self._saved_at = time.monotonic()

    def _interrupt(self) -> None:
        raise Interrupted(self._stop.reason() or "a signal to another rank")
