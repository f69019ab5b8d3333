"""Examples from Dask collections, checked partition by partition."""

from functools import partial
from typing import Any

from dask.task_spec import TaskRef

from natfit.data.alignment import align
from natfit.data.partitioned import Partitioned
from natfit.data.schedulers import Scheduler
from natfit.data.shards import Shards
from natfit.tables.formula import ModelFormula
from natfit.training.preparing.examples import Examples

RAW_SHARE = 0.25  # Of the room. Rows as they came are visited less often than what they become.


def dask_examples(
    X: Any, y: Any, weights: Any, numeric: bool, formula: ModelFormula | None = None
) -> Shards[Examples]:
    rows = align(X, y=y, sample_weight=weights)
    pieces: Shards[tuple[Any, ...]] = Partitioned(
        Scheduler.current(X), rows.graph, lambda i: TaskRef(rows.keys[i]), range(len(rows.keys))
    )
    return pieces.map(partial(_examples, numeric, formula)).keep(RAW_SHARE)


def _examples(
    numeric: bool, formula: ModelFormula | None, pieces: tuple[Any, Any, Any]
) -> Examples:
    return Examples.of(*pieces, numeric, formula)
