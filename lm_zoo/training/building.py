"""Build the classes that a config names, and only those that the user trusts."""

import os
import pkgutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from torch import nn

from lm_zoo.errors import UserError
from lm_zoo.training.module import ZooModule
from lm_zoo.training.plain_network import PlainLanguageModel
from lm_zoo.training.spec import ModelSpec

# Packages whose classes may be built besides our own. None trusts all: the config is the user's own.
Trust = Collection[str] | None


def find_class(target: str, base: type, trust: Trust) -> Any:
    package = target.partition(".")[0]
    trusted = (
        None if trust is None else {"lm_zoo", *trust, *os.environ.get("LM_ZOO_TRUST", "").replace(",", " ").split()}
    )
    if trusted is not None and package not in trusted:
        raise UserError(
            f"This run names {target}, and importing it would run code from outside lm_zoo. "
            f"If you trust that code, add `--trust {package}` or set LM_ZOO_TRUST={package}."
        )
    if package != "lm_zoo" and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Could not import {target}: {error}. Install its package, or run from its folder.") from error
    # A trusted module's own imports are reachable through it, so look at where the class was defined.
    is_class = isinstance(found, type) and issubclass(found, base)
    if not is_class or (trusted is not None and found.__module__.partition(".")[0] not in trusted):
        raise UserError(f"_target_: {target} is not a {base.__name__} of the package {package}.")
    return found


def build_module(spec: ModelSpec, trust: Trust) -> ZooModule:
    found = find_class(str(spec.config.model["_target_"]), nn.Module, trust)
    return found(spec) if issubclass(found, ZooModule) else PlainLanguageModel(spec, found)


def build_extras(entries: dict[str, dict[str, Any]], base: type, trust: Trust, run_dir: Path) -> list[Any]:
    """The user's further loggers or callbacks. `{run_dir}` in a value stands for the run's folder."""
    built = []
    for name, entry in entries.items():
        found = find_class(entry["_target_"], base, trust)
        arguments = {
            key: value.replace("{run_dir}", str(run_dir)) if isinstance(value, str) else value
            for key, value in entry.items()
            if key != "_target_"
        }
        try:
            built.append(found(**arguments))
        except (TypeError, ImportError) as error:
            raise UserError(f"Could not build {name} ({entry['_target_']}): {error}") from error
    return built
