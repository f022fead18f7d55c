"""The documents of a run, read once, split into parts, and cached."""

import gzip
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lm_zoo.config.data import SPLIT_KEYS, DataConfig
from lm_zoo.data import splits, twins
from lm_zoo.data.cache import cached
from lm_zoo.data.datasets import hash_files
from lm_zoo.data.gathering import Gathered, gather, read_options
from lm_zoo.data.labels import class_numbers, learn_classes, stray_label
from lm_zoo.data.splits import DROPPED, PARTS, TEST, TRAIN, UNLABELLED, VAL
from lm_zoo.data.text_store import TextStore
from lm_zoo.errors import UserError

_LONG_TEXT = 2000  # bytes; a shorter text is never cut into blocks
_BLOCKS_HELD_OUT = 10
_LARGEST_BLOCK = 200_000  # bytes; longer texts are stored and tokenized in blocks


class Corpus:
    """Long texts are stored as several blocks; `documents` says which blocks belong together."""

    def __init__(self, folder: Path) -> None:
        self.key = folder.name
        self.split_csv = folder / "split.csv.gz"
        facts = json.loads((folder / "corpus.json").read_bytes())
        self.classes: list[str] = facts["classes"]
        self.notes: list[str] = facts["notes"]
        # Of the files, of the validation texts, and of those with their labels.
        self.hashes: dict[str, str] = facts["hashes"]
        bounds, self.parts, self.documents, self.labels = (
            np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("bounds", "parts", "documents", "labels")
        )
        self.texts = TextStore(folder / "texts.bin", bounds)

    def rows(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.parts == PARTS.index(part))


def load_corpus(data: DataConfig, paths: dict[str, str]) -> Corpus:
    files_hash = hash_files(paths)
    settings = read_options(data) | {key: getattr(data, key) for key in (*SPLIT_KEYS, "placeholders")}
    names = {key: Path(path).name for key, path in paths.items()}  # endings choose formats; notes show names
    return Corpus(cached("corpus", [files_hash, names, settings], lambda to: _build(data, paths, files_hash, to)))


def _build(data: DataConfig, paths: dict[str, str], files_hash: str, folder: Path) -> None:
    notes: list[str] = []

    def note(fact: str) -> None:
        """Without folders: the same content may be opened from elsewhere, or by someone else."""
        for path in paths.values():
            fact = fact.replace(path, Path(path).name)
        notes.append(fact)

    with (folder / "texts.bin").open("wb") as store:
        found = gather(data, paths, store, note)
    whole = TextStore(folder / "texts.bin", np.append(0, np.cumsum(found.sizes)))
    classes, labels = _number_labels(found, paths["path"]) if data.kind == "labelled" else ([], None)
    texts, documents, parts = _split(data, found, whole, labels, note)
    if not (parts == TRAIN).any() or not (parts == VAL).any():
        raise UserError(
            f"{paths['path']}: too little data to split into training and validation ({len(whole):,} documents, "
            f"{whole.bounds[-1]:,} bytes, with twins kept on one side). Add data, give data.val_path, set "
            "data.document=line if each line is a document, or data.split=random for a family of near-copies."
        )
    labels = np.full(len(texts), -1, np.int32) if labels is None else labels[documents]
    held_out = hashlib.sha256()
    for _, chunk in texts.chunks(np.flatnonzero(parts == VAL)):
        held_out.update("\0".join([*chunk, ""]).encode())
    split_hash = held_out.hexdigest()[:24]
    held_out.update(labels[parts == VAL].tobytes())
    for name, array in (("bounds", texts.bounds), ("parts", parts), ("documents", documents), ("labels", labels)):
        np.save(folder / f"{name}.npy", array)
    hashes = {"hash": files_hash, "split": split_hash, "held_out": held_out.hexdigest()[:24]}
    (folder / "corpus.json").write_text(json.dumps({"classes": classes, "notes": notes, "hashes": hashes}))
    _record_split(folder / "split.csv.gz", found, texts.bounds[:-1] - whole.bounds[documents], documents, parts)


def _number_labels(found: Gathered, source: str) -> tuple[list[str], np.ndarray]:
    training = found.labels[: np.count_nonzero(found.parts == TRAIN)]
    classes = learn_classes(training, source)
    if stray := stray_label(training):
        row = training.index(stray)
        raise UserError(
            f"{found.files[found.file_numbers[row]]}, row {found.places[row]}: the label {stray[:40]!r} occurs once "
            "and does not fit the other labels, which are numbers. Is it a total or a slip? Correct it or empty it."
        )
    numbers = np.full(len(found.parts), -1, np.int32)
    for file_number, file in enumerate(found.files):
        rows = np.flatnonzero(found.file_numbers[: len(found.labels)] == file_number)
        numbers[rows] = class_numbers([found.labels[row] for row in rows], classes, file, found.places[rows].tolist())
    return classes, numbers


def _split(
    data: DataConfig, found: Gathered, whole: TextStore, labels: np.ndarray | None, note: Callable[[str], None]
) -> tuple[TextStore, np.ndarray, np.ndarray]:
    """The blocks, the document of each, and the part of each."""
    wanted = {VAL: data.val_fraction, TEST: data.test_fraction}
    fractions = {part: share for part, share in wanted.items() if share and not (found.parts == part).any()}
    own = found.sizes[: np.count_nonzero(found.parts == TRAIN)]  # data.path comes first
    total, smallest_part = int(own.sum()), int(own.sum() * min(fractions.values(), default=1))
    cuttable = data.kind == "text" and data.group_column is None
    in_blocks = bool(cuttable and fractions and own.max() > max(_LONG_TEXT, smallest_part // 2))

    size = _LARGEST_BLOCK
    if in_blocks and data.split != "tail":
        size = min(size, max(_LONG_TEXT // 4, smallest_part // _BLOCKS_HELD_OUT))
    cuts = whole.block_starts(np.flatnonzero(found.sizes > size), size) if data.kind == "text" else []
    if in_blocks and data.split == "tail":
        tails = {part: whole.character_at(at) for part, at in splits.tail_starts(total, fractions).items()}
        cuts += tails.values()
    texts, documents = whole.with_cuts(cuts)
    parts = found.parts[documents]
    free = np.flatnonzero(parts == TRAIN).astype(np.int32)

    links = [twins.text_keys(texts)]
    if data.split == "grouped" and data.kind == "protein":
        links.append(twins.stretch_keys(texts))
    if data.split == "grouped" and found.groups:
        names, numbers = np.unique(found.groups, return_inverse=True)
        named = np.flatnonzero(documents < len(numbers))
        named = named[names[numbers[documents[named]]] != ""]
        links.append((numbers[documents[named]], named))

    if fractions and data.split == "tail":
        positions = texts.bounds[free] if in_blocks else free
        for part, start in (tails if in_blocks else splits.tail_starts(len(free), fractions)).items():
            parts[free[positions >= start]] = part
    elif fractions:
        together = links if in_blocks or not cuts else [*links, (documents, np.arange(len(texts)))]
        groups = twins.twin_groups(len(texts), together)[free]
        if in_blocks and data.split == "grouped":
            parts[free] = splits.evenly_spaced(texts.sizes[free], groups, fractions, data.split_seed)
            note("Long texts: evenly spaced blocks are held out.")
        else:
            strata = np.zeros(len(free), np.int8) if labels is None else labels[free]
            parts[free] = splits.by_group(groups, strata, fractions, data.split_seed)

    leaking = np.isin(parts, (TRAIN, UNLABELLED)) & twins.has_twin_among(np.isin(parts, (VAL, TEST)), links)
    if leaking.any():
        parts[leaking] = DROPPED
        note(f"Dropped {leaking.sum():,} documents from training: each has a twin in the held-out data.")
    return texts, documents, parts


def _record_split(path: Path, found: Gathered, offsets: np.ndarray, documents: np.ndarray, parts: np.ndarray) -> None:
    """Every row that is not trained on, and every block of a text that was cut."""
    import pandas as pd

    from lm_zoo.data.writers import write_table

    listed = np.flatnonzero((parts != TRAIN) | (np.bincount(documents)[documents] > 1))
    names = np.array([file.name for file in found.files], object)
    chunks = (
        pd.DataFrame(
            {
                "file": names[found.file_numbers[documents[rows]]],
                "row": found.places[documents[rows]],
                "first_byte": offsets[rows],
                "part": np.array(PARTS, object)[parts[rows]],
            }
        )
        for rows in np.array_split(listed, 1 + len(listed) // 200_000)
    )
    plain = path.with_suffix("")
    write_table(chunks, plain)
    path.write_bytes(gzip.compress(plain.read_bytes(), compresslevel=1, mtime=0))
    plain.unlink()
