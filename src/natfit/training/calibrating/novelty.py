"""How far a regression errs on rows unlike those that it saw."""

from dataclasses import replace
from functools import partial

import numpy as np

from natfit.predictor import Predictor
from natfit.predictor.novelty import NewLevels, Novelty, TrainingRanges
from natfit.tables.encoding import FrameEncoding
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset, sample

# Rows to predict, for all the text columns together, and at least for each. A variance needs few.
_TRIALS, _FEWEST_ROWS = 4000, 100


def with_novelty(predictor: Predictor, dataset: Dataset, bends: bool) -> Predictor:
    """A model that `bends` could do so beyond the training ranges, unseen by its posterior."""
    if predictor.calibrator.noise is None:
        return predictor
    ranges = TrainingRanges(*dataset.statistics.numbers.box) if bends else None
    return predictor.calibrated(novelty=Novelty(ranges, _new_levels(predictor, dataset)))


def _new_levels(predictor: Predictor, dataset: Dataset) -> NewLevels | None:
    """A new level will differ from no level by about as much as the known ones do."""
    encoding = dataset.encoding
    columns = np.unique(encoding.sparse_columns(), return_inverse=True)[1]
    if not len(columns) or not isinstance(encoding, FrameEncoding):
        return None
    count = max(_TRIALS // (columns.max() + 2), _FEWEST_ROWS)
    rows = sample(dataset.used, count, np.random.default_rng(0))
    changes = dataset.predict(rows, partial(_changes, predictor, columns))
    return NewLevels(columns, np.average(changes**2, 0, dataset.truth(rows)[1]))


def _changes(predictor: Predictor, columns: np.ndarray, table: Table) -> np.ndarray:
    """For each row and text column, how the outputs move when the column's level is hidden."""
    levels = table.sparse
    assert levels is not None
    masks = (columns[levels.columns] != column for column in range(columns.max() + 1))
    hidden = [Table(table.numbers, replace(levels, values=levels.values * mask)) for mask in masks]
    outputs = predictor.outputs(Table.stack([table, *hidden]))
    outputs = outputs.reshape(len(hidden) + 1, len(table), -1)
    return np.swapaxes(outputs[1:] - outputs[0], 0, 1)
