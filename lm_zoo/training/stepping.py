"""What happens around each optimizer step: seeding, the rate, clipping, counting and logging."""

import math
import time
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lm_zoo.config.schema import Config
from lm_zoo.runs.stopping import Diverged
from lm_zoo.training.batches import MicroBatch
from lm_zoo.training.display import Display
from lm_zoo.training.optimizers import clip_gradients
from lm_zoo.training.progress import Budget, Progress
from lm_zoo.training.schedules import rate_factor


def diverged(what: str, step: int, precision: str) -> Diverged:
    precision_advice = ", or trainer.precision=32" if precision != "32-true" else ""
    return Diverged(
        f"The {what} is not finite at step {step}; no checkpoint holds that step or a later one. "
        f"Try a lower optimizer.lr, a longer scheduler.warmup, trainer.gradient_clip_val=1{precision_advice}."
    )


class Stepping(Callback):
    """Losses stay on the device between log points, so a step never waits for the host."""

    def __init__(self, config: Config, progress: Progress, budget: Budget, prefix: str, faster: str) -> None:
        self._config, self._progress, self._budget = config, progress, budget
        self._prefix, self._faster = prefix, faster
        self._pending: list[dict[str, Tensor]] = []
        self._shares: dict[str, Tensor] = {}
        self._display: Display | None = None

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._logged = self._progress.tokens, self._progress.seconds
        if trainer.is_global_zero:
            self._display = Display(self._progress.step, self._budget.steps, self._faster)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._clock = time.perf_counter()

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, micro: MicroBatch, index: int) -> None:
        # Dropout then depends on nothing that a checkpoint would have to hold.
        entropy = [self._config.seed, self._progress.overall_step, micro.number]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if module.device.type != "cpu":
            torch.get_device_module(module.device).manual_seed(seed)

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Any) -> None:
        factor = rate_factor(self._config.scheduler, self._progress.step, self._budget.steps)
        self._rate = self._config.optimizer.lr * factor * self._progress.plateau_factor
        for group in optimizer.param_groups:
            group["lr"] = self._rate
        limit = self._config.trainer.gradient_clip_val
        may_look = module.device.type == "cpu" and not module.replayed_pass
        norm = module.graphs.run("clip", lambda: clip_gradients(optimizer, limit, may_look))
        self._norm = norm / trainer.world_size  # `settle` adds up the ranks

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, micro: MicroBatch, index: int
    ) -> None:
        for name, share in outputs["shares"].items():
            self._shares[name] = self._shares[name] + share if name in self._shares else share
        if (index + 1) % trainer.accumulate_grad_batches:
            return
        self._pending.append(self._shares | {"grad_norm": self._norm})
        self._shares = {}
        progress = self._progress
        progress.step += 1
        progress.tokens += micro.tokens
        due = progress.step % self._config.trainer.log_every_n_steps == 0 or progress.step == self._budget.steps
        if due or self._budget.validates_after(progress.step):
            self.settle(trainer)
        now = time.perf_counter()
        progress.seconds, self._clock = progress.seconds + now - self._clock, now
        if due:
            self._log(trainer)

    def settle(self, trainer: Trainer) -> None:
        """Bring the pending steps to the host and make sure that they were finite. All ranks call it together."""
        if not self._pending:
            return
        names = list(self._pending[0])
        values = torch.stack([value.float() for step in self._pending for value in step.values()])
        rows = trainer.strategy.reduce(values, reduce_op="sum").view(-1, len(names)).tolist()
        self._pending = []
        for step, row in enumerate(rows, self._progress.overall_step - len(rows) + 1):
            finite = {name: value for name, value in zip(names, row, strict=True) if math.isfinite(value)}
            broken = [name for name in names if name not in finite]
            # fp16 finds its scale by overflowing, and skips those steps.
            if broken and (broken != ["grad_norm"] or trainer.precision != "16-mixed"):
                raise diverged("gradient" if broken == ["grad_norm"] else "loss", step, trainer.precision)
            self._progress.unlogged.append(finite)

    def _log(self, trainer: Trainer) -> None:
        progress, steps = self._progress, self._progress.unlogged
        names = dict.fromkeys(name for step in steps for name in step)
        means = {name: float(np.mean([step[name] for step in steps if name in step])) for name in names}
        speed = (progress.tokens - self._logged[0]) / (progress.seconds - self._logged[1])
        progress.unlogged, self._logged = [], (progress.tokens, progress.seconds)
        means |= {"lr": self._rate, "tokens_per_second": speed, "epoch": progress.step / self._budget.steps_per_epoch}
        for logger in trainer.loggers:
            logger.log_metrics(
                {f"{self._prefix}train/{name}": value for name, value in means.items()}, progress.overall_step
            )
        if self._display:
            self._display.update(progress.step, means["loss"], speed)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, module)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._display:
            self._display.close()
