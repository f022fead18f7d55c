"""Kill a run again and again at random moments; it must end with the uninterrupted run's weights.

python -m benchmarks.soak [--kills 30] [KEY=VALUE ...]
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from lm_zoo.runs.folder import RunFolder
from lm_zoo.training.checkpoints import read_checkpoint

LM_ZOO = [sys.executable, "-m", "lm_zoo"]
# Checkpoints come many times a second, so that many kills land inside a write.
SETTINGS = (
    "experiment=gpt_jokes model.width=32 data.batch_size=16 trainer.max_steps=1500 trainer.val_check_interval=40 "
    "trainer.accumulate_grad_batches=2 scheduler=plateau monitor.patience=null checkpoint.every_seconds=0.05"
)


def kill_once(command: list[str], run: RunFolder, rng: random.Random) -> str:
    step = run.results()["step"] if run.exists() else 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if rng.random() < 0.15:  # sometimes during start-up
        time.sleep(rng.uniform(0, 5))
    else:
        while process.poll() is None and not (run.exists() and run.results()["step"] > step):
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.8))
    number = rng.choice([signal.SIGKILL, signal.SIGTERM])
    process.send_signal(number)
    errors = process.communicate(timeout=60)[1]
    if process.returncode not in (-number, 75) or "Traceback" in errors:
        sys.exit(f"Status {process.returncode} after {number.name}; if it is 0, raise trainer.max_steps.\n{errors}")
    return f"{number.name} at step {run.results()['step'] if run.exists() else 0}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("overrides", nargs="*", default=SETTINGS.split())
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        whole, killed = RunFolder(Path(folder, "whole")), RunFolder(Path(folder, "killed"))

        def command(run: RunFolder) -> list[str]:
            train = ["train", *arguments.overrides, f"run_dir={run.path}"]
            return [*LM_ZOO, *(["resume", str(run.path)] if run.exists() else train)]

        for kill in range(1, arguments.kills + 1):
            print(kill, kill_once(command(killed), killed, rng), flush=True)
        for run in (killed, whole):
            subprocess.run(command(run), check=True, capture_output=True)
        for name in ("last", "best"):
            weights = (read_checkpoint(getattr(run, name))["state_dict"] for run in (killed, whole))
            torch.testing.assert_close(*weights, rtol=0, atol=0)
        print("The weights are bit for bit those of the uninterrupted run.")


if __name__ == "__main__":
    main()
