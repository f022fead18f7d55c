"""From a composed config to the checked settings of one run."""

import os
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lm_zoo.cli.library import BUNDLED, composed, composing, group_options
from lm_zoo.cli.overrides import key_of, translate
from lm_zoo.config.checking import check
from lm_zoo.config.data import DATASET_PREFIX, PATH_KEYS, TOKENIZERS
from lm_zoo.config.paths import user_path
from lm_zoo.config.schema import Config
from lm_zoo.errors import UserError

BUDGET_KEYS = ("max_steps", "max_epochs")


def settings(typed: list[str]) -> Config:
    """The settings of a single run, from the overrides as typed."""
    overrides, problems = translate(typed, group_options(), sweeping=False)
    problems += [f"{key_of(o)}: applies to sweeps. Add -m." for o in overrides if key_of(o).startswith("hydra")]
    overrides = [override for override in overrides if not key_of(override).startswith("hydra")]
    with composing(overrides):
        return finalize(composed(overrides), overrides, problems)


def plain_values(config: DictConfig) -> dict[str, Any]:
    try:
        return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error


def finalize(config: DictConfig, overrides: list[str], problems: Iterable[str] = ()) -> Config:
    values = plain_values(config)
    typed = {key_of(override): override.partition("=")[2] for override in overrides}
    values["experiment"] = typed.get("experiment", "custom")
    if isinstance(values["data"], dict) and isinstance(values["trainer"], dict):
        _apply_dataset(values["data"], typed)
        replace_budget(values, typed)
        make_absolute(values)

    def is_leftover(key: str) -> bool:
        """An experiment's setting for a group option that the command line replaced."""
        return key.partition(".")[0] in typed and not any(other.startswith(key) for other in typed)

    return check(values, is_leftover, problems)


def default_run_dir(name: str) -> str:
    return str(Path("outputs", name, datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")[:-3]))


@cache
def _data_defaults() -> dict[str, Any]:
    return yaml.safe_load((BUNDLED / "conf" / "config.yaml").read_bytes())["data"]


def _apply_dataset(data: dict[str, Any], typed: dict[str, str]) -> None:
    """A named data set fills in its files, columns and split, unless `data.path` replaces it whole."""
    if data["path"] is not None:
        data["dataset"] = None
        return
    for key, value in (data["dataset"] or {}).pop("settings", {}).items():
        if f"data.{key}" not in typed and data.get(key) == _data_defaults().get(key):
            data[key] = DATASET_PREFIX + value if key in PATH_KEYS else value


def replace_budget(values: dict[str, Any], typed: Iterable[str]) -> None:
    """Steps or epochs on the command line replace the recipe's budget, that of each stage too."""
    untyped = [key for key in BUDGET_KEYS if f"trainer.{key}" not in typed]
    if any(values["trainer"][key] is not None for key in BUDGET_KEYS if key not in untyped):
        values["trainer"].update(dict.fromkeys(untyped))
        for name, stage in values["stages"].items():
            for key in BUDGET_KEYS:
                if f"stages.{name}.trainer.{key}" not in typed:
                    stage.get("trainer", {}).pop(key, None)


def make_absolute(values: dict[str, Any]) -> None:
    """So that the run can be resumed from any folder."""
    data, model = values["data"], values["model"]
    places = [(values, "init_from"), *((data, key) for key in PATH_KEYS)]
    if data["tokenizer"] not in TOKENIZERS and user_path(str(data["tokenizer"])).is_file():
        places.append((data, "tokenizer"))
    if "backbone" in model and user_path(str(model["backbone"])).is_dir():
        places.append((model, "backbone"))
    for holder, key in places:
        if isinstance(holder[key], str) and not holder[key].startswith(DATASET_PREFIX):
            holder[key] = os.path.abspath(user_path(holder[key]))  # noqa: PTH100 (links keep their names)
