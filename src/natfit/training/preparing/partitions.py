"""Examples from Dask collections, checked partition by partition."""

from dataclasses import replace
from functools import partial
from typing import Any

from dask.task_spec import TaskRef

from natfit.data.alignment import align, concatenate
from natfit.data.partitioned import Partitioned
from natfit.data.schedulers import Scheduler
from natfit.data.shards import Shards
from natfit.tables.formula import ModelFormula
from natfit.training.preparing.examples import Examples

RAW_SHARE = 0.25  # Of the room. Rows as they came are visited less often than what they become.


def dask_examples(
    X: Any,
    y: Any,
    weights: Any,
    numeric: bool,
    formula: ModelFormula | None = None,
    **companions: Any,
) -> Shards[Examples]:
    rows = align(X, y=y, sample_weight=weights, **companions)
    pieces: Shards[tuple[Any, ...]] = Partitioned(
        Scheduler.current(X), rows.graph, lambda i: TaskRef(rows.keys[i]), range(len(rows.keys))
    )
    return pieces.map(partial(_examples, numeric, formula, list(companions))).keep(RAW_SHARE)


def gather_companion(examples: Shards[Examples], name: str) -> Any:
    """One of the `companions`, for all the rows."""
    return concatenate(examples.gather(lambda part: part.companions[name]))


def _examples(
    numeric: bool, formula: ModelFormula | None, names: list[str], pieces: tuple[Any, ...]
) -> Examples:
    X, y, weights, *others = pieces
    companions = dict(zip(names, others, strict=True))
    return replace(Examples.of(X, y, weights, numeric, formula), companions=companions)
