"""Telling copies of a record from rows that are equal by chance."""

import numpy as np

from natfit.data.rows import Block
from natfit.kernels import engine_features
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset

# Round figures that separate surveys and contingency tables from duplicated measurements. The two
# differ by orders of magnitude, so the exact values matter little.
_FEW_PATTERNS = 25  # Distinct rows of X. A table with no more is probably one of answers.
_DISAGREEING = 0.1  # The share of repeated patterns that may differ in target, and still be copies.
_DISTINCT = 0.9  # The share of the patterns that a column of measurements tells apart.
_TIES_MARGIN = 10  # How many times more ties than chance gives it takes to call them copies.
_SEEDS = np.array([[2], [3]], np.uint64)  # Of the hashes of the inputs and of the target.


def originals(dataset: Dataset) -> np.ndarray:
    """For each used row, the first copy of its record among them: itself, if it is no copy."""
    prints, used = dataset.column(_fingerprints), dataset.used
    inputs, targets = (prints if len(used) == len(prints) else prints[used]).T
    records = inputs + targets
    ordered = np.sort(records)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(used))
    _, firsts, which, counts = np.unique_all(records)
    return np.arange(len(used)) if _by_chance(dataset, inputs, targets, counts) else firsts[which]


def _by_chance(
    dataset: Dataset, inputs: np.ndarray, targets: np.ndarray, counts: np.ndarray
) -> bool:
    """Whether the equal records, `counts` of each, are what columns with few values would give."""
    patterns = np.unique_counts(inputs).counts
    target_chance = _chance_of_a_tie(targets)
    # Copies agree on the target. People who merely give the same answers often do not.
    disagreeing = len(counts) - len(patterns) > _DISAGREEING * np.count_nonzero(patterns > 1)
    # Columns that each tell nearly all the rows apart are measurements, not answers.
    columns = dataset.ordered_sample.T
    measured = sum(len(np.unique(column)) > max(_DISTINCT * len(patterns), 5) for column in columns)
    if disagreeing or (len(patterns) <= _FEW_PATTERNS and measured < 2):
        return target_chance > 1 / (2 * _FEW_PATTERNS)
    chance = target_chance * np.prod([_chance_of_a_tie(column) for column in columns])
    shares = np.minimum(dataset.statistics.filled / dataset.weight, 1)
    chance *= np.prod(shares**2 + (1 - shares) ** 2)
    return _TIES_MARGIN * chance * len(inputs) ** 2 > counts @ (counts - 1)


def _chance_of_a_tie(values: np.ndarray) -> float:
    counts = np.unique_counts(values).counts
    return float(counts @ counts) / len(values) ** 2


def _fingerprints(part: Block[Table]) -> np.ndarray:
    """A hash of each row's inputs, beside one of its target."""
    table = part.inputs
    prints = _SEEDS.repeat(len(table), axis=1)
    inputs, targets = prints
    engine_features.hash_rows(table.numbers, inputs)
    if (sparse := table.sparse) is not None:
        engine_features.hash_sparse_rows(sparse.starts, sparse.columns, sparse.values, inputs)
    columns = part.targets[:, None] if part.targets.ndim == 1 else part.targets
    engine_features.hash_rows(np.ascontiguousarray(columns, np.float64), targets)
    return prints.T
