"""Where configs come from: those that ship with lm_zoo, and the user's own in the current folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lm_zoo.cli.overrides import GROUPS, quoted
from lm_zoo.errors import UserError

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def group_files(group: str) -> dict[str, Path]:
    """By name. The user's experiments replace ours of the same name; Hydra prefers our other groups' files."""
    folders = [Path.cwd() / "conf" / group, BUNDLED / "conf" / group]
    if group == "experiment":
        folders = [BUNDLED / "experiments", Path.cwd() / "experiments"]
    return {file.stem: file for folder in folders for file in sorted(folder.glob("*.yaml"))}


def group_options() -> dict[str, list[str]]:
    return {group: list(group_files(group)) for group in GROUPS}


def search_path() -> list[str]:
    own = Path.cwd() / "conf"
    return [f"hydra.searchpath=[{quoted(f'file://{own}')}]"] if own.is_dir() and own != BUNDLED / "conf" else []


def _load_experiment(file: Path) -> Any:
    experiment: Any = OmegaConf.load(file)
    words = yaml.load(file.read_bytes(), yaml.BaseLoader) if "label_map" in file.read_text("utf-8") else {}
    if isinstance(labels := words.get("data", {}).get("label_map"), dict):
        experiment.data.label_map = labels  # YAML would read the labels yes and no as booleans
    return experiment


@contextmanager
def composing(overrides: list[str]) -> Iterator[None]:
    """Make Hydra ready for `composed`. Only experiments that `overrides` could lead to are read."""
    files = group_files("experiment")
    named = " ".join(override for override in overrides if override.startswith("experiment="))
    waiting = {name for name in files if name in named or "(" in named}
    while waiting:
        name = waiting.pop()
        try:
            experiment = _load_experiment(file := files.pop(name))
        except (yaml.YAMLError, ValueError, OSError) as error:
            raise UserError(f"Could not read {file}: {error}") from error
        ConfigStore.instance().store(name, experiment, group="experiment", package="_global_")
        waiting |= {other for other in files if other in str(experiment.get("defaults"))}
    with initialize_config_dir(str(BUNDLED / "conf"), version_base="1.3"):
        yield


def composed(overrides: list[str], with_hydra: bool = False) -> DictConfig:
    try:
        return compose("config", [*overrides, *search_path()], return_hydra_config=with_hydra)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = f"\n{error.__cause__}" if error.__cause__ else ""
        raise UserError(f"{str(error).partition('Config search path')[0].strip()}{cause}") from error
