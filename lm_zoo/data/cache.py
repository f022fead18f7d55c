"""Cached steps of data preparation: keyed by content, built once, safe under concurrent runs."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock
from platformdirs import user_cache_path

from lm_zoo.config.identity import digest
from lm_zoo.config.paths import user_path
from lm_zoo.errors import ZooError

# Raise it whenever the same input would give another cache entry.
_VERSION = 1


def cache_folder() -> Path:
    return user_path(os.environ.get("LM_ZOO_CACHE") or user_cache_path("lm_zoo") / "tokens")


def cached(kind: str, key: Any, build: Callable[[Path], object]) -> Path:
    """The folder that `build` filled for this key. It appears whole or not at all."""
    folder = cache_folder() / f"{kind}-{digest([_VERSION, key])}"
    if folder.exists():
        return folder
    partial = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise ZooError(
            f"Could not fill the cache in {folder.parent}: {error}. LM_ZOO_CACHE chooses another folder."
        ) from error
    return folder


def content_hash(files: Iterable[Path]) -> str:
    """Every start reads the files whole, and SHA-256 would take six times as long."""
    hashes = []
    for path in files:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())
    return digest(hashes)
