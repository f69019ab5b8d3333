"""The user's X, y and weights, checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.arrays import to_numpy
from natfit.tables import inputs
from natfit.tables.inputs import Coded


@dataclass(frozen=True)
class Labels:
    """A 1-D target for a classifier: its distinct values, sorted, and an index into them."""

    values: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True)
class Examples:
    """Some rows. `y` is labels, or a matrix: of quantities, soft labels or several labels."""

    X: Any
    y: Labels | np.ndarray
    weights: np.ndarray | None = None
    flat: bool = True  # Whether y came as a vector.

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any, numeric: bool) -> "Examples":
        """`numeric` says that y holds numbers, even if it is a vector."""
        X = inputs.normalise(X)
        y = y if inputs.is_series(y) or inputs.is_frame(y) else _array(y)
        if len(y.shape) not in (1, 2):
            raise ValueError(f"y must be a vector or a matrix, but has shape {y.shape}")
        if y.shape[0] != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but y has {y.shape[0]}")
        flat = len(y.shape) == 1
        values = labels_of(y) if flat and not numeric else _quantities(y)
        return cls(X, values, None if weights is None else _weights(weights, len(y)), flat)


def labels_of(y: Any, name: str = "y") -> Labels:
    y = y if inputs.holds_objects(y) else np.asarray(y)
    if not inputs.holds_objects(y):
        return _sorted_labels(y, name)
    coded = inputs.cells(y)
    assert isinstance(coded, Coded)
    _refuse_gaps(coded.codes < 0, name)
    values = np.fromiter(coded.values, object, len(coded.values))
    if values.size and all(isinstance(value, int | float | np.number) for value in values):
        values = np.array(coded.values)
    try:
        order = np.argsort(values)
    except TypeError:
        kinds = " and ".join(sorted({type(value).__name__ for value in values}))
        raise ValueError(f"{name} mixes {kinds}, which cannot be put in order") from None
    return Labels(values[order], np.argsort(order)[coded.codes])


def _sorted_labels(y: np.ndarray, name: str) -> Labels:
    if y.dtype.kind in "fMm":
        _refuse_gaps(~np.isfinite(y), name)
    if y.dtype.kind in "iu" and len(y) and y.min() >= 0 and y.max() < 1 << 16:
        present = np.bincount(y.astype(np.intp, copy=False)) > 0
        codes = y if present.all() else (np.cumsum(present) - 1)[y]
        return Labels(np.flatnonzero(present).astype(y.dtype), codes)
    values = np.unique(y)
    return Labels(values, np.searchsorted(values, y))


def _array(values: Any) -> np.ndarray:
    if inputs.is_sparse(values):
        return values.toarray()
    if np.ma.isMaskedArray(values):
        _refuse_gaps(np.ma.count_masked(values.reshape(len(values), -1), axis=1) > 0, "y")
    array = to_numpy(values)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    # NumPy would spell a NaN among text "nan", and make it a class.
    mixed = array.dtype.kind == "U" and isinstance(values, list) and array.ndim == 1
    return np.array(values, object) if mixed and set(map(type, values)) != {str} else array


def _quantities(y: Any) -> np.ndarray:
    flat = len(y.shape) == 1
    cells = [inputs.cells(y)] if flat else [inputs.column(y, at) for at in range(y.shape[1])]
    matrix = np.stack([_numbers(column) for column in cells], axis=1)
    _refuse_gaps(~np.isfinite(matrix).all(axis=1), "y")
    return matrix


def _numbers(cells: inputs.Cells) -> np.ndarray:
    if not isinstance(cells, Coded):
        if cells.dtype.kind == "M":
            raise ValueError("y must hold numbers, but holds dates")
        return cells
    try:
        return np.array([*cells.values, None], np.float64)[cells.codes]
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers: {error}") from None


def _refuse_gaps(gaps: np.ndarray, name: str) -> None:
    if gaps.any():
        raise ValueError(f"{name} is missing (NaN) or infinite in row {int(gaps.argmax())}")


def _weights(weights: Any, rows: int) -> np.ndarray:
    weights = np.array(to_numpy(weights), np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(bad.argmax())
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} is {weights[row]}"
        )
    return weights
