"""Rows that stand for several observations, made ready to be split.

Holding out a whole cell of a contingency table would leave only the opposite outcome to learn from.
"""

from dataclasses import replace

import numpy as np

from natfit.data.rows import Block
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset
from natfit.training.splitting.folds import FOLDS, Splitter

# A row is cut in one share for each fold, or in more while the table stays this small. More shares
# split more as repeated rows would, and take longer to fit.
_ENOUGH_ROWS = 5000


def share_counts(counts: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Repeated positions, and a share of the count for each, in a table of `rows` rows."""
    shares = np.clip(counts, 1, max(FOLDS, _ENOUGH_ROWS // rows)).astype(int)
    positions = np.repeat(np.arange(len(shares)), shares)
    return positions, (counts / shares)[positions]


def with_counts_shared(splitter: Splitter) -> Splitter:
    """The same observations, in rows that a split can part as it would repeated ones."""
    dataset = splitter.dataset
    # A group or a time keeps a row's observations together, and a list of splits names whole rows.
    whole = splitter.groups is not None or splitter.times is not None
    if whole or isinstance(splitter.cv, list | tuple) or dataset.parts.first(_unweighted):
        return splitter
    rows = int(dataset.sizes.sum())

    def shared(part: Block[Table]) -> Block[Table]:
        assert part.weights is not None
        positions, weights = share_counts(part.weights, rows)
        return Block(part.inputs.take(positions), part.targets[positions], weights)

    return replace(splitter, dataset=replace(dataset, parts=dataset.parts.map(shared)))


def origins(dataset: Dataset) -> np.ndarray:
    """For each row that sharing makes of `dataset`, the row that it came from."""
    counts = dataset.column(lambda part: part.weights)
    return share_counts(counts, len(counts))[0]


def _unweighted(part: Block[Table]) -> bool:
    return part.weights is None
