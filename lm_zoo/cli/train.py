"""The commands `train`, `resume` and `prepare`."""

import os
from typing import Any

import yaml

from lm_zoo.cli.library import composed, composing, group_options
from lm_zoo.cli.overrides import key_of, translate
from lm_zoo.cli.settings import default_run_dir, make_absolute, plain_values, replace_budget, settings
from lm_zoo.config.checking import check, refuse
from lm_zoo.config.data import PATH_KEYS
from lm_zoo.config.identity import HARDWARE_KEYS, INCIDENTAL_KEYS, differences, is_under
from lm_zoo.config.schema import Config
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import WORKER_COMMAND, Job, stored_config
from lm_zoo.runs.launch import external_ranks

_MAY_CHANGE = (
    *(f"data.{key}" for key in PATH_KEYS),
    "trainer.max_steps",
    "trainer.max_epochs",
    "trainer.val_check_interval",
    "monitor.patience",
)
_FIXED = ("experiment", "model", "data", "optimizer", "scheduler", "debug", "run_dir", "stages")


def train(typed: list[str], show: bool) -> int:
    config = settings(typed)
    if show:
        print(yaml.safe_dump(config.plain(), sort_keys=False, allow_unicode=True, width=1000), end="")
        return 0
    if config.run_dir is None and external_ranks() > 1:
        raise UserError("run_dir: under torchrun or srun it must be given, so that all ranks agree on one folder.")
    return _start(config, Job(config.plain() | {"run_dir": config.run_dir or default_run_dir(config.experiment)}))


def resume(path: str, typed: list[str], trust: list[str]) -> int:
    run = RunFolder.open(path)
    if run.status() == "exported":
        raise UserError(f"{path} is an export and has no optimizer state. Train on from it with init_from={path}.")
    config = _resumed_config(run, typed)
    return _start(config, Job(config.plain(), resuming=True, trust=trust))


def prepare(typed: list[str]) -> None:
    config = settings(typed)
    from lm_zoo.data import prepared

    for line in prepared.prepare(config).describe(config):
        print(line)
    if backbone := config.model.get("backbone"):
        from transformers import AutoModel

        from lm_zoo.data.backbones import from_hub

        from_hub(AutoModel.from_pretrained, backbone)
    print("Ready to train with no network.")


def _start(config: Config, job: Job) -> int:
    if external_ranks() > 1 and not config.trainer.may_be_distributed:
        raise UserError(f"hardware: {external_ranks()} ranks were started. Add hardware=ddp or hardware=ddp_cpu.")
    if config.trainer.may_be_distributed and external_ranks() == 1:
        # Lightning starts the other ranks by repeating this process's command.
        os.execve(WORKER_COMMAND[0], WORKER_COMMAND, job.environment())
    from lm_zoo.worker.lifecycle import work

    return work(job)


def _resumed_config(run: RunFolder, typed: list[str]) -> Config:
    """The stored config with the overrides that can apply. Any other change is refused by name."""
    before, values = stored_config(run).plain(), stored_config(run).plain()
    values["trainer"]["max_time"] = None  # it limits one invocation
    overrides, problems = translate(typed, group_options(), sweeping=False)
    problems += [f"{key}: cannot change when a run resumes." for key in map(key_of, overrides) if key in _FIXED]
    overrides = [override for override in overrides if key_of(override) not in _FIXED]
    keys = [key_of(override) for override in overrides]
    if "hardware" in keys:  # a precision that the user chose stays
        keys.remove("hardware")
        keys += [key for key in HARDWARE_KEYS if key != "trainer.precision"]
    with composing(overrides):
        fresh = plain_values(composed(overrides))
    for key in keys:
        _copy(fresh, values, key.split("."))
    replace_budget(values, keys)
    make_absolute(values)
    values["model"].pop("_schema_", None)  # a stored config never gets to name a module to import
    config = check(values, found=problems)
    budgets = tuple(f"stages.{name}.trainer" for name in config.stages)
    refuse(
        f"{key}: cannot change when a run resumes (it is {old}, not {new}). Train anew with init_from."
        for key, (old, new) in differences(before, config.plain()).items()
        if not is_under(key, (*_MAY_CHANGE, *INCIDENTAL_KEYS, *budgets))
    )
    return config


def _copy(source: Any, target: dict[str, Any], names: list[str]) -> None:
    first, *rest = names
    if rest and isinstance(target.get(first), dict):
        _copy(source[first], target[first], rest)
    else:
        target[first] = source.get(first)
