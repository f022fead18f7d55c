"""Find twins: documents so alike that one in training would give the other away."""

import hashlib
import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lm_zoo.data.text_store import TextStore

STRETCH = 20
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_ASCII_NOT_ALPHANUMERIC = bytes(byte for byte in range(128) if not chr(byte).isalnum())

# Pairs of (key, row): rows that share a key are twins.
Keys = tuple[np.ndarray, np.ndarray]


def _letters_and_digits(text: str) -> bytes:
    if text.isascii():  # the same result, many times faster
        return text.encode().lower().translate(None, _ASCII_NOT_ALPHANUMERIC)
    return _NOT_ALPHANUMERIC.sub("", text.casefold()).encode()


def text_keys(texts: TextStore) -> Keys:
    rows = np.arange(len(texts), dtype=np.int32)
    digests = (
        b"".join(hashlib.blake2b(_letters_and_digits(text) or text.encode(), digest_size=8).digest() for text in chunk)
        for _, chunk in texts.chunks(rows)
    )
    return np.frombuffer(b"".join(digests), np.uint64), rows


def stretch_keys(texts: TextStore) -> Keys:
    """A 64-bit hash of every stretch of 20 residues."""
    powers = np.cumprod(np.full(STRETCH, 0x9E3779B97F4A7C15, np.uint64))
    keys, owners = [], []
    for rows, chunk in texts.chunks(np.arange(len(texts))):
        residues = np.frombuffer("".join(chunk).encode() + bytes(STRETCH - 1), np.uint8).astype(np.uint64)
        owner = np.repeat(rows.astype(np.int32), [len(text) for text in chunk])
        within = np.append(owner, [-1] * (STRETCH - 1))[STRETCH - 1 :] == owner
        keys.append((sliding_window_view(residues, STRETCH) @ powers)[within])
        owners.append(owner[within])
    return np.concatenate(keys), np.concatenate(owners)


def twin_groups(count: int, links: list[Keys]) -> np.ndarray:
    """A group number for each row, equal for rows that any chain of shared keys joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    left, right = [], []
    for keys, rows in links:
        order = np.argsort(keys)
        ordered = keys[order]
        same = np.flatnonzero(ordered[1:] == ordered[:-1])
        left.append(rows[order[same]])
        right.append(rows[order[same + 1]])
    edges = np.concatenate(left), np.concatenate(right)
    return connected_components(coo_array((np.ones(len(edges[0]), bool), edges), (count, count)), directed=False)[1]


def has_twin_among(marked: np.ndarray, links: list[Keys]) -> np.ndarray:
    """For each row, whether it shares a key with a marked row."""
    found = np.zeros(len(marked), bool)
    for keys, rows in links:
        if len(wanted := np.sort(keys[marked[rows]])):  # np.isin would sort all the keys
            found[rows[wanted.take(np.searchsorted(wanted, keys), mode="clip") == keys]] = True
    return found
