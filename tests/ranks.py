"""Run many commands in one set of torchrun processes, since starting them is most of the cost."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from lightning.pytorch.accelerators import CUDAAccelerator

from lm_zoo.cli.main import main
from lm_zoo.training.hardware import Hardware
from tests.tape import use_tapes


def share_one_gpu(monkeypatch, ranks):
    choose = Hardware.choose

    def as_if_there_were_more(config):
        with mock.patch("torch.cuda.device_count", return_value=ranks):
            return choose(config)

    monkeypatch.setattr(Hardware, "choose", as_if_there_were_more)
    monkeypatch.setattr(CUDAAccelerator, "parse_devices", staticmethod(lambda devices: [0] * ranks))


if __name__ == "__main__":
    mode, ranks = sys.argv[2], int(os.environ["WORLD_SIZE"])
    nccl = mode == "gpu-graphs" and torch.cuda.device_count() >= ranks  # it needs a GPU for each rank
    if mode == "cpu-graphs":
        use_tapes(pytest.MonkeyPatch())
    elif mode == "gpu-graphs" and not nccl:
        torch.cuda.init()
        share_one_gpu(pytest.MonkeyPatch(), ranks)
    # Else a lone rank would replace this process with a worker, and run the first command only.
    pytest.MonkeyPatch().setattr("lm_zoo.cli.train.external_ranks", lambda: 2)
    dist.init_process_group("nccl" if nccl else "gloo")
    for command in json.loads(Path(sys.argv[1]).read_text()):
        assert main(command) in (0, 75)
        dist.barrier()
