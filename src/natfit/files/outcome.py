"""The target and the weights: which rows have one, and what task the target sets."""

import numpy as np
import polars as pl

from natfit.cells.batch import Cells
from natfit.cells.names import counted, quoted
from natfit.files import limits
from natfit.files.suspects import is_whole

# Whole numbers with more values than this are taken for a quantity, not for classes.
_MOST_NUMBERED_CLASSES = 10


def labelled(target: Cells, notes: list[str]) -> pl.Series:
    """The rows that have a target. The others get a note."""
    gaps = target.values.is_null()
    if gaps.all():
        raise ValueError(f"the target {quoted(target.name)} is empty")
    if gaps.any():
        notes.append(
            f"Left out {counted(int(gaps.sum()), 'row')} with no {quoted(target.name)}; "
            f"the first is row {target.first(gaps)[0]}."
        )
    return ~gaps


def checked_weights(weights: Cells) -> np.ndarray:
    if (bad := (weights.values < 0).fill_null(True)).any():
        row, _ = weights.first(bad)
        raise ValueError(
            f"row {row}, column {quoted(weights.name)}: a weight must be a number, zero or more; "
            f"--skip-rows {row} leaves the row out"
        )
    if not weights.values.sum():
        raise ValueError(f"every weight in {quoted(weights.name)} is zero")
    return weights.values.to_numpy()


def settle_task(target: Cells, task: str | None) -> tuple[str, pl.Series]:
    """The task, unless the user has chosen it, and the target in the type that suits it."""
    values, name = target.values, quoted(target.name)
    is_text, whole, distinct = values.dtype == pl.String, is_whole(values), values.n_unique()
    if values.dtype.is_temporal():
        raise ValueError(f"the target {name} holds dates; --categorical {name} makes them classes")
    if distinct == 1:
        only = quoted(values[0] if is_text else f"{values[0]:g}")
        raise ValueError(f"the target {name} has only one class or value, {only}; it needs two")
    if task is None:
        numbered = whole and distinct <= min(_MOST_NUMBERED_CLASSES, len(values) / 3)
        task = "classify" if is_text or distinct == 2 or numbered else "regress"
    if task == "regress":
        if is_text:
            raise ValueError(
                f"--task regress needs numbers, but {name} is text; --numeric {name} reads any "
                "words among its numbers as gaps"
            )
        return task, values
    limits.check(distinct, limits.CLASSES, f"classes in {name}")
    if distinct == len(values) > 2:
        raise ValueError(f"every row has its own {name}, so no class can be learned")
    integers = values.cast(pl.Int64, strict=False)
    return task, integers if whole and not integers.null_count() else values
