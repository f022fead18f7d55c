"""Checkpoint files: written atomically, read without running any code."""

import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import CheckpointIO

from lm_zoo.errors import UserError
from lm_zoo.runs.atomic import replacing

PROGRESS_KEY = "lm_zoo_progress"


def read_checkpoint(path: Path, mmap: bool = False) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except pickle.UnpicklingError as error:
        raise UserError(f"{path} holds more than tensors and plain values, so it is not opened.") from error
    except (OSError, RuntimeError, EOFError) as error:
        raise UserError(f"Could not read {path}: {str(error).splitlines()[0]}") from error


class AtomicCheckpointIO(CheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch's archive writer hides a failed write behind its own error
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        checkpoint = read_checkpoint(Path(path))
        # Lightning's other counters are in micro-batches, which a resume may slice differently.
        kept = "epoch_loop.automatic_optimization.optim_progress", "epoch_loop.state_dict"
        checkpoint["loops"] = {"fit_loop": {key: checkpoint["loops"]["fit_loop"][key] for key in kept}}
        return checkpoint

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
