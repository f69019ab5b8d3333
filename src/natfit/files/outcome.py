"""The target and the weights: which rows have one, and what task the target sets."""

import numpy as np
import polars as pl

from natfit.cells.batch import Cells
from natfit.cells.names import counted, quoted
from natfit.files import limits
from natfit.files.suspects import is_whole

# Whole numbers with more values than this are taken for a quantity, not for classes.
_MOST_NUMBERED_CLASSES = 10
_ROWS_PER_CLASS = 3  # So are those that repeat less than this, on average.
# The largest of some counts is rare: it has at most this share of the rows, or these few rows,
# and at most this share of the commonest value's.
_TAIL_SHARE, _TAIL_ROWS, _TAIL_OF_MODE = 0.03, 3, 0.2
_LONGEST_RATING = 5  # A scale from 1 up to this is a rating, however rare its top.
_CHANCE = 3.0  # In standard errors: how far a frequency may go against the slope that it is on.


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


def are_counts(whole_numbers: pl.Series) -> bool:
    """Whether their frequencies tail off, as those of labels and ratings do not."""
    values, frequencies = np.unique(whole_numbers.to_numpy(), return_counts=True)
    from_one = values[0] == 1 and values[-1] > _LONGEST_RATING and frequencies.argmax() < 2
    rare = max(_TAIL_SHARE * frequencies.sum(), _TAIL_ROWS)
    if not (values[0] == 0 or from_one) or len(values) < 3:
        return False
    if frequencies[-1] > min(rare, _TAIL_OF_MODE * frequencies.max()):
        return False
    # Zeros can be many for reasons of their own. The rest have one peak.
    frequencies = frequencies[values > 0]
    peak = frequencies.argmax()
    for side in (frequencies[peak:], frequencies[peak::-1]):
        least = np.minimum.accumulate(side)
        if (side - least > _CHANCE * np.sqrt(side + least)).any():
            return False
    return True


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
        few = whole and distinct <= min(_MOST_NUMBERED_CLASSES, len(values) / _ROWS_PER_CLASS)
        numbered = few and not are_counts(values)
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
