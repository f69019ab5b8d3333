"""Taking a formula's left side, and the columns of its right, from a frame."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from natfit.tables import inputs, labels
from natfit.tables.expressions import finite_values
from natfit.tables.formula.parsing import ModelFormula
from natfit.tables.inputs import Frame


def frame_for(X: Any) -> Frame:
    if (frame := inputs.frame_of(X)) is None:
        raise ValueError("a formula needs a frame, whose columns have names")
    return frame


def selected(frame: Frame, names: list[str]) -> Frame:
    found = dict(zip(frame.names, frame.labels, strict=True))
    for name in names:
        if name not in found:
            near = get_close_matches(name, found, 1)
            hint = f". Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"the formula names {name!r}, which is not a column of X{hint}")
    return replace(frame, labels=[found[name] for name in names])


def response_values(formula: ModelFormula, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    """A column for the left side, or two for successes and failures."""
    values = np.column_stack([finite_values(own, numbers.__getitem__) for own in formula.response])
    if values.shape[1] == 2 and (negative := (values < 0).any(axis=1)).any():
        raise ValueError(f"cbind needs counts, but row {int(negative.argmax())} is below zero")
    return values


def with_response(formula: ModelFormula, X: Any, y: Any, weights: Any) -> tuple[Any, Any]:
    """y and the weights. A left side decides y, unless y is given and X lacks its columns.

    Successes and failures become probabilities of 0 and 1, weighted by the trials.
    """
    frame, names = frame_for(X), formula.response_names
    if not names or (y is not None and not set(names) <= set(frame.names)):
        return y, weights
    cells = dict(zip(names, inputs.vectors(selected(frame, names), range(len(names))), strict=True))
    if len(formula.response) == 1 and formula.response[0][0] == "column":
        (column,) = cells.values()
        return column if isinstance(column, np.ndarray) else column.to_native(), weights
    numbers = {name: labels.quantities(own)[:, 0] for name, own in cells.items()}
    values = response_values(formula, numbers)
    if values.shape[1] == 1:
        return values[:, 0], weights
    trials = values.sum(axis=1)
    shares = np.where(
        trials[:, None] > 0, values[:, ::-1] / np.maximum(trials, 1e-300)[:, None], 0.5
    )
    return shares, trials * labels.weights_of(1 if weights is None else weights, len(trials))
