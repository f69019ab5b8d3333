"""Telling copies of a record from rows that are equal by chance."""

import numpy as np

from natfit.kernels import engine_features
from natfit.training.dataset import Dataset, Part

_FEW_PATTERNS = 25
_STEP = 1 << 14


def originals(dataset: Dataset) -> np.ndarray:
    """For each row, the position of the first copy of its record: its own, if it is no copy."""
    prints, used = dataset.column(_fingerprints), dataset.used
    first = np.arange(len(prints))
    inputs, targets = prints[used].T
    records = inputs + targets
    if len(np.unique(records)) == len(records):
        return first
    _, firsts, which, counts = np.unique(records, True, True, True)
    if not _by_chance(dataset, inputs, targets, counts):
        first[used] = used[firsts[which]]
    return first


def _by_chance(
    dataset: Dataset, inputs: np.ndarray, targets: np.ndarray, counts: np.ndarray
) -> bool:
    """Whether the equal records, `counts` of each, are what columns with few values would give."""
    patterns = np.unique_counts(inputs).counts
    target_chance = _chance_of_a_tie(targets)
    # Copies agree on the target. People who merely give the same answers often do not.
    disagreeing = len(counts) - len(patterns) > 0.1 * np.count_nonzero(patterns > 1)
    if disagreeing or len(patterns) <= _FEW_PATTERNS:
        return target_chance > 1 / (2 * _FEW_PATTERNS)
    chance = target_chance * np.prod([_chance_of_a_tie(c) for c in dataset.ordered_sample.T])
    shares = np.minimum(dataset.statistics.filled / dataset.weight, 1)
    chance *= np.prod(shares**2 + (1 - shares) ** 2)
    return 10 * chance * len(inputs) ** 2 > counts @ (counts - 1)


def _chance_of_a_tie(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ counts) / len(values) ** 2


def _fingerprints(part: Part) -> np.ndarray:
    """A hash of each row's inputs, beside one of its target."""
    inputs, sparse = _hash_rows(part.table.numbers, 1), part.table.sparse
    if sparse is not None:
        entries = _hash_rows(np.stack([sparse.columns, sparse.values], axis=1), 2)
        engine_features.fingerprints(entries, sparse.starts.astype(np.int64), inputs)
    targets = part.targets[:, None] if part.targets.ndim == 1 else part.targets
    return np.stack([inputs, _hash_rows(targets, 3)], axis=1)


def _hash_rows(matrix: np.ndarray, seed: int) -> np.ndarray:
    hashes = np.full(len(matrix), seed, np.uint64)
    step = _STEP * 64 // (matrix.shape[1] + 64)
    for start in range(0, len(matrix), step):
        # Adding zero makes −0 into 0, and `where` gives every NaN the same bits.
        values = np.add(matrix[start : start + step], 0.0, dtype=np.float64, order="C")
        bits = np.where(np.isnan(values), np.nan, values).view(np.uint64).reshape(-1)
        starts = np.arange(len(values) + 1) * matrix.shape[1]
        engine_features.fingerprints(bits, starts, hashes[start : start + step])
    return hashes
