"""Which settings make an experiment what it is, and which only say how to run it."""

import hashlib
import json
from typing import Any

HARDWARE_KEYS = tuple(f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "strategy", "precision"))
INCIDENTAL_KEYS = (
    *HARDWARE_KEYS,
    "trainer.accumulate_grad_batches",
    "trainer.compile",
    "trainer.cuda_graphs",
    "trainer.log_every_n_steps",
    "trainer.max_time",
    "trainer.profiler",
    "checkpoint",
    "logger",
    "callbacks",
    "run_dir",
)
# Their values are one setting each, whatever keys they hold.
_OPAQUE = ("label_map", "token_weights")


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if key == "dataset" and value:
            flat[prefix + key] = value["name"]
        elif isinstance(value, dict) and key not in _OPAQUE:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = json.dumps(value, sort_keys=True) if isinstance(value, dict) else value
    return flat


def is_under(key: str, parents: tuple[str, ...]) -> bool:
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


def experiment_settings(config: dict[str, Any]) -> dict[str, Any]:
    """The flat settings that define the experiment: hardware, slicing and loggers are left out."""
    return {key: value for key, value in flatten(config).items() if not is_under(key, INCIDENTAL_KEYS)}


def differences(old: dict[str, Any], new: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    before, after = experiment_settings(old), experiment_settings(new)
    return {key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
