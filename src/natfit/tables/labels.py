"""What goes with each row of X, whatever carries it: labels, quantities and weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.tables import inputs
from natfit.tables.values import (
    Coded,
    Zoned,
    as_number,
    distinct,
    level_names,
    typed_array,
    values_of,
)

_COUNTED_LABELS = 1 << 16  # Whole numbers below this are quicker to count than to sort.


@dataclass(frozen=True)
class Labels:
    """A 1-D target for a classifier: its distinct values, sorted, and an index into them."""

    values: np.ndarray
    codes: np.ndarray
    order: list[Any] | None = None  # That of an ordered Categorical or an Enum.

    def __len__(self) -> int:
        return len(self.codes)


def read_target(y: Any, rows: int, numeric: bool) -> tuple[Labels | np.ndarray, bool]:
    """Labels or a matrix, and whether y was a vector. `numeric` says that a vector is no labels."""
    y = inputs.companion(y)
    if len(y.shape) not in (1, 2):
        raise ValueError(f"y must be a vector or a matrix, but has shape {y.shape}")
    if y.shape[0] != rows:
        raise ValueError(f"X has {rows} rows, but y has {y.shape[0]}")
    flat = len(y.shape) == 1
    return labels_of(y) if flat and not numeric else quantities(y), flat


def only_column(y: Any) -> Any:
    """The one column of a matrix or a frame that has no other, or else None."""
    y = inputs.companion(y)
    if len(y.shape) != 2 or y.shape[1] != 1:
        return None
    (column,) = inputs.vectors(y, [0])
    return column if isinstance(column, np.ndarray) else column.to_native()


def class_names(probabilities: Any) -> np.ndarray:
    """The classes that a frame's columns are named after. There are none for an array."""
    is_lazy = inputs.is_dask(probabilities)
    frame = inputs.frame_of(probabilities._meta if is_lazy else probabilities)
    return np.asarray(frame.labels if frame else [])


def labels_of(y: Any, name: str = "y") -> Labels:
    y = inputs.companion(y)
    if (array := typed_array(y)) is not None:
        return _sorted_labels(array, name)
    coded = distinct(y)
    _refuse_gaps(coded.codes < 0, name)
    values = np.fromiter(coded.values, object, len(coded.values))
    if values.size and all(
        isinstance(value, int | float | np.number | np.bool_) for value in values
    ):
        values = np.array(coded.values)
    try:
        order = np.argsort(values)
    except TypeError:
        kinds = " and ".join(sorted({type(value).__name__ for value in values}))
        raise ValueError(f"{name} mixes {kinds}, which cannot be put in order") from None
    declared = coded.categories if coded.categories and _is_ordered(y) else None
    return Labels(values[order], np.argsort(order)[coded.codes], declared)


def _is_ordered(categorical: Any) -> bool:
    import narwhals as nw

    return nw.is_ordered_categorical(categorical)


def _sorted_labels(y: np.ndarray, name: str) -> Labels:
    if y.dtype.kind in "fMm":
        _refuse_gaps(~np.isfinite(y), name)
    if y.dtype.kind in "iu" and len(y) and y.min() >= 0 and y.max() < _COUNTED_LABELS:
        present = np.bincount(y.astype(np.intp, copy=False)) > 0
        codes = y if present.all() else (np.cumsum(present) - 1)[y]
        return Labels(np.flatnonzero(present).astype(y.dtype), codes)
    values = np.unique(y)
    return Labels(values, np.searchsorted(values, y))


def positions(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The index among `classes` of each of the distinct `labels`, or −1, whatever their types."""
    known, names = (level_names(list(own), zone="+00:00") for own in (classes, labels))
    index: dict[str | None, int] = {name: position for position, name in enumerate(known)}
    found = np.array([index.get(name, -1) for name in names], np.intp)
    # Two texts that differ are two classes, but True is 1, and a file may spell it "TRUE".
    if (found < 0).any() and not (isinstance(classes[0], str) and isinstance(labels[0], str)):
        from natfit.cells.words import Levels

        levels = Levels(known)
        return np.array([index.get(levels.match(name), -1) for name in names], np.intp)
    return found


def hits(classes: Any, predicted: np.ndarray, truth: Labels | np.ndarray) -> np.ndarray:
    """Whether each row's prediction is right. With several labels, all of them must be."""
    if predicted.shape[1:] != (() if isinstance(truth, Labels) else truth.shape[1:]):
        raise ValueError(f"y does not have the shape of the predictions, {predicted.shape}")
    if not isinstance(truth, Labels):
        return (predicted == truth).all(axis=1)
    found = positions(classes, truth.values)
    are_strangers = found.size and (found < 0).all()  # A partition may have no rows.
    if are_strangers and isinstance(classes[0], str) != isinstance(truth.values[0], str):
        (label,), (known,) = truth.values[:1].tolist(), classes[:1].tolist()
        raise ValueError(f"y holds labels such as {label!r}, but the classes are like {known!r}")
    own = found[truth.codes]
    return (own >= 0) & (predicted == classes[own])


def quantities(y: Any) -> np.ndarray:
    """A matrix of finite numbers, with a column for each target."""
    y = inputs.companion(y)
    columns = [y] if len(y.shape) == 1 else inputs.vectors(y, range(y.shape[1]))
    matrix = np.stack([_numbers(column, "y") for column in columns], axis=1)
    _refuse_gaps(~np.isfinite(matrix).all(axis=1), "y")
    return matrix


def weights_of(weights: Any, rows: int) -> np.ndarray:
    weights = inputs.companion(weights)
    weights = np.full(rows, weights) if weights.shape == () else weights
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    weights = _numbers(weights, "sample_weight").copy()
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(bad.argmax())
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} is {weights[row]}"
        )
    return weights


def _numbers(vector: inputs.Vector, name: str) -> np.ndarray:
    values = values_of(vector)
    if isinstance(values, Coded):
        try:
            return np.array([*map(as_number, values.values), np.nan])[values.codes]
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers: {error}") from None
    if isinstance(values, Zoned) or values.dtype.kind == "M":
        raise ValueError(f"{name} must hold numbers, but holds dates")
    return values


def _refuse_gaps(gaps: np.ndarray, name: str) -> None:
    if gaps.any():
        raise ValueError(f"{name} is missing (NaN) or infinite in row {int(gaps.argmax())}")
