"""What the command line hands to a worker, and whether a run folder can take it."""

import json
import os
import shlex
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import ValidationError

from lm_zoo.config.identity import differences
from lm_zoo.config.schema import Config
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder

# In the environment, so that the ranks that Lightning starts get it too.
_VARIABLE = "LM_ZOO_JOB"
WORKER_COMMAND = [sys.executable, "-m", "lm_zoo.worker"]


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]
    command: str = field(default_factory=lambda: shlex.join(["lm-zoo", *sys.argv[1:]]))
    resuming: bool = False  # `resume` has already checked the config against the run's
    trust: list[str] | None = None  # None trusts every class that the config names
    in_sweep: bool = False
    quiet: bool = False

    def environment(self) -> dict[str, str]:
        return os.environ | {_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> "Job":
        return cls(**json.loads(os.environ[_VARIABLE]))


def stored_config(run: RunFolder) -> Config:
    try:
        return Config.model_validate(run.config() | {"run_dir": str(run.path)})
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"{run.config_yaml}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error


def check_same_experiment(run: RunFolder, config: dict[str, Any]) -> None:
    """`train` continues its own run, and never overwrites anything else."""
    if not run.results_json.exists():
        if taken := [path.name for path in run.own_paths() if path.exists()]:
            raise UserError(
                f"run_dir: {run.path} is not a run, and its {taken[0]} would be overwritten. Choose another."
            )
    elif run.results().get("status") == "exported":
        raise UserError(f"run_dir: {run.path} is an export. Start a new run from it with init_from.")
    elif run.exists() and (changed := differences(run.config(), config)):
        lines = "".join(f"\n  {key}: {old} there, {new} here" for key, (old, new) in changed.items())
        raise UserError(
            f"run_dir: {run.path} holds a run with other settings:{lines}\n"
            "Choose another run_dir, or use `lm-zoo resume` to extend that run."
        )
