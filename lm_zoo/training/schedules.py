"""Learning-rate schedules, each a function of (step, total steps) that scales `optimizer.lr`."""

import math

from lm_zoo.config import optimization as configs


def _warmup_steps(config: configs.SchedulerConfig, total: int) -> int:
    if not isinstance(config, configs.WarmedUp):
        return 0
    return math.ceil(config.warmup * total if config.warmup < 1 else config.warmup)


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def rate_factor(config: configs.SchedulerConfig, step: int, total: int) -> float:
    """For steps 0 to total - 1. It is never 0, so no step is wasted."""
    warmup = _warmup_steps(config, total)
    if step < warmup:
        flat = isinstance(config, configs.InverseSqrtConfig) and config.flat_start
        return 1.0 if flat else (step + 1) / warmup
    match config:
        case configs.AnnealedConfig():
            progress = (step - warmup) / (total - warmup)
            if config.name == "cosine":
                return _cosine(1, config.floor, progress)
            return 1 - (1 - config.floor) * progress
        case configs.FlatDecayConfig():
            return config.floor + (1 - config.floor) * min(1, (total - step) / (config.decay_share * total))
        case configs.InverseSqrtConfig():
            return math.sqrt(max(1, warmup) / (step + 1))
        case configs.StepDecayConfig():
            return max(config.floor, config.factor ** (step // config.every))
        case configs.CyclicConfig():
            period = config.period * total if config.period <= 1 else config.period
            return config.floor + (1 - config.floor) * (1 - abs(2 * (step % period) / period - 1))
        case configs.OneCycleConfig():
            peak = config.rise_share * total
            if step < peak:
                return _cosine(1 / 25, 1, step / peak)
            return _cosine(1, 1 / 250_000, (step - peak) / (total - peak))
    return 1.0


def settled_at(config: configs.SchedulerConfig, total: int) -> int:
    """The step from which a stalled metric counts against the patience: a rising or flat rate has gains to come."""
    if isinstance(config, configs.FlatDecayConfig):
        return round(total * (1 - config.decay_share))
    if isinstance(config, configs.OneCycleConfig):
        return round(total * config.rise_share)
    return _warmup_steps(config, total)
