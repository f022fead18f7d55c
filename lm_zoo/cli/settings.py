"""From a composed config to the checked settings of one run."""

import os
from collections.abc import Iterable, Iterator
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
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import stored_config

BUDGET_KEYS = ("max_steps", "max_epochs")
_INHERITED = ("data.tokenizer", "data.vocab_size", "data.lowercase", "model.backbone")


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
    problems = list(problems)
    if all(isinstance(values[section], dict) for section in ("data", "trainer", "model", "stages")):
        _apply_dataset(values["data"], typed)
        replace_budget(values, typed)
        make_absolute(values)
        problems += _inherit(values, typed) if values["init_from"] else []
        problems += _without_effect(values["data"], typed)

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
    for prefix, section in [("", values), *((f"stages.{name}.", stage) for name, stage in values["stages"].items())]:
        untyped = [key for key in BUDGET_KEYS if f"{prefix}trainer.{key}" not in typed]
        if any(section["trainer"][key] is not None for key in BUDGET_KEYS if key not in untyped):
            section["trainer"].update(dict.fromkeys(untyped))
            if section is values:
                _unset_in_stages(values, [f"trainer.{key}" for key in BUDGET_KEYS], typed)


def _unset_in_stages(values: dict[str, Any], keys: Iterable[str], typed: Iterable[str]) -> None:
    for section, _, name in (key.partition(".") for key in keys):
        for stage, settings in values["stages"].items():
            if f"stages.{stage}.{section}.{name}" not in typed:
                settings.get(section, {}).pop(name, None)


def _inherit(values: dict[str, Any], typed: dict[str, str]) -> Iterator[str]:
    """`init_from` brings its tokenizer along, and leaves only a model's last stage to train."""
    _unset_in_stages(values, typed, typed)
    try:
        source = stored_config(RunFolder.open(str(values["init_from"]))).plain()
    except UserError as error:
        yield f"init_from: {error}"
        return
    for key in _INHERITED:
        section, _, name = key.partition(".")
        if name in values[section] and name in source[section]:
            if key in typed and values[section][name] != source[section][name]:
                yield f"{key}: comes from init_from, where it is {source[section][name]}. Leave it out."
            values[section][name] = source[section][name]
    if values["data"]["unlabelled_path"]:
        yield "data.unlabelled_path: with init_from the auto-encoder is not trained again. Leave one of them out."


def _without_effect(data: dict[str, Any], typed: dict[str, str]) -> Iterator[str]:
    for part in ("val", "test"):
        if f"data.{part}_fraction" in typed and data[f"{part}_path"] and data[f"{part}_fraction"]:
            yield f"data.{part}_fraction: has no effect, since data.{part}_path holds that part. Leave one of them out."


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
