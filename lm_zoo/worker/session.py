"""Build a job's model, fit it, and measure the result."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.loggers.logger import DummyLogger, Logger

from lm_zoo.config.identity import experiment_settings
from lm_zoo.config.schema import Config
from lm_zoo.data.labels import balanced_weights
from lm_zoo.data.prepared import Prepared
from lm_zoo.errors import UserError
from lm_zoo.inference.loading import load_module, stored_spec
from lm_zoo.inference.showcase import Showcase
from lm_zoo.inference.trained_model import TrainedModel
from lm_zoo.runs import provenance
from lm_zoo.runs.folder import RunFolder, write_json
from lm_zoo.runs.job import Job
from lm_zoo.runs.launch import is_rank_zero
from lm_zoo.runs.messages import copied_to, log
from lm_zoo.runs.stopping import StopRequest
from lm_zoo.training.building import build_extras, build_module
from lm_zoo.training.fitting import Fit, saved_progress
from lm_zoo.training.hardware import Hardware
from lm_zoo.training.module import ZooModule, scalars
from lm_zoo.training.progress import Progress
from lm_zoo.training.run_logger import RunLogger
from lm_zoo.training.spec import ModelSpec

_SAMPLE_TOKENS = 240


class Session:
    """Building one writes nothing, so a job that is refused leaves its folder as it was."""

    def __init__(self, job: Job, config: Config, run: RunFolder, prepared: Prepared, stop: StopRequest) -> None:
        self.job, self.config, self.run, self.prepared = job, config, run, prepared
        self.hardware = Hardware.choose(config.trainer)
        self.hardware.tune_process()
        saved = saved_progress(run)
        self.module = build_module(stored_spec(run, config), job.trust) if saved else self._new_module()
        # A model that comes trained has its earlier stages behind it.
        self.progress = saved or Progress(self.module.stages[-1 if config.init_from else 0])
        self.fit = Fit(
            run, self.module, self.module.datamodule_class(self.module.spec, prepared.parts), self.hardware, stop
        )
        self.fit.enter(self.progress)
        self.callbacks = build_extras(config.callbacks, Callback, job.trust, run.path)
        self.loggers = build_extras(config.logger, Logger, job.trust, run.path)

    def _new_module(self) -> ZooModule:
        config, classes, parts = self.config, self.prepared.corpus.classes, self.prepared.parts
        source = self._source(config.init_from) if config.init_from else None
        balanced = config.model.get("class_weights") == "balanced"
        weights = balanced_weights(parts["train"].labels, len(classes)) if balanced else None
        spec = ModelSpec(config, self.prepared.tokenizer, classes, weights, source.backbone if source else None)
        torch.manual_seed(config.seed)
        module = build_module(spec, self.job.trust)
        module.start_fresh(module.datamodule_class(spec, parts))
        if source:
            module.adopt(source)
        return module

    def _source(self, path: str) -> ZooModule:
        run, ours = RunFolder.open(path), self.prepared.hashes
        theirs = run.provenance().get("data", {})
        if theirs.get("hash") == ours["hash"] and theirs.get("split") != ours["split"]:
            raise UserError(
                f"init_from: {path} was trained on the same files with another split, so it has seen rows that are "
                "held out here. Use its split settings; data.label_map is one, since the split follows the classes."
            )
        if theirs.get("split") != ours["split"]:
            log.info("If the model of init_from was trained on rows that are held out here, the results flatter it.")
        own_package = self.config.model["_target_"].partition(".")[0]
        return load_module(run, [*(self.job.trust or ()), own_package], any_stage=True)

    def train(self, held: ExitStack) -> None:
        logger = self._open_folder(held) if is_rank_zero() else None
        callbacks = [*self.callbacks, Showcase(self.prepared.parts["val"])]
        progress = self.fit.all_stages([logger or DummyLogger(), *self.loggers], callbacks)
        if logger:
            self._finish(progress, logger)

    def _open_folder(self, held: ExitStack) -> RunLogger:
        run, module, prepared, config = self.run, self.module, self.prepared, self.config
        hardware, parameters = (self.hardware.describe(), sum(parameter.numel() for parameter in module.parameters()))
        run.update_results(
            status="running",
            error=None,
            monitor={"metric": config.monitor.metric, "mode": config.monitor.mode},
            precision=run.results()["precision"] if self.progress.done else self.hardware.precision,
            parameters=parameters,
            classes=module.spec.classes or None,
        )
        run.write_config(config.plain())
        slicing = {"accumulate_grad_batches": config.trainer.accumulate_grad_batches}
        provenance.record(run, self.job.command, hardware | slicing, prepared.hashes)
        dataset = config.data.dataset
        if not run.last.exists():
            prepared.tokenizer.save(run.tokenizer)
            facts = {"classes": module.spec.classes, "class_weights": module.spec.class_weights}
            write_json(run.model_json, facts | {"backbone": module.backbone})
            run.keep(prepared.corpus.split_csv, run.split_csv)
            if dataset and not dataset.files:  # a sample may differ in another Python or another release
                run.keep(Path(prepared.paths["path"]), run.data / Path(prepared.paths["path"]).name)
        held.enter_context(copied_to(run.log))
        for line in prepared.describe(config):
            log.info(line)
        trained = sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)
        log.info(
            f"Model: {type(module.network).__name__}, {parameters:,} parameters"
            + (f", {trained:,} of them trained" if trained != parameters and len(module.stages) == 1 else "")
            + f". Hardware: {hardware['ranks']} × {hardware['device']}, {hardware['precision']}."
        )
        logger = RunLogger(run, self.progress.overall_step)
        held.callback(logger.experiment.close)
        for each in (logger, *self.loggers):
            each.log_hyperparams(experiment_settings(config.plain()))
        return logger

    def _finish(self, progress: Progress, logger: RunLogger) -> None:
        model = TrainedModel(self.run, self.module, self.hardware.first_device)
        with torch.no_grad():
            summaries = {"val": progress.best | self.module.further_metrics(self.prepared.parts["val"])}
        if "test" in self.prepared.parts:
            summaries["test"] = model.evaluate(self.prepared.parts["test"])
        metrics = {
            f"{part}/{name}": value for part, summary in summaries.items() for name, value in scalars(summary).items()
        }
        metrics |= progress.earlier_metrics | self.prepared.baselines()
        samples = (
            model.generate(max_tokens=_SAMPLE_TOKENS, temperature=0.8, seed=0) if "generate" in model.verbs else None
        )
        confusion: dict[str, Any] = {
            part: summary["confusion"] for part, summary in summaries.items() if "confusion" in summary
        }
        logger.log_final(metrics, progress.overall_step)
        self.run.update_results(
            status="finished",
            step=progress.overall_step,
            best_step=progress.best_step,
            metrics=metrics,
            seconds=round(progress.seconds, 2),
            tokens_per_second=round(progress.tokens / progress.seconds),
            samples=samples,
            confusion=confusion or None,
        )
