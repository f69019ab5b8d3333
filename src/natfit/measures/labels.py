"""The log loss of predicted probabilities, against labels of any type."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from natfit.arrays import Array, to_numpy
from natfit.kernels import run
from natfit.kernels.formulas import losses as formulas
from natfit.kernels.inputs import as_arrays, is_tensor
from natfit.kernels.operands import type_name
from natfit.measures.parameters import described
from natfit.measures.weights import divisor, lined_up


@described
def log_loss(
    y_true: Any,
    proba: Array,
    labels: Sequence[Any] | None = None,
    *,
    sample_weight: Array = None,
    clip: float | None = None,
    normalize: bool = False,
    reduction: str = "mean",
) -> Array:
    """The negative logarithm of the probability that was given to the true label.

    Parameters
    ----------
    y_true : array_like of shape (rows,)
        The true labels, of any type.
    proba : array_like or tensor of shape (rows, classes) or (rows,)
        The predicted probabilities. A vector holds those of the second of two classes.
    labels : sequence, optional
        The label of each column of `proba`. Without it, integers are column indices, and other
        labels take the columns in sorted order, so all of them must occur.
    clip : float, optional
        The least that a probability may count for. By default nothing is clipped.
    {shared}

    Returns
    -------
    array or tensor
        One number, or each row's loss if `reduction` is "none".

    Examples
    --------
    >>> print(f"{log_loss(['yes', 'no'], [[0.9, 0.1], [0.2, 0.8]], ['yes', 'no']):.4f}")
    0.1643
    """
    if clip is not None and not 0 < clip < 1:
        raise ValueError(f"clip must lie between 0 and 1, but is {clip}")
    if type(proba) is not np.ndarray:
        (proba,) = as_arrays(proba=proba)
    if proba.ndim not in (1, 2):
        raise ValueError(
            f"proba must have one or two dimensions, but has shape {tuple(proba.shape)}"
        )
    if labels is not None or type(y_true) is not np.ndarray or y_true.dtype.kind not in "biu":
        y_true = _columns(y_true, labels, 2 if proba.ndim == 1 else proba.shape[1])
    total, ceiling = None, None if clip is None else -math.log(clip)
    if sample_weight is not None:
        proba, weight = as_arrays(proba=proba, sample_weight=sample_weight)
        sample_weight = lined_up(weight, (len(proba),))
        total = divisor(sample_weight, (len(proba),), reduction)
    operands = (proba, y_true, sample_weight, total, ceiling)
    if proba.ndim == 1:
        return run(formulas.binary_log_loss, operands, -1, (reduction,))
    return run(formulas.log_loss, operands, -1, (reduction, normalize))


def _columns(y_true: Any, labels: Sequence[Any] | None, count: int) -> Array:
    """The column of each row's label."""
    y_true = y_true if is_tensor(y_true) else np.asarray(y_true)
    if y_true.ndim != 1:
        raise ValueError(f"y_true must hold one label a row, but has shape {tuple(y_true.shape)}")
    if labels is None and type_name(y_true).startswith(("int", "uint", "bool")):
        return y_true
    seen, rows = _distinct(to_numpy(y_true))
    if labels is None:
        if len(seen) != count and len(rows):
            raise ValueError(
                f"y_true has {len(seen)} different labels, but proba is for {count} classes; "
                "pass labels= to name the columns"
            )
        return rows
    names = to_numpy(labels).tolist() if hasattr(labels, "dtype") else list(labels)
    column_of = {label: column for column, label in enumerate(names)}
    if not len(names) == len(column_of) == count:
        raise ValueError(f"labels must name each of proba's {count} classes once, but is {names}")
    columns = np.array([column_of.get(label, -1) for label in seen], dtype=np.int64)[rows]
    if (columns < 0).any():
        row = int(np.argmax(columns < 0))
        raise ValueError(f"row {row} of y_true is {seen[rows[row]]!r}, which is not in labels")
    return columns


def _distinct(y_true: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The sorted labels, and each row's place among them."""
    try:
        missing = y_true != y_true
        seen, rows = np.unique(y_true, return_inverse=True)
    except TypeError:
        raise ValueError("y_true has missing labels, or labels of several types") from None
    if missing.any():
        raise ValueError(f"row {int(np.argmax(missing))} of y_true is missing")
    return seen.tolist(), rows
