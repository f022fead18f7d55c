"""The run folder: where each thing lives, and how it is read and written."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from lm_zoo.config.paths import user_path
from lm_zoo.errors import UserError, ZooError
from lm_zoo.runs.atomic import replacing, write_text

FORMAT = 1


class RunFolder:
    """A run, or an export of one."""

    def __init__(self, path: Path | str) -> None:
        self.path = user_path(path)
        self.config_yaml = self.path / "config.yaml"
        self.results_json = self.path / "results.json"
        self.provenance_json = self.path / "provenance.json"
        self.model_json = self.path / "model.json"
        self.split_csv = self.path / "split.csv.gz"
        self.metrics_csv = self.path / "metrics.csv"
        self.log = self.path / "train.log"
        self.tokenizer = self.path / "tokenizer"
        self.tensorboard = self.path / "tensorboard"
        self.data = self.path / "data"
        self.checkpoints = self.path / "checkpoints"
        self.last = self.checkpoints / "last.ckpt"
        self.best = self.checkpoints / "best.ckpt"
        self.exported_weights = self.path / "model.safetensors"

    @classmethod
    def open(cls, path: Path | str) -> "RunFolder":
        run = cls(path)
        if not run.exists():
            inside = sorted(found.parent for found in run.path.glob("*/results.json"))
            hint = f"Did you mean {inside[-1]}?" if inside else "Give the folder that `lm-zoo train` printed."
            raise UserError(f"{path} is not a run folder: it has no config.yaml and results.json. {hint}")
        run.results()
        return run

    def own_paths(self) -> list[Path]:
        """Every place that a run writes to."""
        return [path for path in vars(self).values() if path != self.path]

    def exists(self) -> bool:
        return self.config_yaml.is_file() and self.results_json.is_file()

    def config(self) -> dict[str, Any]:
        """Plain YAML, never OmegaConf: nothing in someone else's config is interpolated."""
        return self._read(self.config_yaml)

    def results(self) -> dict[str, Any]:
        results = self._read(self.results_json)
        if not isinstance(results.get("format"), int):
            raise UserError(f"{self.results_json} has no format number, so lm_zoo did not write it.")
        if results["format"] > FORMAT:
            raise UserError(
                f"{self.path} has format {results['format']}, and this lm_zoo reads up to format {FORMAT}. "
                "Upgrade lm_zoo."
            )
        return results

    def status(self) -> str | None:
        return self.results().get("status") if self.exists() else None

    def provenance(self) -> dict[str, Any]:
        return self._read(self.provenance_json) if self.provenance_json.exists() else {}

    def model_facts(self) -> dict[str, Any]:
        return self._read(self.model_json)

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config_yaml, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def update_results(self, **fields: Any) -> None:
        """Set the given fields, and remove those given as None."""
        old = self.results() if self.results_json.exists() else {"format": FORMAT, "step": 0, "metrics": {}}
        write_json(self.results_json, {key: value for key, value in (old | fields).items() if value is not None})

    def record_failure(self, config: dict[str, Any], reason: str) -> None:
        self.update_results(status="failed", error=reason)
        if not self.config_yaml.exists():
            self.write_config(config)

    def keep(self, source: Path, target: Path) -> None:
        with replacing(target) as file:
            file.write(source.read_bytes())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the run's only writer. The system frees the lock when its process dies."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            raise UserError(f"Another process is training in {self.path}. Stop it, or set another run_dir.") from None
        except OSError as error:
            raise ZooError(f"Could not write in {self.path}: {error.strerror}.") from error
        try:
            for leftover in (*self.path.glob(".*.partial"), *self.checkpoints.glob(".*.partial")):
                leftover.unlink()
            yield
        finally:
            unused = [path.name for path in self.path.iterdir()] == [".lock"]
            lock.release()
            if unused:
                shutil.rmtree(self.path, ignore_errors=True)

    @staticmethod
    def _read(path: Path) -> dict[str, Any]:
        try:
            text = path.read_text(encoding="utf-8")
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            content = yaml.load(text, loader) if path.suffix == ".yaml" else json.loads(text)
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise UserError(f"Could not read {path}: {error}") from error
        if not isinstance(content, dict):
            raise UserError(f"Could not read {path}: it holds no settings.")
        return content


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
