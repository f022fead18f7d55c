"""Simple models on the run's own split, to show what a result is worth."""

import json
from collections.abc import Callable
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from lm_zoo.data.cache import cached
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.documents import Documents
from lm_zoo.runs.tags import baseline_tag

# The n-gram counts a prefix of a larger corpus, which keeps it to seconds and to bounded memory.
NGRAM_TOKENS = 5_000_000
_HIGHEST_ORDER, _FRUITLESS_ORDERS = 10, 3
_SMOOTHINGS = list(product((0.3, 0.6, 0.8, 0.95), (0.0, 1.0, 4.0, 30.0, 300.0, 3000.0)))  # discount, strength


def _remembered(key: Any, compute: Callable[[], dict[str, float]]) -> dict[str, float]:
    def build(folder: Path) -> None:
        (folder / "baseline.json").write_text(json.dumps(compute()))

    return json.loads((cached("baseline", key, build) / "baseline.json").read_bytes())


def ngram_baseline(key: Any, parts: dict[str, Documents], vocab_size: int) -> dict[str, float]:
    return _remembered(["ngram", key], lambda: ngram_losses(parts, vocab_size))


def ngram_losses(parts: dict[str, Documents], vocab_size: int) -> dict[str, float]:
    """Interpolated Kneser-Ney with a Pitman-Yor strength; order and smoothing are chosen on validation."""
    names = [name for name in ("train", "val", "test") if name in parts]
    streams = [parts[name].tokens[: NGRAM_TOKENS if name == "train" else None] for name in names]
    tokens = np.concatenate(streams).astype(np.int64)
    part = np.repeat(np.arange(len(names), dtype=np.int8), [len(stream) for stream in streams])
    opens = np.zeros(len(tokens), bool)
    for name, stream, first in zip(names, streams, np.searchsorted(part, range(len(names))), strict=True):
        starts = parts[name].bounds[:-1]
        opens[first + starts[starts < len(stream)]] = True
    train, held = np.flatnonzero((part == 0) & ~opens), np.flatnonzero((part > 0) & ~opens)
    is_val = part[held] == 1

    def extend(contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Number the n-grams that end at each position; those numbers are the next order's contexts."""
        grams = np.unique(np.where(opens, -1, contexts * vocab_size + tokens), return_inverse=True)[1]
        return grams, np.roll(grams, 1)

    def smooth(grams: np.ndarray, contexts: np.ndarray, seen: np.ndarray, lower: np.ndarray) -> np.ndarray:
        counts = np.bincount(grams[seen], minlength=len(tokens))
        totals = np.bincount(contexts[seen], minlength=len(tokens))[contexts[held]]
        kinds = np.bincount(contexts[seen], 1 / counts[grams[seen]], minlength=len(tokens))[contexts[held]]
        count = counts[grams[held]]

        def mixed(discount: float, strength: float) -> np.ndarray:
            mass = np.maximum(count - discount, 0) + (strength + discount * kinds) * lower
            return np.divide(mass, totals + strength, out=lower.copy(), where=totals > 0)

        return mixed(*max(_SMOOTHINGS, key=lambda smoothing: np.log(mixed(*smoothing)[is_val]).sum()))

    contexts = np.zeros_like(tokens)
    grams, longer_contexts = extend(contexts)
    lower = np.full(len(held), 1 / vocab_size)
    best: dict[str, float] = {}
    for order in range(1, _HIGHEST_ORDER + 1):
        log_probabilities = np.log(smooth(grams, contexts, train, lower))
        losses = {
            baseline_tag(name, "loss"): -float(log_probabilities[part[held] == i].mean())
            for i, name in enumerate(names)
            if i
        }
        if not best or losses["baseline/loss"] < best["baseline/loss"]:
            best = losses | {"baseline/order": order}
        if order in (_HIGHEST_ORDER, best["baseline/order"] + _FRUITLESS_ORDERS):
            break
        longer_grams, next_contexts = extend(longer_contexts)
        # As a lower order, an n-gram counts once for each different token that precedes it.
        one_each = np.full(len(tokens), -1)
        one_each[longer_grams[train]] = train
        lower = smooth(grams, contexts, one_each[one_each >= 0], lower)
        grams, contexts, longer_contexts = longer_grams, longer_contexts, next_contexts
    return best


def classifier_baselines(corpus: Corpus) -> dict[str, float]:
    return _remembered(["tfidf", corpus.key], lambda: _tfidf_scores(corpus))


def _tfidf_scores(corpus: Corpus) -> dict[str, float]:
    """TF-IDF with logistic regression, its n-grams and regularisation chosen on validation; the majority class."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score

    rows = {part: found for part in ("train", "val", "test") if len(found := corpus.rows(part))}
    texts = {part: corpus.texts.read(found) for part, found in rows.items()}
    labels = {part: np.asarray(corpus.labels[found]) for part, found in rows.items()}
    held_out = [part for part in rows if part != "train"]
    majority = np.bincount(labels["train"]).argmax()
    candidates = []
    for longest in (1, 2):
        words = TfidfVectorizer(
            ngram_range=(1, longest), token_pattern=r"\w+|[^\w\s]", max_features=50_000, sublinear_tf=True
        )
        features = {
            part: words.fit_transform(texts[part]) if part == "train" else words.transform(texts[part]) for part in rows
        }
        for strength in (1, 10):
            model = LogisticRegression(C=strength, max_iter=300).fit(features["train"], labels["train"])
            scores = {}
            for part in held_out:
                predicted = model.predict(features[part])
                scores[baseline_tag(part, "accuracy")] = float((predicted == labels[part]).mean())
                scores[baseline_tag(part, "f1_macro")] = float(f1_score(labels[part], predicted, average="macro"))
                scores[baseline_tag(part, "majority")] = float((labels[part] == majority).mean())
            candidates.append(scores)
    # Each metric gets the setting that is best for it, so that neither comparison flatters the model.
    for_accuracy, for_f1 = (max(candidates, key=itemgetter(f"baseline/{name}")) for name in ("accuracy", "f1_macro"))
    return for_accuracy | {tag: value for tag, value in for_f1.items() if tag.endswith("f1_macro")}
