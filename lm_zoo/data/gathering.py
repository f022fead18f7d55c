"""Stream the user's files into a text store, noting where each document came from."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lm_zoo.config.data import READING_KEYS, DataConfig
from lm_zoo.data.placeholders import with_placeholders
from lm_zoo.data.readers import ReadOptions, read
from lm_zoo.data.splits import TEST, TRAIN, UNLABELLED, VAL
from lm_zoo.errors import UserError

_SOURCES = (
    (TRAIN, "path", "labels_path"),
    (VAL, "val_path", "val_labels_path"),
    (TEST, "test_path", "test_labels_path"),
    (UNLABELLED, "unlabelled_path", ""),
)


def read_options(data: DataConfig) -> dict[str, Any]:
    return {key: getattr(data, key) for key in ("kind", "group_column", *READING_KEYS)}


@dataclass
class Gathered:
    """One entry per document, in the order of the store."""

    sizes: np.ndarray
    parts: np.ndarray
    places: np.ndarray
    file_numbers: np.ndarray
    files: list[Path]
    labels: list[str]
    groups: list[str]


def gather(data: DataConfig, paths: dict[str, str], store: BinaryIO, note: Callable[[str], None]) -> Gathered:
    sizes, parts, places, file_numbers = array("q"), array("b"), array("i"), array("i")
    files: dict[Path, int] = {}
    labels: list[str] = []
    groups: list[str] = []
    for part, key, labels_key in _SOURCES:
        if key not in paths:
            continue
        options: dict[str, Any] = read_options(data) | ({"limit": None} if part != TRAIN else {})
        if part == UNLABELLED:
            options = {"encoding": data.encoding}
        before, blank = len(sizes), 0
        for rows in read(paths[key], ReadOptions(**options), paths.get(labels_key), note):
            texts = [with_placeholders(text) for text in rows.texts] if data.placeholders else rows.texts
            kept = [i for i, text in enumerate(texts) if text and (rows.labels is None or rows.labels[i])]
            blank += len(texts) - len(kept)
            encoded = [texts[i].encode() for i in kept]
            store.writelines(encoded)
            if rows.continues and len(sizes) > before:
                sizes[-1] += sum(map(len, encoded))
            else:
                sizes.extend(map(len, encoded))
                parts.extend([part] * len(kept))
                places.extend(rows.places[i] for i in kept)
                file_numbers.extend([files.setdefault(rows.file, len(files))] * len(kept))
                labels += [rows.labels[i] for i in kept] if rows.labels else []
                groups += [rows.groups[i] for i in kept] if rows.groups else []
        if len(sizes) == before:
            raise UserError(
                f"data.{key}: {paths[key]} has no row with a text{' and a label' * (data.kind == 'labelled')}."
            )
        if blank:
            note(f"{Path(paths[key]).name}: skipped {blank:,} blank rows (no text{' or no label' * bool(labels)}).")
    return Gathered(
        np.asarray(sizes), np.asarray(parts), np.asarray(places), np.asarray(file_numbers), list(files), labels, groups
    )
