"""Choose the device, the precision and the strategy."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from lm_zoo.config.schema import TrainerConfig
from lm_zoo.errors import UserError
from lm_zoo.runs.launch import SLOT_VARIABLE, external_ranks, slurm_tasks

HALF_DTYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def default_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or default_device()).device
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"--device: torch cannot use {name} here: {str(error).splitlines()[0]}") from error


def fastest_precision(device_type: str) -> str:
    """Without bf16 instructions, bf16 is slower than fp32."""
    if device_type == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if device_type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32-true"


def autocast(device: torch.device, precision: str, cache: bool = True) -> AbstractContextManager[Any]:
    return torch.autocast(
        device.type, HALF_DTYPES.get(precision), enabled=precision in HALF_DTYPES, cache_enabled=cache
    )


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system when they are freed, and every step then faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**30)


@dataclass(frozen=True)
class Hardware:
    accelerator: str  # cpu, cuda or mps
    devices: int | list[int]
    nodes: int
    precision: str
    distributed: bool

    @classmethod
    def choose(cls, config: TrainerConfig) -> "Hardware":
        found = default_device().type
        accelerator = found if config.accelerator in ("auto", "gpu") else config.accelerator
        if config.accelerator in ("gpu", "mps") and (found == "cpu" or accelerator != found):
            raise UserError(f"hardware: torch finds no {config.accelerator.upper()} here. Use hardware=cpu or auto.")
        present = torch.cuda.device_count() if accelerator == "cuda" else 1
        devices = config.devices if isinstance(config.devices, list) or config.devices not in ("auto", -1) else present
        assert not isinstance(devices, str)
        if accelerator == "cpu" and isinstance(devices, list):
            raise UserError("trainer.devices: on a CPU it is a number of processes, not a list.")
        if accelerator != "cpu" and (max(devices) + 1 if isinstance(devices, list) else devices) > present:
            raise UserError(f"trainer.devices: asks for {devices}, and this machine has {present} GPUs.")
        if accelerator == "cuda" and not config.may_be_distributed and devices == 1:
            devices = [int(os.environ.get(SLOT_VARIABLE, 0)) % present]  # side-by-side jobs take turns
        if config.cuda_graphs is True and accelerator != "cuda":
            raise UserError("trainer.cuda_graphs: needs a CUDA GPU. Leave it off here.")
        precision = fastest_precision(accelerator) if config.precision == "auto" else config.precision
        count = len(devices) if isinstance(devices, list) else devices
        if external_ranks() not in (1, count * config.num_nodes):
            raise UserError(
                f"trainer.devices: {external_ranks()} ranks were started, but {count} devices × trainer.num_nodes="
                f"{config.num_nodes} is {count * config.num_nodes}. Start one rank for each device."
            )
        distributed = count * config.num_nodes > 1 or config.strategy == "ddp"
        return cls(accelerator, devices, config.num_nodes, precision, distributed)

    @property
    def local_ranks(self) -> int:
        return len(self.devices) if isinstance(self.devices, list) else self.devices

    @property
    def first_device(self) -> torch.device:
        return (
            torch.device("cuda", self.devices[0]) if isinstance(self.devices, list) else torch.device(self.accelerator)
        )

    def tune_process(self) -> None:
        keep_freed_memory()
        torch.backends.cudnn.allow_tf32 = self.precision != "32-true"
        if self.distributed and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, torch.get_num_threads() // self.local_ranks))

    def trainer_arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = {"accelerator": self.accelerator, "devices": self.devices, "num_nodes": self.nodes}
        # Named, since Lightning would take any Slurm job for one that Slurm has spread over the ranks.
        plugins: list[Any] = [LightningEnvironment()]
        if self.distributed and TorchElasticEnvironment.detect():
            plugins = [TorchElasticEnvironment()]
        elif self.distributed and slurm_tasks() > 1:
            os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(self.local_ranks))  # Lightning refuses a bare --ntasks
            plugins = [SLURMEnvironment(auto_requeue=False)]
        if self.distributed:
            # The search for unused parameters also fixes the order of the sums, which exact resume needs.
            arguments["strategy"] = DDPStrategy(
                broadcast_buffers=False, find_unused_parameters=self.accelerator == "cpu"
            )
        if self.precision == "16-mixed" and self.accelerator == "cpu":  # Lightning would switch to bf16
            from lightning.pytorch.plugins import MixedPrecision

            plugins.append(MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu")))
        else:
            arguments["precision"] = self.precision
        return arguments | {"plugins": plugins}

    def describe(self) -> dict[str, Any]:
        return {
            "device": torch.cuda.get_device_name() if self.accelerator == "cuda" else self.accelerator.upper(),
            "ranks": self.local_ranks * self.nodes,
            "precision": self.precision,
            "threads": torch.get_num_threads(),
        }
