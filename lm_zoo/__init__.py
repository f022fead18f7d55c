"""Train, sweep and use small sequence models. `load` opens a trained one."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lm_zoo.inference.trained_model import TrainedModel


def load(run: os.PathLike[str] | str, trust: Collection[str] | str = (), device: str | None = None) -> "TrainedModel":
    """Open a run or an export. `trust` names the packages, besides lm_zoo, whose classes it may build."""
    from lm_zoo.runs.folder import RunFolder

    folder = RunFolder.open(os.fspath(run))  # before torch, so that a wrong path fails at once
    from lm_zoo.inference.loading import load_module
    from lm_zoo.inference.trained_model import TrainedModel
    from lm_zoo.training.hardware import choose_device

    return TrainedModel(
        folder, load_module(folder, [trust] if isinstance(trust, str) else trust), choose_device(device)
    )
