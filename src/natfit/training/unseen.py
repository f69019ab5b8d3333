"""How far a regression errs on a row whose level it never saw."""

from dataclasses import replace
from functools import partial

import numpy as np

from natfit.predictor import Predictor
from natfit.predictor.targets import Unseen
from natfit.tables.encoding import FrameEncoding
from natfit.tables.table import Table
from natfit.training.dataset import Dataset, sample

_TRIALS = 4000  # Rows predicted, for all the text columns together.
_FEWEST_ROWS = 100


def with_unseen_levels(predictor: Predictor, dataset: Dataset) -> Predictor:
    """A new level will differ from no level by about as much as the known ones do."""
    encoding = dataset.encoding
    if predictor.noise is None or not isinstance(encoding, FrameEncoding):
        return predictor
    columns = np.unique(encoding.sparse_columns(), return_inverse=True)[1]
    if not len(columns):
        return predictor
    count = max(_TRIALS // (columns.max() + 2), _FEWEST_ROWS)
    rows = sample(dataset.used, count, np.random.default_rng(0))
    changes = dataset.predict(rows, partial(_changes, predictor, columns))
    variances = np.average(changes**2, 0, dataset.truth(rows)[1])
    return replace(predictor, unseen=Unseen(columns, variances))


def _changes(predictor: Predictor, columns: np.ndarray, table: Table) -> np.ndarray:
    """For each row and text column, how the outputs move when the column's level is hidden."""
    levels = table.sparse
    assert levels is not None
    masks = (columns[levels.columns] != column for column in range(columns.max() + 1))
    hidden = [Table(table.numbers, replace(levels, values=levels.values * mask)) for mask in masks]
    outputs = predictor.outputs(Table.stack([table, *hidden]))
    outputs = outputs.reshape(len(hidden) + 1, len(table), -1)
    return np.swapaxes(outputs[1:] - outputs[0], 0, 1)
