"""What a run was made with: versions, machine, command and code revision."""

import os
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from lm_zoo.runs.folder import RunFolder, write_json

_PACKAGES = ("lm-zoo", "torch", "lightning", "hydra-core", "transformers", "sentencepiece", "numpy")


def git_state() -> dict[str, Any] | None:
    """The revision of lm_zoo's own checkout; None for an installed wheel."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", root, *arguments], text=True, stderr=subprocess.DEVNULL)

    try:
        return {"revision": git("rev-parse", "HEAD").strip(), "modified": git("diff", "HEAD", "--name-only").split()}
    except (OSError, subprocess.CalledProcessError):
        return None


def record(run: RunFolder, command: str, hardware: dict[str, Any], data: dict[str, Any]) -> None:
    """The first invocation stands at the top level; each later one is added under `resumed`."""
    invocation = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": command,
        "git": git_state(),
        "versions": {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES},
        "hardware": {"system": platform.platform(), "cores": os.cpu_count(), **hardware},
    }
    earlier = run.provenance() if run.last.exists() else {}
    if earlier:
        write_json(run.provenance_json, earlier | {"resumed": [*earlier.get("resumed", []), invocation]})
    else:
        write_json(run.provenance_json, invocation | {"data": data})
