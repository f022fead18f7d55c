"""Where a fit stands, and how far it goes."""

import math
from dataclasses import dataclass, field
from typing import Any

from lm_zoo.config.optimization import PlateauConfig
from lm_zoo.config.schema import Config
from lm_zoo.training.schedules import settled_at

_FEWEST_VALIDATIONS, _MOST_VALIDATIONS = 3, 25


@dataclass(frozen=True)
class Budget:
    steps: int
    steps_per_epoch: int
    validate_every: int

    @classmethod
    def of(cls, config: Config, steps_per_epoch: int) -> "Budget":
        trainer = config.trainer
        limits = (trainer.max_steps, trainer.max_epochs and math.ceil(trainer.max_epochs * steps_per_epoch))
        steps = int(min(limit for limit in limits if limit))
        each_epoch = steps_per_epoch * math.ceil(steps / steps_per_epoch / _MOST_VALIDATIONS)
        every = trainer.val_check_interval or min(each_epoch, math.ceil(steps / _FEWEST_VALIDATIONS))
        return cls(steps, steps_per_epoch, every)

    def next_validation(self, step: int) -> int:
        return min(self.steps, (step // self.validate_every + 1) * self.validate_every)

    def validates_after(self, steps_done: int) -> bool:
        return steps_done == self.next_validation(steps_done - 1)


@dataclass
class Progress:
    """Saved in every checkpoint, so it holds plain values only."""

    stage: str
    step: int = 0  # optimizer steps done in this stage
    earlier_steps: int = 0  # of the stages before it
    planned_steps: int = 0
    stopped_early: bool = False
    best: dict[str, Any] = field(default_factory=dict)  # the best validation's summary
    best_step: int = 0
    stale: int = 0  # validations since then that count against the patience
    plateau_stale: int = 0
    plateau_factor: float = 1.0
    seconds: float = 0.0  # spent in training steps, over all stages
    tokens: int = 0
    unlogged: list[dict[str, float]] = field(default_factory=list)  # the steps since the last log point
    earlier_metrics: dict[str, float] = field(default_factory=dict)

    @property
    def overall_step(self) -> int:
        return self.earlier_steps + self.step

    @property
    def done(self) -> bool:
        return self.stopped_early or 0 < self.planned_steps <= self.step

    def plan(self, budget: Budget, patience: int | None) -> None:
        """A new budget or more patience reopens a fit that had stopped early."""
        if budget.steps != self.planned_steps:
            self.stale = 0
        self.planned_steps = budget.steps
        self._check_patience(patience)

    def _check_patience(self, patience: int | None) -> None:
        self.stopped_early = patience is not None and self.stale >= patience and self.step < self.planned_steps

    def judge(self, summary: dict[str, Any], config: Config) -> bool:
        """Take in a validation, and say whether it is the best so far."""
        name, sign = config.monitor.metric.removeprefix("val/"), 1 if config.monitor.mode == "max" else -1
        if not self.best or sign * summary[name] > sign * self.best[name]:
            self.best, self.best_step, self.stale, self.plateau_stale = summary, self.overall_step, 0, 0
            return True
        if self.step > settled_at(config.scheduler, self.planned_steps):
            self.stale += 1
            self.plateau_stale += 1
        if isinstance(config.scheduler, PlateauConfig) and self.plateau_stale > config.scheduler.patience:
            self.plateau_factor, self.plateau_stale = self.plateau_factor * config.scheduler.factor, 0
        self._check_patience(config.monitor.patience)
        return False

    def next_stage(self, stage: str) -> "Progress":
        metrics = {f"{self.stage}/val/{name}": value for name, value in self.best.items() if isinstance(value, float)}
        return Progress(
            stage,
            earlier_steps=self.overall_step,
            seconds=self.seconds,
            tokens=self.tokens,
            earlier_metrics=self.earlier_metrics | metrics,
        )
