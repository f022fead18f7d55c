"""Rebuild a trained module from a run or an export."""

import safetensors
import safetensors.torch

from lm_zoo.config.schema import Config
from lm_zoo.data.vocabulary import load_tokenizer
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import stored_config
from lm_zoo.runs.messages import log
from lm_zoo.training.building import Trust, build_module
from lm_zoo.training.fitting import load_best
from lm_zoo.training.module import ZooModule
from lm_zoo.training.spec import ModelSpec


def stored_spec(run: RunFolder, config: Config | None = None) -> ModelSpec:
    return ModelSpec(config or stored_config(run), load_tokenizer(run.tokenizer), **run.model_facts())


def load_module(run: RunFolder, trust: Trust, any_stage: bool = False) -> ZooModule:
    """In evaluation mode, with the best checkpoint's weights. Unless `any_stage`, they must be the last stage's."""
    status = run.status()
    if status != "exported" and not run.best.exists():
        raise UserError(f"{run.path} has no trained weights yet: it stopped before its first validation. Resume it.")
    module = build_module(stored_spec(run), trust)
    try:
        if status == "exported":
            module.exported_network().load_state_dict(safetensors.torch.load_file(run.exported_weights))
            return module.eval()
        progress = load_best(module, run)
    except (OSError, RuntimeError, KeyError, safetensors.SafetensorError) as error:
        raise UserError(f"The weights in {run.path} are damaged or do not fit its config.yaml: {error}") from error
    if progress.stage != module.stages[-1] and not any_stage:
        raise UserError(f"{run.path} has no trained {module.stages[-1]} yet. Resume it.")
    if status != "finished":
        log.info(f"{run.path} is not finished; using its best weights so far, from step {progress.overall_step:,}.")
    return module.eval()
