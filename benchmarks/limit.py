"""The hardware's limit for a training step, as a process for `benchmarks.training`.

On a GPU it is lm_zoo's whole step as one graph, replayed on one batch with no host work between the steps.
On a CPU it is as many operations as the step has, spent on large matrix products.

python -m benchmarks.limit EXPERIMENT WARM_UP STEPS
"""

import sys
from collections.abc import Callable

import torch
from lightning.pytorch.utilities import move_data_to_device
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.stopwatch import Stopwatch
from lm_zoo.cli.settings import settings
from lm_zoo.data.prepared import prepare
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.job import Job
from lm_zoo.runs.stopping import StopRequest
from lm_zoo.training.batches import MicroBatch
from lm_zoo.training.gradients import Gradients
from lm_zoo.training.graphs import Graphs
from lm_zoo.training.hardware import HALF_DTYPES
from lm_zoo.training.optimizers import build_optimizer, clip_gradients
from lm_zoo.training.replay import step_at_rate
from lm_zoo.worker.session import Session

Step = tuple[Callable[[], object], float]  # and the real tokens that it stands for


def typical_batch(session: Session) -> MicroBatch:
    batches = [micro for step in range(21) for micro in session.fit.datamodule.micro_batches(step, 1, range(1))]
    return sorted(batches, key=lambda micro: micro.tokens)[len(batches) // 2]


def whole_step(session: Session) -> Step:
    device, precision, micro = session.hardware.first_device, session.hardware.precision, typical_batch(session)
    module = session.module.to(device).train()
    config, batch = module.stage_config, move_data_to_device(micro.batch, device)
    gradients, graphs = Gradients(module, precision), Graphs(device)
    optimizer, rate = build_optimizer(module.network, config.optimizer, precision), torch.tensor(1e-5, device=device)

    def step() -> None:
        gradients.compute(batch, {name: 1 / (total or 1) for name, total in micro.totals.items()}, micro.totals)
        clip_gradients(optimizer, config.trainer.gradient_clip_val)
        step_at_rate(optimizer, rate, graphs.recording)

    return lambda: graphs.run("step", step), micro.tokens


def products(session: Session) -> Step:
    micro = typical_batch(session)
    with FlopCounterMode(display=False) as counter:
        with torch.autocast("cpu"):  # where attention is plain products, which the counter sees
            loss = session.module.train().loss_sums(micro.batch)["loss"]
        loss.backward()
    matrix = torch.randn(2048, 2048).to(HALF_DTYPES.get(session.hardware.precision, torch.float32))
    return lambda: matrix @ matrix, micro.tokens * 2 * 2048**3 / counter.get_total_flops()


def main(experiment: str, warm_up: int, steps: int) -> None:
    config = settings([f"experiment={experiment}", "trainer.cuda_graphs=auto"])
    session = Session(Job({}), config, RunFolder("no such run"), prepare(config), StopRequest())
    step, tokens = (whole_step if session.hardware.accelerator == "cuda" else products)(session)
    stopwatch = Stopwatch(warm_up, steps)
    for _ in range(warm_up + steps):
        step()
        stopwatch.tick(tokens)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
