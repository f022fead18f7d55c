"""Cached steps of data preparation: keyed by content, built once, safe under concurrent runs."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from lm_zoo.config.identity import digest
from lm_zoo.config.paths import user_path
from lm_zoo.errors import ZooError

# Raise it whenever the same input would give another cache entry.
_VERSION = 1
_LARGE_FILE = 50_000_000
_COARSEST_TIMESTAMP = 3  # seconds; a second change within one tick would leave no trace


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
    return digest([_remembered_hash(path) for path in files])


def _remembered_hash(path: Path) -> str:
    """A large file is read again only if the file system says that it was touched, as git does it."""
    facts = path.stat()
    if facts.st_size < _LARGE_FILE or time.time() - max(facts.st_mtime, facts.st_ctime) < _COARSEST_TIMESTAMP:
        return _file_hash(path)
    key = [str(path.resolve()), facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns]
    path.open("rb").close()  # so that an unreadable file is not reported as a fault of the cache
    return (cached("hash", key, lambda to: (to / "sha256").write_text(_file_hash(path))) / "sha256").read_text()


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
