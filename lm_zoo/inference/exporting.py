"""Write a model for use elsewhere: weights, tokenizer, config and a model card, with no local paths."""

import shutil
from pathlib import Path
from typing import Any

import safetensors.torch

from lm_zoo.config.data import DATASET_PREFIX, PATH_KEYS
from lm_zoo.errors import UserError, ZooError
from lm_zoo.runs.atomic import write_text
from lm_zoo.runs.folder import RunFolder, write_json
from lm_zoo.training.module import ZooModule

_KEPT_RESULTS = ("step", "best_step", "metrics", "monitor", "precision", "parameters", "classes", "confusion")


def export(run: RunFolder, module: ZooModule, folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists and is not empty. Give a new folder.")
    config, results = _without_local_paths(module.spec.config.plain()), run.results()
    out = RunFolder(folder.resolve().with_name(f".{folder.resolve().name}.partial"))
    try:
        shutil.rmtree(out.path, ignore_errors=True)
        out.write_config(config)
        out.update_results(status="exported", **{key: results.get(key) for key in _KEPT_RESULTS})
        write_json(out.model_json, run.model_facts())
        module.spec.tokenizer.save(out.tokenizer)
        # Copies, since safetensors refuses tied weights.
        weights = {
            name: value.cpu().contiguous().clone() for name, value in module.exported_network().state_dict().items()
        }
        # Not save_file, whose file only its owner can read.
        out.exported_weights.write_bytes(safetensors.torch.save(weights, {"format": "pt"}))
        module.export_extras(out.path)
        write_text(out.path / "README.md", _model_card(config, results))
        out.path.replace(folder)
    except (OSError, safetensors.SafetensorError) as error:
        raise ZooError(f"Could not write {folder}: {error}") from error
    finally:
        shutil.rmtree(out.path, ignore_errors=True)


def _without_local_paths(config: dict[str, Any]) -> dict[str, Any]:
    def named(value: Any) -> Any:
        is_local = isinstance(value, str) and not value.startswith(DATASET_PREFIX) and Path(value).is_absolute()
        return Path(value).name if is_local else value

    return config | {
        "run_dir": None,
        "init_from": named(config["init_from"]),
        "model": {key: named(value) for key, value in config["model"].items()},
        "data": config["data"] | {key: named(config["data"][key]) for key in (*PATH_KEYS, "tokenizer")},
        "logger": {},
        "callbacks": {},
    }


def _model_card(config: dict[str, Any], results: dict[str, Any]) -> str:
    dataset = config["data"]["dataset"]
    facts = {
        "experiment": config["experiment"],
        "model": config["model"]["_target_"],
        "backbone": config["model"].get("backbone"),
        "parameters": results.get("parameters"),
        "data": f"{dataset['name']} ({dataset['source']}; terms: {dataset['terms']})"
        if dataset
        else config["data"]["path"],
        "classes": ", ".join(results.get("classes", [])),
        "best step": results.get("best_step"),
    }
    # An indented block, so that no label or file name is read as Markdown.
    about = "\n".join(f"    {name}: {' '.join(str(value).split())}" for name, value in facts.items() if value)
    metrics = "\n".join(f"| {name} | {value:.4g} |" for name, value in results["metrics"].items())
    return (
        f"# A model trained with lm_zoo\n\n{about}\n\n"
        f"## Measured on held-out data\n\n| Metric | Value |\n|---|---|\n{metrics}\n\n"
        "## Use\n\n`lm_zoo.load(FOLDER)` opens this folder, and so does every `lm-zoo` command that takes a run.\n"
        "All settings are in `config.yaml`.\n"
    )
