"""Run a model's stages through Lightning, from the start or from the last checkpoint."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.profilers import AdvancedProfiler, PyTorchProfiler, SimpleProfiler

from lm_zoo.config.schema import Config
from lm_zoo.errors import UserError, ZooError
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.messages import log
from lm_zoo.runs.stopping import StopRequest
from lm_zoo.training.checkpoints import PROGRESS_KEY, AtomicCheckpointIO, read_checkpoint
from lm_zoo.training.datamodule import DocumentDataModule
from lm_zoo.training.hardware import Hardware
from lm_zoo.training.keeping import Keeping
from lm_zoo.training.module import ZooModule
from lm_zoo.training.progress import Budget, Progress
from lm_zoo.training.replay import Replay
from lm_zoo.training.stepping import Stepping

_PROFILERS = {"simple": SimpleProfiler, "advanced": AdvancedProfiler, "pytorch": PyTorchProfiler}


def saved_progress(run: RunFolder) -> Progress | None:
    return Progress(**read_checkpoint(run.last, mmap=True)[PROGRESS_KEY]) if run.last.exists() else None


def load_best(module: ZooModule, run: RunFolder) -> Progress:
    checkpoint = read_checkpoint(run.best, mmap=True)
    module.load_state_dict(checkpoint["state_dict"])
    return Progress(**checkpoint[PROGRESS_KEY])


@dataclass
class Fit:
    run: RunFolder
    module: ZooModule
    datamodule: DocumentDataModule
    hardware: Hardware
    stop: StopRequest

    def __post_init__(self) -> None:
        module, settings = self.module, self.module.spec.config.trainer
        self.replays = self._safe_to_replay() if settings.cuda_graphs == "auto" else settings.cuda_graphs
        self.datamodule.static_shapes = self.replays or settings.compile
        if settings.compile:  # the method, not the network, so that checkpoints keep their plain keys
            module.loss_sums = torch.compile(module.loss_sums)  # type: ignore[method-assign]

    def _safe_to_replay(self) -> bool:
        module = self.module
        possible = self.hardware.accelerator == "cuda" and module.capturable and not module.recomputes
        if possible and module.spec.config.callbacks:
            log.info(
                "CUDA graphs are off, since they would miss a callback's changes to the model. "
                "If yours make none, set trainer.cuda_graphs=true."
            )
            return False
        return possible

    def enter(self, progress: Progress) -> None:
        """Set the module and the data up for a stage."""
        config = self.module.spec.config.for_stage(progress.stage)
        self.module.progress = progress
        self.module.enter_stage(progress.stage, config)
        budget = Budget.of(config, self.datamodule.plan(progress.stage, config))
        if budget.steps <= progress.step and budget.steps != progress.planned_steps:
            raise UserError(
                f"trainer.max_steps or max_epochs: that is {budget.steps} steps in all, and the run has done "
                f"{progress.step}. Give a larger total."
            )
        progress.plan(budget, config.monitor.patience)
        self._config, self._budget = config, budget

    def all_stages(self, loggers: Sequence[Logger], callbacks: Sequence[Callback]) -> Progress:
        """Train from the stage that was entered to the end, and leave the best weights in the module."""
        stages, progress = self.module.stages, self.module.progress
        resuming = self.run.last.exists()
        for stage in stages[stages.index(progress.stage) :]:
            if stage != progress.stage:
                progress, resuming = progress.next_stage(stage), False
                self.enter(progress)
            if not progress.done:
                self._stage(resuming, loggers, callbacks)
            load_best(self.module, self.run)
        return progress

    def _stage(self, resuming: bool, loggers: Sequence[Logger], callbacks: Sequence[Callback]) -> None:
        module, config, budget = self.module, self._config, self._budget
        progress, settings = module.progress, config.trainer
        prefix = "" if progress.stage == module.stages[-1] else f"{progress.stage}/"
        log.info(
            f"{f'Stage {progress.stage}' if len(module.stages) > 1 else 'Training'}: {budget.steps:,} steps of "
            f"{config.data.batch_size} rows, {budget.steps / budget.steps_per_epoch:.3g} passes over the data"
            + (f"; resuming at step {progress.step:,}." if progress.step else ".")
        )
        self.datamodule.upcoming_steps = lambda: (
            [0] * (budget.next_validation(progress.step) - progress.step)
            if settings.overfit
            else range(progress.step, budget.next_validation(progress.step))
        )
        stepping = Stepping(config, progress, budget, prefix, module.faster_settings)
        keeping = Keeping(self.run, config, progress, budget, prefix, stepping, self.stop)
        arguments = self.hardware.trainer_arguments()
        arguments["plugins"].append(AtomicCheckpointIO())
        _quiet_lightning()
        trainer = Trainer(
            **arguments,
            accumulate_grad_batches=settings.accumulate_grad_batches,
            log_every_n_steps=settings.log_every_n_steps,
            profiler=settings.profiler and _PROFILERS[settings.profiler](self.run.path, "profile"),
            default_root_dir=self.run.path,
            logger=loggers,
            callbacks=[stepping, *([Replay()] if self.replays else []), *callbacks, keeping],
            # Our loader ends each epoch at a validation, and `Keeping` ends the fit.
            max_epochs=-1,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            enable_checkpointing=any(hasattr(callback, "best_model_path") for callback in callbacks),
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # Lightning's own handlers stop inside an accumulation window, and can hang under DDP.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        module.train()
        try:
            trainer.fit(module, datamodule=self.datamodule, ckpt_path=self.run.last if resuming else None)
        except (RuntimeError, MemoryError) as error:
            if _is_out_of_memory(error):
                raise ZooError(_out_of_memory_advice(config, trainer.world_size)) from error
            if isinstance(error, torch.distributed.DistError) or "gloo" in str(error):
                raise ZooError(f"Lost another rank; resume to go on from the last checkpoint. ({error})") from error
            raise


def _quiet_lightning() -> None:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    # This one says which rank died.
    logging.getLogger("lightning.fabric.strategies.launchers.subprocess_script").setLevel(logging.INFO)


def _is_out_of_memory(error: Any) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


def _out_of_memory_advice(config: Config, ranks: int) -> str:
    now, most = config.trainer.accumulate_grad_batches, -(-config.data.batch_size // ranks)
    if now >= most:
        return "Out of memory with one row at a time. Lower data.max_length, or use a smaller model."
    return (
        f"Out of memory. Resume with trainer.accumulate_grad_batches={min(most, 4 * now)}: it computes the same "
        f"batch of {config.data.batch_size} rows in smaller slices, so the experiment stays as it is."
    )
