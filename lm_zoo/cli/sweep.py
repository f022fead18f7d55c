"""`lm-zoo train -m`: check every job, let Hydra launch them, and report."""

import itertools
import math
import shlex
import sys
from collections import Counter
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import OmegaConf

from lm_zoo.cli.library import BUNDLED, composed, composing, group_options, search_path
from lm_zoo.cli.overrides import key_of, quoted, translate
from lm_zoo.cli.settings import default_run_dir, finalize
from lm_zoo.cli.sweep_job import SweepJobs
from lm_zoo.config.checking import refuse
from lm_zoo.config.paths import user_path
from lm_zoo.config.schema import Config
from lm_zoo.errors import UserError
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import Job, check_same_experiment
from lm_zoo.runs.messages import log
from lm_zoo.runs.stopping import Interrupted


def sweep(typed: list[str]) -> int:
    overrides, problems = translate(typed, group_options(), sweeping=True)
    own = [override for override in overrides if key_of(override).startswith("hydra")]
    with composing(overrides):
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        setup = composed(own, with_hydra=True).hydra
        searching = "optuna" in setup.sweeper._target_
        params: Any = OmegaConf.to_container(setup.sweeper.params) if setup.sweeper.params else {}
        presets = [f"++{key}={value}" for key, value in params.items()]
        given = parser.parse_overrides(presets + [override for override in overrides if override not in own])
        choices = {override.key_or_group: _choices(override, searching, problems) for override in given}
        configs = _checked(_combinations(list(choices.values()), searching), problems)
    experiments = {config.experiment for config in configs}
    folder = user_path(configs[0].run_dir or default_run_dir(experiments.pop() if len(experiments) == 1 else "sweep"))
    swept = [override.key_or_group for override in given if override.is_sweep_override()]
    worst = math.inf if configs[0].monitor.mode == "min" else -math.inf
    jobs = SweepJobs(folder, swept, Job({}).command, setup.launcher.get("n_jobs", 1), worst)
    runs = _preflight(jobs, configs)

    log.info(f"Sweep: {setup.sweeper.n_trials if searching else len(runs)} jobs in {folder}")
    extra = [f"hydra.sweep.dir={quoted(str(folder))}", *search_path()]
    if searching:
        extra.append(f"hydra.sweeper.direction={configs[0].monitor.mode}imize")
    sys.argv = [sys.argv[0], "-m", *overrides, *extra]
    with jobs.stoppable():
        hydra.main(str(BUNDLED / "conf"), "config", "1.3")(jobs.task())()
        stopped = jobs.stop_file.exists()
    return _conclude(
        jobs, [RunFolder(found.parent) for found in folder.glob("*/results.json")] if searching else runs, stopped
    )


def _choices(override: Override, searching: bool, problems: list[str]) -> list[str]:
    """The values to check: all of a list, and both ends of an interval."""
    key, value = override.get_key_element(), override.value()
    if isinstance(value, IntervalSweep):
        if not searching:
            problems.append(
                f"{override.key_or_group}: an interval needs hydra/sweeper=search. For a grid, list values."
            )
        return [f"{key}={end}" for end in (value.start, value.end)]
    values = override.sweep_string_iterator() if override.is_sweep_override() else [override.get_value_element_as_str()]
    return [f"{key}={value}" for value in values]


def _combinations(choices: list[list[str]], searching: bool) -> list[list[str]]:
    if not searching:
        return [list(job) for job in itertools.product(*choices)]
    # A search space is too large to list, so each value is checked once.
    return [[values[i % len(values)] for values in choices] for i in range(max(map(len, choices), default=1))]


def _checked(jobs: list[list[str]], problems: list[str]) -> list[Config]:
    configs = []
    for overrides in jobs:
        try:
            configs.append(finalize(composed(overrides), overrides))
        except UserError as error:
            problems += [line.strip() for line in str(error).splitlines() if not line.endswith(" problems:")]
    refuse(problems)
    return configs


def _preflight(jobs: SweepJobs, configs: list[Config]) -> list[RunFolder]:
    """Read every job's data, which also fills the cache that the jobs share."""
    from lm_zoo.data.prepared import prepare

    if RunFolder(jobs.folder).exists():
        raise UserError(f"run_dir: {jobs.folder} is a single run. Give the sweep a folder of its own.")
    runs, problems = [], []
    for config in configs:
        runs.append(run := jobs.run_of(config))
        try:
            check_same_experiment(run, config.plain())
            prepare(config, run if run.last.exists() else None)
        except UserError as error:
            problems.append(str(error))
    refuse(problems)
    return runs


def _conclude(jobs: SweepJobs, runs: list[RunFolder], stopped: bool) -> int:
    from lm_zoo.runs.report import Report

    statuses = Counter(run.status() or "not started" for run in runs)
    if any(run.exists() for run in runs):
        print(f"\n{Report(jobs.folder).text()}")
    log.info(f"\nJobs: {', '.join(f'{count} {status}' for status, count in statuses.items())}.")
    if not stopped and set(statuses) == {"finished"}:
        return 0
    run_dir = "" if "run_dir=" in jobs.command else f" run_dir={shlex.quote(str(jobs.folder))}"
    log.info(f"To continue:\n  {jobs.command}{run_dir}")
    return 1 if statuses["failed"] else Interrupted.exit_status
