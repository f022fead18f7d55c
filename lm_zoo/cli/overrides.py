"""Turn what the user typed into overrides that Hydra reads as they were meant."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from lm_zoo.config.checking import nearest, unknown_key
from lm_zoo.config.data import PATH_KEYS
from lm_zoo.config.paths import user_path

GROUPS = ("experiment", "model", "data", "optimizer", "scheduler", "hardware", "logger", "callbacks", "debug")
# Their values are the user's own words, where Hydra's grammar would trip over commas, accents or brackets.
_PATHS = (*(f"data.{key}" for key in PATH_KEYS), "data.tokenizer", "model.backbone", "init_from")
_WORDS = (
    "run_dir",
    "data.sheet",
    "data.text_column",
    "data.label_column",
    "data.group_column",
    "data.label_map",
    "model.token_weights",
    "trainer.max_time",
)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    # The backslash keeps OmegaConf from interpolating.
    return QuotedString(re.sub(r"(\\*)\$\{", r"\1\1\\${", text), Quote.single).with_quotes()


def _protect(key: str, value: str, sweeping: bool) -> str:
    if key not in (*_PATHS, *_WORDS) or value == "null" or re.fullmatch(r"""('.*'|".*")""", value):
        return value
    is_one = key == "run_dir" or value[:1] in "[{" or (key in _PATHS and user_path(value).exists())
    return ",".join(map(quoted, value.split(","))) if sweeping and not is_one else quoted(value)


def translate(typed: list[str], options: dict[str, list[str]], sweeping: bool) -> tuple[list[str], list[str]]:
    """The overrides for Hydra, and the problems of those left out. `options` lists each group's choices."""
    overrides, problems = [], []
    parser = OverridesParser.create()
    for argument in typed:
        key, (_, equals, value) = key_of(argument), argument.partition("=")
        if not equals:
            hint = f"experiment={argument}" if argument in options["experiment"] else "key=value"
            problems.append(f"{argument}: write a setting as {hint}.")
            continue
        if key == "trainer":
            problems.append(unknown_key(key, ()))
            continue
        if key in ("logger", "callbacks") and value == "null":
            value = "[]"
        # Forced, so that Hydra does not stop at the first unknown key; our own check reports them all.
        override = f"{key}={value}" if key in GROUPS else f"++{key}={_protect(key, value, sweeping)}"
        override = argument if key.startswith("hydra") else override
        try:
            parsed = parser.parse_override(override)
        except HydraException:
            problems.append(f"{key}: cannot read the value {value}. Put it in quotes, as in \"{key}='...'\".")
            continue
        if parsed.is_sweep_override() and not sweeping:
            problems.append(f"{key}: {value} is several values. Add -m to sweep over them.")
        elif key in GROUPS and (unknown := _unknown_options(value, options[key])):
            problems += [f"{key}: there is no {name}. {nearest(name, options[key])}" for name in unknown]
        else:
            overrides.append(override)
    return overrides, problems


def _unknown_options(value: str, options: list[str]) -> list[str]:
    names = [] if "(" in value else value.strip("[]").split(",")
    return [name for name in names if name not in options and value != "[]"]
