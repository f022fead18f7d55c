"""Run many commands in one pair of torchrun processes, since starting them is most of the cost."""

import json
import sys
from pathlib import Path

import torch.distributed as dist

from lm_zoo.cli.main import main

if __name__ == "__main__":
    dist.init_process_group("gloo")
    for command in json.loads(Path(sys.argv[1]).read_text()):
        main(command)
        dist.barrier()
