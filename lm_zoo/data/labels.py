"""Learn the class list from the labels as the user typed them."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lm_zoo.data.readers import label_key
from lm_zoo.errors import UserError

_MOST_CLASSES = 1000


def numeric_values(classes: Sequence[str]) -> list[float] | None:
    try:
        values = [float(name) for name in classes]
    except ValueError:
        return None
    return values if all(map(math.isfinite, values)) else None


def learn_classes(labels: list[str], source: str) -> list[str]:
    """Numbers in order of size, words in order of the alphabet."""
    spellings = {label_key(label): label for label in reversed(dict.fromkeys(labels))}
    classes = sorted(spellings.values(), key=label_key)
    values = numeric_values(classes)
    examples = ", ".join(repr(name[:30]) for name in classes[:4])
    if len(classes) < 2:
        raise UserError(f"{source}: every row has the label {examples}; a classifier needs two classes or more.")
    crowded = len(classes) > _MOST_CLASSES or (len(classes) > 10 and len(classes) > len(labels) / 2)
    if crowded or (values and len(classes) > 20 and any(value % 1 for value in values)):
        looks = "a continuous quantity" if values else "free text"
        raise UserError(
            f"{source}: {len(classes):,} different labels in {len(labels):,} rows ({examples}, ...) look like {looks}, "
            "not classes. Choose another data.label_column, or group them into classes first."
        )
    return sorted(classes, key=float) if values else classes


def stray_label(labels: list[str]) -> str | None:
    """Among ratings, a lone label that is no number or lies far off the scale: a total, or a slip."""
    counts = Counter(labels)
    usual = numeric_values([label for label, count in counts.items() if count > 1])
    if not usual or len(usual) < 2:
        return None
    reach = 3 * (max(usual) - min(usual))
    for label in counts:
        value = numeric_values([label])
        if not value or not min(usual) - reach <= value[0] <= max(usual) + reach:
            return label
    return None


def class_numbers(labels: Sequence[str], classes: Sequence[str], file: object, places: Sequence[int]) -> list[int]:
    numbers = {label_key(name): number for number, name in enumerate(classes)}
    known = {label: numbers.get(label_key(label)) for label in set(labels)}
    for label, place in zip(labels, places, strict=True):
        if known[label] is None:
            raise UserError(
                f"{file}, row {place}: the label {label!r} never occurs in training, where the classes are "
                f"{', '.join(classes)}. Correct it, or merge it into one of them with data.label_map."
            )
    return [known[label] or 0 for label in labels]


def balanced_weights(labels: np.ndarray, classes: int) -> list[float]:
    """N / (C · N_c), with a weight for every class, also one that training lacks."""
    return (len(labels) / (classes * np.maximum(np.bincount(labels, minlength=classes), 1))).tolist()
