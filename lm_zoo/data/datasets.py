"""Turn a config's paths into files on this machine: the user's own, bundled samples, or checked downloads."""

import json
import os
import zipfile
from pathlib import Path

from platformdirs import user_cache_path

from lm_zoo.config.data import DATASET_PREFIX, PATH_KEYS, DataConfig, Dataset
from lm_zoo.config.identity import digest
from lm_zoo.config.paths import user_path
from lm_zoo.data.cache import cached, content_hash
from lm_zoo.data.readers import find_files
from lm_zoo.errors import UserError
from lm_zoo.runs.messages import log

SAMPLES = Path(__file__).parent / "samples"
PYTHON_REFERENCE = "python_reference.jsonl"


def data_folder() -> Path:
    return user_path(os.environ.get("LM_ZOO_DATA") or user_cache_path("lm_zoo") / "data")


def locate(data: DataConfig, kept: Path | None = None) -> dict[str, str]:
    """Each path key that is set, as a local path. `kept` is a run's own copy of a sample."""
    located = {}
    for key in PATH_KEYS:
        path = getattr(data, key)
        if path and path.startswith(DATASET_PREFIX) and data.dataset:
            path = str(_dataset_file(data.dataset, path.removeprefix(DATASET_PREFIX), kept))
        if path:
            located[key] = path
    return located


def hash_files(paths: dict[str, str]) -> str:
    hashes = {}
    for key, path in paths.items():
        try:
            hashes[key] = content_hash(find_files(path))
        except (UserError, OSError) as error:
            raise UserError(f"data.{key}: {error}") from error
    return digest(hashes)


def _dataset_file(dataset: Dataset, name: str, kept: Path | None) -> Path:
    if not dataset.files:
        name = Path(name).name
        if kept and (kept / name).exists():
            return kept / name
        return _python_reference() if name == PYTHON_REFERENCE else SAMPLES / name
    archive, _, member = name.partition("/")
    file = _download(dataset, archive)
    if not member:
        return file

    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(file) as opened:
            opened.extractall(folder)

    # Into the cache, since the data folder may be read-only.
    return cached("unpacked", dataset.files[archive].sha256, unpack) / member


def _download(dataset: Dataset, name: str) -> Path:
    import pooch

    if name not in dataset.files or Path(name).name != name:
        raise UserError(f"data.dataset: {dataset.name} has no file {name}.")
    wanted, file = dataset.files[name], data_folder() / name
    if file.exists():
        if pooch.file_hash(str(file)) != wanted.sha256:
            raise UserError(f"{file} is not the file of {dataset.name}: its sha256 differs. Move it away and retry.")
        return file
    log.info(f"Downloading {name} ({dataset.source}; terms: {dataset.terms})")
    pooch.get_logger().disabled = True
    try:
        downloader = pooch.HTTPDownloader(timeout=(5, 60))
        pooch.retrieve(wanted.url, f"sha256:{wanted.sha256}", name, file.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = "its sha256 differs" if "hash" in str(error) else type(error).__name__
        raise UserError(
            f"Could not download {name} ({cause}). Fetch\n  {wanted.url}\nand save it as\n  {file}\n"
            "or set LM_ZOO_DATA to a folder that holds it."
        ) from error
    return file


def _python_reference() -> Path:
    """The language reference inside this interpreter, less the paragraphs that topics repeat."""
    from pydoc_data.topics import topics

    def write(folder: Path) -> None:
        seen: set[str] = set()
        with (folder / PYTHON_REFERENCE).open("w", encoding="utf-8") as file:
            for topic in topics.values():
                fresh = [part for part in dict.fromkeys(topic.strip().split("\n\n")) if part not in seen]
                seen.update(fresh)
                if fresh:
                    print(json.dumps({"text": "\n\n".join(fresh)}), file=file)

    return cached("sample", topics, write) / PYTHON_REFERENCE
