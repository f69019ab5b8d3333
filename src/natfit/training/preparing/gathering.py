"""Examples in one part or many, from memory or from Dask."""

from typing import Any

from natfit.data.shards import InMemory, Shards
from natfit.tables import inputs
from natfit.tables.formula import ModelFormula
from natfit.training.preparing.examples import Examples


def gather_examples(
    X: Any,
    y: Any,
    weights: Any,
    numeric: bool,
    formula: ModelFormula | None = None,
    **companions: Any,
) -> Shards[Examples]:
    """X may be examples that are already in parts, with their own y and weights."""
    if isinstance(X, Shards):
        parts = X
    elif inputs.is_dask(X):
        from natfit.training.preparing.partitions import dask_examples

        parts = dask_examples(X, y, weights, numeric, formula, **companions)
    else:
        parts = InMemory([Examples.of(X, y, weights, numeric, formula)])
    shapes = parts.gather(lambda part: part.X.shape)
    shape = (sum(rows for rows, _ in shapes), shapes[0][1])
    if shape[0] == 0 or (shape[1] == 0 and formula is None):
        empty = "sample(s)" if shape[0] == 0 else "feature(s)"
        raise ValueError(f"X has 0 {empty} (shape={shape}) while a minimum of 1 is required.")
    return parts.select([index for index, (rows, _) in enumerate(shapes) if rows])
