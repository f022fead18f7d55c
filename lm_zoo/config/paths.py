"""Paths as users type them."""

import os
from pathlib import Path


def user_path(typed: os.PathLike[str] | str) -> Path:
    """`~` is the home folder. Unlike `Path.expanduser`, this lets a name such as `~draft.txt` be a name."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111
