"""Check a composed config and report every problem at once, each with its key and a fix."""

import difflib
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lm_zoo.config.data import TOKENIZERS, DataConfig
from lm_zoo.config.identity import flatten, is_under
from lm_zoo.config.schema import Config, ModelConfig, with_stage
from lm_zoo.errors import UserError

T = TypeVar("T", bound=BaseModel)

LANGUAGE_METRICS = ("loss", "perplexity", "bits_per_byte", "accuracy")
CLASSIFIER_METRICS = ("loss", "accuracy", "f1_macro", "f1_weighted")
_STAGE_KEYS = ("optimizer", "scheduler", "monitor", "data.batch_size", "trainer.max_steps", "trainer.max_epochs")
# Keys that people bring from Lightning and lightning-hydra-template.
_EQUIVALENTS = {
    "trainer": "choose the machine with hardware=cpu, gpu, ddp, ddp_cpu or mps",
    "ckpt_path": "continue a run with `lm-zoo resume RUN`, or start from its weights with init_from=RUN",
    "trainer.fast_dev_run": "use debug=fdr",
    "trainer.overfit_batches": "use debug=overfit",
    "trainer.check_val_every_n_epoch": "use trainer.val_check_interval, which counts optimizer steps",
    "trainer.limit_train_batches": "use data.limit or trainer.max_steps",
    "trainer.limit_val_batches": "every held-out row counts; use data.val_fraction",
    "trainer.min_epochs": "use monitor.patience",
    "trainer.min_steps": "use monitor.patience",
    "trainer.default_root_dir": "use run_dir",
    "model.optimizer": "use optimizer.lr and its neighbours",
    "data.num_workers": "batches come from a token cache and need no workers; leave it out",
}


def nearest(word: str, options: Iterable[str]) -> str:
    """A sentence with the closest option, or with all of them when none is close."""
    options = sorted(options)
    close = difflib.get_close_matches(word, options, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(options)}."


def unknown_key(key: str, known: Iterable[str]) -> str:
    if key in _EQUIVALENTS:
        return f"{key}: not an lm_zoo setting; {_EQUIVALENTS[key]}."
    known = set(known) - {key}
    section, _, name = key.rpartition(".")
    same_name = [other for other in sorted(known) if other.rpartition(".")[2] == name]
    siblings = [other for other in known if other.rpartition(".")[0] == section]
    close = same_name or difflib.get_close_matches(key, siblings or known, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`lm-zoo train --show` lists them all."
    return f"{key}: no such setting. {hint}"


def refuse(problems: Iterable[str]) -> None:
    unique = list(dict.fromkeys(problems))
    if len(unique) > 1:
        raise UserError(f"{len(unique)} problems:\n" + "\n".join(f"  {problem}" for problem in unique))
    if unique:
        raise UserError(unique[0])


class _Validation:
    def __init__(self, config: dict[str, Any], is_leftover: Callable[[str], bool]) -> None:
        self.known = set(flatten(config))
        self.is_leftover = is_leftover
        self.problems: dict[str, str] = {}

    def parse(self, schema: type[T], values: dict[str, Any], prefix: str = "") -> T | None:
        try:
            return schema.model_validate(values)
        except ValidationError as error:
            faults = [(*self._locate(values, fault), fault) for fault in error.errors()]
        self.known -= {prefix + key for key, _, fault in faults if fault["type"] == "extra_forbidden"}
        serious = False
        for key, holder, fault in faults:
            key = prefix + key
            if fault["type"] != "extra_forbidden":
                reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
                got = "" if fault["type"] == "missing" else f", not {fault['input']!r}"
                self.problems.setdefault(key, f"{key}: {reason}{got}.")
            elif self.is_leftover(key):
                del holder[fault["loc"][-1]]
                continue
            else:
                typed = next(iter(flatten({key: fault["input"]})), key)
                self.problems[key] = unknown_key(key if key in _EQUIVALENTS else typed, self.known)
            serious = True
        return None if serious else schema.model_validate(values)

    @staticmethod
    def _locate(values: dict[str, Any], fault: Any) -> tuple[str, Any]:
        """The dotted key and the dict that holds it; pydantic's paths also name union members."""
        node, holder, names = values, values, []
        for name in fault["loc"]:
            if isinstance(node, dict) and name in node:
                holder, node = node, node[name]
                names.append(str(name))
        if fault["type"] == "missing":
            names.append(str(fault["loc"][-1]))
        return ".".join(names), holder


def check(
    values: dict[str, Any], is_leftover: Callable[[str], bool] = lambda key: False, found: Iterable[str] = ()
) -> Config:
    """Unknown keys for which `is_leftover` holds are dropped; `found` are the caller's own problems."""
    validation = _Validation(values, is_leftover)
    problems = list(found)
    model = None
    if isinstance(values.get("model"), dict):
        schema, target = values["model"].pop("_schema_", None), values["model"].pop("_target_", None)
        if schema:
            model = validation.parse(pkgutil.resolve_name(schema), values["model"], "model.")
        if not target:
            problems.append("model._target_: missing; it names the model's class.")
        values["model"] = {"_target_": target, **(model.model_dump(mode="json") if model else values["model"])}
    config = validation.parse(Config, values)
    if config:
        problems += _stage_rules(config, model)
        for name in config.stages:
            validation.parse(Config, with_stage(config.plain(), name), f"stages.{name}.")
        problems += _rules(config, model)
    refuse([*validation.problems.values(), *problems])
    assert config
    return config


def _rules(config: Config, model: ModelConfig | None) -> Iterator[str]:
    data, trainer = config.data, config.trainer
    yield from _data_rules(data, inherited=bool(config.init_from))
    if model and data.kind not in model.data_kinds():
        kinds = " or ".join(model.data_kinds())
        yield f"data.kind: this model needs {kinds} data, not {data.kind}. Choose another data= (see `lm-zoo list`)."
    elif model:
        yield from model.problems(data)
    if (data.tokenizer == "backbone") != ("backbone" in config.model):
        yield "data.tokenizer: a model with model.backbone takes data.tokenizer=backbone, and no other model does."
    if trainer.cuda_graphs is True and model and model.recomputes():
        yield "trainer.cuda_graphs: a graph cannot replay dropout for recomputed layers. Turn one of the two off."
    if trainer.max_steps is None and trainer.max_epochs is None:
        yield "trainer.max_steps: the run has no budget. Set it or trainer.max_epochs."
    if trainer.accumulate_grad_batches > data.batch_size:
        yield (
            f"trainer.accumulate_grad_batches: it slices the {data.batch_size} rows of data.batch_size, "
            f"so it can be at most {data.batch_size}."
        )
    metrics = [f"val/{name}" for name in (CLASSIFIER_METRICS if data.kind == "labelled" else LANGUAGE_METRICS)]
    if config.monitor.metric not in metrics:
        yield f"monitor.metric: there is no {config.monitor.metric}. {nearest(config.monitor.metric, metrics)}"
    for group in ("logger", "callbacks"):
        for name, entry in getattr(config, group).items():
            if "_target_" not in entry:
                yield f"{group}.{name}._target_: missing; it names the class to build."


def _stage_rules(config: Config, model: ModelConfig | None) -> Iterator[str]:
    for name, sections in config.stages.items():
        if model and name not in model.stages:
            yield f"stages.{name}: this model has no such stage. {nearest(name, model.stages)}"
        is_last = name == (model.stages if model else list(config.stages))[-1]
        if sections.get("monitor", {}).get("metric") not in ((None,) if is_last else ("val/loss", "val/accuracy")):
            fix = "for the last stage, set monitor.metric" if is_last else "must be val/loss or val/accuracy"
            yield f"stages.{name}.monitor.metric: {fix}."
        for key in flatten(sections):
            if not is_under(key, _STAGE_KEYS):
                yield f"stages.{name}.{key}: a stage can only set {', '.join(_STAGE_KEYS)}."


def _data_rules(data: DataConfig, inherited: bool) -> Iterator[str]:
    if not data.val_path and not data.val_fraction:
        yield "data.val_fraction: must be above 0 unless data.val_path is set."
    if data.val_fraction + data.test_fraction >= 1:
        yield "data.val_fraction: together with data.test_fraction it leaves nothing to train on."
    if data.group_column is not None and data.split != "grouped":
        yield f"data.group_column: has no effect with data.split={data.split}. Set data.split=grouped."
    if data.tokenizer not in TOKENIZERS and "/" not in data.tokenizer and not inherited:
        yield f"data.tokenizer: {data.tokenizer} is no tokenizer and no file. {nearest(data.tokenizer, TOKENIZERS)}"
    if data.lowercase and (data.tokenizer == "backbone" or data.kind == "protein"):
        yield "data.lowercase: does not apply to proteins or to a backbone's tokenizer. Set it to false."
    if data.max_length < 4:
        yield "data.max_length: must be at least 4."
    for part in ("", "val_", "test_"):
        if getattr(data, f"{part}labels_path") and not getattr(data, f"{part}path"):
            yield f"data.{part}labels_path: needs data.{part}path, the texts that it labels."
    if data.kind == "labelled" and data.overlong == "drop":
        yield "data.overlong: applies to language models only; a labelled text is cut at data.max_length."
    if data.kind != "labelled":
        for key in ("labels_path", "label_column", "label_map", "unlabelled_path"):
            if getattr(data, key) is not None:
                yield f"data.{key}: applies to labelled data only. Leave it out."
