"""Decide which documents are held out. Nothing here depends on the run's `seed`."""

import numpy as np

PARTS = ("train", "val", "test", "unlabelled", "dropped")
TRAIN, VAL, TEST, UNLABELLED, DROPPED = range(len(PARTS))


def by_group(groups: np.ndarray, strata: np.ndarray, fractions: dict[int, float], seed: int) -> np.ndarray:
    """Hold out whole groups at random, the same share of each stratum.

    A group too large for what is left of its share stays in training, and so does a stratum's last row.
    """
    sizes = np.bincount(groups).astype(np.int32)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes).astype(np.int32))
    part_of_group = np.full(len(sizes), TRAIN, np.int8)
    stratum_of_group = np.zeros(len(sizes), strata.dtype)
    stratum_of_group[groups] = strata
    for stratum in np.unique(strata):
        members = order[stratum_of_group[order] == stratum]
        total = int(sizes[members].sum())
        for part, fraction in fractions.items():
            free = members[part_of_group[members] == TRAIN]
            share = min(max(1, round(fraction * total)), int(sizes[free].sum()) - 1)
            fitting = free[sizes[free] <= share]
            while len(fitting):
                taken = fitting[np.cumsum(sizes[fitting]) <= share]
                part_of_group[taken] = part
                share -= int(sizes[taken].sum())
                fitting = fitting[len(taken) :]
                fitting = fitting[sizes[fitting] <= share]
    parts = part_of_group[groups]
    # Where groups mix classes, a class can lose all its training rows; its groups go back.
    lost = ~np.isin(strata, strata[parts == TRAIN])
    parts[np.isin(groups, groups[lost])] = TRAIN
    return parts


def evenly_spaced(sizes: np.ndarray, groups: np.ndarray, fractions: dict[int, float], seed: int) -> np.ndarray:
    """Hold out blocks at even distances through the text. Blocks with a twin stay in training."""
    parts = np.full(len(sizes), TRAIN, np.int8)
    alone = np.bincount(groups)[groups] == 1
    phase = np.random.default_rng(seed).uniform(0.25, 0.75)
    for part, fraction in fractions.items():
        free = np.flatnonzero((parts == TRAIN) & alone)
        count = min(max(1, round(fraction * len(sizes))), len(free) - 1)
        parts[free[((np.arange(max(0, count)) + phase) * len(free) / max(1, count)).astype(int)]] = part
    return parts


def tail_starts(total: int, fractions: dict[int, float]) -> dict[int, int]:
    """Where each held-out part begins when they are the last of `total` bytes or rows."""
    left = 1 - sum(fractions.values())
    starts = {}
    for part, fraction in fractions.items():
        starts[part] = int(round(left, 9) * total)
        left += fraction
    return starts
