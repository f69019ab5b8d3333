"""The user's X, y and weights, checked."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from natfit.tables import inputs
from natfit.tables.formula import ModelFormula
from natfit.tables.formula.response import frame_for, selected, with_response
from natfit.tables.labels import Labels, read_target, weights_of


@dataclass(frozen=True)
class Examples:
    """Some rows. `y` is labels, or a matrix: of quantities, soft labels or several labels."""

    X: Any
    y: Labels | np.ndarray
    weights: np.ndarray | None = None
    flat: bool = True  # Whether y came as a vector.
    # On Dask, the groups and times of these rows, which must travel with them to stay in order.
    companions: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, X: Any, y: Any, weights: Any, numeric: bool, formula: ModelFormula | None = None
    ) -> "Examples":
        """`numeric` says that y holds numbers, even if it is a vector."""
        inputs.check_order(X, y=y, sample_weight=weights)
        if formula is not None:
            X = frame_for(X)
            y, weights = with_response(formula, X, y, weights)
            X = selected(X, formula.names(X.names))
        if y is None:
            raise ValueError("fitting requires y to be passed, but the target y is None")
        X = inputs.normalise(X)
        values, flat = read_target(y, X.shape[0], numeric)
        return cls(X, values, None if weights is None else weights_of(weights, X.shape[0]), flat)
