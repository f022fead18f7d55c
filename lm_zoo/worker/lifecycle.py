"""A job from start to end: claim the folder, skip or train, and record how it went."""

import shlex
from contextlib import ExitStack, suppress

from lm_zoo.config.schema import Config
from lm_zoo.data.datasets import hash_files, locate
from lm_zoo.data.prepared import check_unchanged, prepare
from lm_zoo.errors import ZooError
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import Job, check_same_experiment
from lm_zoo.runs.launch import is_rank_zero
from lm_zoo.runs.messages import log, show_messages
from lm_zoo.runs.stopping import Interrupted, StopRequest
from lm_zoo.runs.summary import summary
from lm_zoo.training.start_up import import_lightning


def work(job: Job) -> int:
    """Returns the exit status."""
    config, leader = Config.model_validate(job.config), is_rank_zero()
    run, stop = RunFolder(config.run_dir or ""), StopRequest(config.trainer.max_time)
    show_messages(leader and not job.quiet)
    with ExitStack() as held:
        held.enter_context(stop.listening())
        if leader:
            held.enter_context(run.locked())
        if not job.resuming:
            check_same_experiment(run, job.config)
        if not job.resuming and run.status() == "finished":
            _check_data(run, config)
            log.info(f"{run.path} is already finished, so there is nothing to train.")
        elif not _train(job, config, run, stop, held):
            # Lightning kills every rank as soon as one of those it started fails.
            return Interrupted.exit_status if leader else 0
        if leader and not job.in_sweep:
            print(summary(run))
    return 0


def _check_data(run: RunFolder, config: Config) -> None:
    paths = locate(config.data, run.data)
    check_unchanged(run, hash_files(paths), paths)


def _train(job: Job, config: Config, run: RunFolder, stop: StopRequest, held: ExitStack) -> bool:
    """False if it was interrupted."""
    began = False
    try:
        prepared = prepare(config, run if run.last.exists() else None)
        import_lightning(lean=not config.callbacks)  # the user's callbacks may want all of torchmetrics
        from lm_zoo.worker.session import Session

        session = Session(job, config, run, prepared, stop)
        stop.patient = began = True
        session.train(held)
    except Interrupted as interruption:
        if began and is_rank_zero():
            run.update_results(status="interrupted")
        again = f"lm-zoo resume {shlex.quote(str(run.path))}" if run.exists() else job.command
        step = run.results()["step"] if run.exists() else 0
        log.info(f"Interrupted by {interruption} at step {step:,}. To continue:\n  {again}")
        return False
    except Exception as error:
        # A job that was refused leaves the folder as it was; in a sweep, the report should still list it.
        if is_rank_zero() and (began or (job.in_sweep and run.status() in (None, "failed"))):
            with suppress(ZooError):
                run.record_failure(job.config, str(error) if isinstance(error, ZooError) else repr(error))
        raise
    return True
