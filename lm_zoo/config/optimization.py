"""The optimizer and scheduler groups."""

from typing import Literal

from lm_zoo.config.fields import Count, Fraction, NonNegative, Positive, Section, Share


class AdamConfig(Section):
    name: Literal["adam", "adamw"]
    lr: Positive
    weight_decay: NonNegative
    betas: tuple[Fraction, Fraction]
    eps: Positive


class SGDConfig(Section):
    name: Literal["sgd"]
    lr: Positive
    weight_decay: NonNegative
    momentum: Fraction


class MuonConfig(Section):
    name: Literal["muon"]
    lr: Positive
    weight_decay: NonNegative
    momentum: Fraction
    betas: tuple[Fraction, Fraction]
    eps: Positive


class WarmedUp(Section):
    warmup: NonNegative  # below 1 a share of the run, otherwise steps


class ConstantConfig(WarmedUp):
    name: Literal["constant"]


class AnnealedConfig(WarmedUp):
    name: Literal["cosine", "linear"]
    floor: Fraction


class FlatDecayConfig(WarmedUp):
    name: Literal["flat_decay"]
    decay_share: Share
    floor: Fraction


class InverseSqrtConfig(WarmedUp):
    name: Literal["inverse_sqrt"]
    flat_start: bool


class StepDecayConfig(WarmedUp):
    name: Literal["step"]
    every: Count
    factor: Share
    floor: Fraction


class CyclicConfig(Section):
    name: Literal["cyclic"]
    period: Positive  # up to 1 a share of the run, otherwise steps
    floor: Fraction


class OneCycleConfig(Section):
    name: Literal["one_cycle"]
    rise_share: Fraction


class PlateauConfig(WarmedUp):
    name: Literal["plateau"]
    factor: Share
    patience: Count


OptimizerConfig = AdamConfig | SGDConfig | MuonConfig
SchedulerConfig = (
    ConstantConfig
    | AnnealedConfig
    | FlatDecayConfig
    | InverseSqrtConfig
    | StepDecayConfig
    | CyclicConfig
    | OneCycleConfig
    | PlateauConfig
)
