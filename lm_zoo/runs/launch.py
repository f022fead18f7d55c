"""What the environment says about how this process was started."""

import os

# A sweep's jobs that run side by side each get a different number here.
SLOT_VARIABLE = "LM_ZOO_SLOT"


def slurm_tasks() -> int:
    """The tasks that srun started; 1 outside srun."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def external_ranks() -> int:
    """How many copies of this command torchrun or srun started."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else slurm_tasks()


def is_rank_zero() -> bool:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return os.environ["RANK"] == "0"
    if slurm_tasks() > 1:
        return os.environ["SLURM_PROCID"] == "0"
    return os.environ.get("LOCAL_RANK", "0") == os.environ.get("NODE_RANK", "0") == "0"
