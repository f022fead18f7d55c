"""The whole config of a run, as the worker sees it: resolved, checked and free of Hydra."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from lm_zoo.config.data import PATH_KEYS, DataConfig, Kind
from lm_zoo.config.fields import Count, Natural, NonNegative, Positive, Section
from lm_zoo.config.optimization import OptimizerConfig, SchedulerConfig
from lm_zoo.errors import UserError

_PRECISION_NAMES = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}
Precision = Annotated[
    Literal["auto", "32-true", "bf16-mixed", "16-mixed"],
    BeforeValidator(lambda value: _PRECISION_NAMES.get(str(value), value)),
]


def _seconds(value: Any) -> Any:
    """Lightning's DD:HH:MM:SS, any tail of it, or plain seconds."""
    if not isinstance(value, str) or ":" not in value:
        return value
    parts = value.split(":")
    if len(parts) > 4 or not all(part.isdecimal() for part in parts):
        raise ValueError("write it as DD:HH:MM:SS, HH:MM:SS, MM:SS or a number of seconds")
    return sum(int(part) * unit for part, unit in zip(reversed(parts), (1, 60, 3600, 86400), strict=False))


class TrainerConfig(Section):
    accelerator: Literal["auto", "cpu", "gpu", "mps"]
    devices: Count | Literal["auto", -1] | list[Natural]
    num_nodes: Count
    strategy: Literal["auto", "ddp"]
    precision: Precision
    accumulate_grad_batches: Count
    gradient_clip_val: NonNegative | None
    max_steps: Count | None
    max_epochs: Positive | None
    val_check_interval: Count | None
    log_every_n_steps: Count
    max_time: Annotated[Positive, BeforeValidator(_seconds)] | None
    compile: bool
    cuda_graphs: bool | Literal["auto"]
    profiler: Literal["simple", "advanced", "pytorch"] | None
    overfit: bool

    @property
    def may_be_distributed(self) -> bool:
        devices = len(self.devices) if isinstance(self.devices, list) else self.devices
        return devices != 1 or self.num_nodes > 1 or self.strategy == "ddp"


class MonitorConfig(Section):
    metric: str
    patience: Count | None

    @property
    def mode(self) -> Literal["min", "max"]:
        return "max" if "accuracy" in self.metric or "f1" in self.metric else "min"


class CheckpointConfig(Section):
    keep_every: Count | None
    every_seconds: Positive


class ModelConfig(Section):
    """What each workload's own config adds its keys to."""

    stages: ClassVar[tuple[str, ...]] = ("main",)

    dropout: Annotated[float, Field(ge=0, lt=1)]

    def problems(self, data: DataConfig) -> list[str]:
        """Rules that span several keys, each as `key: what is wrong and the fix`."""
        return []

    def data_kinds(self) -> tuple[Kind, ...]:
        return ("text", "protein")

    def recomputes(self) -> bool:
        """Whether its backward pass redraws the forward pass's dropout, which no CUDA graph can hold."""
        return False


class ClassifierConfig(ModelConfig):
    class_weights: Literal["none", "balanced"]

    def data_kinds(self) -> tuple[Kind, ...]:
        return ("labelled",)


class Config(Section):
    experiment: str
    seed: Natural
    run_dir: str | None
    init_from: str | None
    model: dict[str, Any]
    data: DataConfig
    optimizer: Annotated[OptimizerConfig, Field(discriminator="name")]
    scheduler: Annotated[SchedulerConfig, Field(discriminator="name")]
    trainer: TrainerConfig
    monitor: MonitorConfig
    checkpoint: CheckpointConfig
    stages: dict[str, dict[str, dict[str, Any]]]
    logger: dict[str, dict[str, Any]]
    callbacks: dict[str, dict[str, Any]]

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def with_data_paths(self, paths: dict[str, Any]) -> "Config":
        """The same run, with its data in a new place."""
        if unexpected := [key for key in paths if key not in PATH_KEYS]:
            raise UserError(f"data.{unexpected[0]}: says how to read a FILE, and none is given.")
        return self.model_copy(
            update={"data": self.data.model_copy(update={key: str(path) for key, path in paths.items()})}
        )

    def for_stage(self, name: str) -> "Config":
        """This config with one stage's own settings laid over it."""
        return Config.model_validate(with_stage(self.plain(), name))


def with_stage(config: dict[str, Any], name: str) -> dict[str, Any]:
    sections = config["stages"].get(name, {})
    return config | {section: config.get(section, {}) | keys for section, keys in sections.items()}


def heads_problems(width: int, heads: int) -> list[str]:
    """Position codes work on pairs of channels, so a head's size must be even."""
    if width % (2 * heads):
        return [f"model.width: {width} must be a multiple of 2 × model.heads = {2 * heads}."]
    return []
