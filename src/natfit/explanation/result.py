"""An explanation, and the ways to read it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from natfit.cells.names import counted
from natfit.inference.tables import Summary
from natfit.tables import inputs

_COLUMNS_SHOWN = 20  # As many as fit on a screen.


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Each column's share of each row's prediction: `base + contributions.sum(axis=1)`.

    Attributes
    ----------
    base : float or array of shape (outputs,)
        The mean prediction for the background.
    contributions : array of shape (rows, columns) or (rows, columns, outputs)
        The Shapley values, for the columns of X in their order. The last axis is there for more
        than two classes, several labels or several targets.
    scale : {"log odds", "log", "value"}
        What they add up to: log odds, the logarithm of the prediction, or the prediction itself.
    classes : array or None
        A classifier's classes. With two, the log odds are those of the second.
    columns : list of str
        The names of the columns.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(0).fit([[0, 0], [0, 2], [2, 0], [2, 2]], [0, 2, 6, 8])
    >>> explanation = model.explain([[2, 0]])
    >>> round(explanation.base, 3), explanation.contributions.round(3).tolist()
    (4.0, [[3.0, -1.0]])
    """

    base: Any
    contributions: Any
    scale: str
    classes: np.ndarray | None
    X: Any
    is_softmax: bool = False  # Whether only the differences between the outputs matter.

    @cached_property
    def columns(self) -> list[str]:
        if isinstance(self.X, inputs.Frame) and not self.X.is_numbered:
            return self.X.names
        return [f"x{position}" for position in range(self.contributions.shape[1])]

    @property
    def prediction(self) -> Any:
        """What the base and the contributions add up to, for each row."""
        return self.base + self.contributions.sum(axis=1)

    def of(self, outcome: Any) -> "Explanation":
        """The explanation of one class, or of the target at one position, with no last axis.

        Of more than two classes, one is set against the mean of all their logits.
        """
        known = list(range(np.size(self.base))) if self.classes is None else self.classes.tolist()
        if outcome not in known:
            raise ValueError(f"{outcome!r} is not one of the model's outcomes, {known}")
        place = known.index(outcome)
        if self.contributions.ndim == 3:
            classes = None if self.classes is None else self.classes[[place]]
            mix = (np.arange(len(known)) == place) - self.is_softmax / len(known)
            base, own = float(self.base @ mix), self.contributions @ mix
            return replace(self, base=base, contributions=own, classes=classes)
        if self.classes is None or place == len(known) - 1:
            return self
        classes = self.classes[::-1]
        return replace(self, base=-self.base, contributions=0 - self.contributions, classes=classes)

    @property
    def quantity(self) -> str:
        """In words, what is explained."""
        if self.classes is None:
            return "the log of the prediction" if self.scale == "log" else "the prediction"
        if self.contributions.ndim == 3:
            return "the log odds of each class"
        subject = repr(self.classes.tolist()[-1])
        return f"the log odds of {subject}{' against the average class' * self.is_softmax}"

    def cells(self, row: int, positions: Any) -> list[Any]:
        """The values that a row of X has in the columns at `positions`."""
        own = inputs.take(self.X, np.array([row % self.X.shape[0]]))
        vectors = inputs.vectors(own.toarray() if inputs.is_sparse(own) else own, positions)
        return [vector[0] for vector in vectors]

    def _table(self) -> Summary:
        note = f"Contributions to {self.quantity}"
        if not isinstance(self.contributions, np.ndarray) or not self.contributions.size:
            return Summary({"name": []}, (f"{note}, of shape {self.contributions.shape}.",))
        rows, width = self.contributions.shape[:2]
        sizes = abs(self.contributions).reshape(rows, width, -1).mean(axis=(0, 2))
        order = np.argsort(-sizes, kind="stable")[:_COLUMNS_SHOWN]
        table: dict[str, Any] = {"name": [self.columns[at] for at in order]}
        if rows == 1 and self.contributions.ndim == 2:
            table["value"] = list(map(cell_text, self.cells(0, order.tolist())))
            table["contribution"] = self.contributions[0, order]
            note += f": from a base of {self.base:.4g} to {self.prediction[0]:.4g}."
        else:
            table["mean_size"] = sizes[order]
            note += f", over {counted(rows, 'row')}."
        rest = [f"… and {width - len(order):,} more columns."] * (width > len(order))
        return Summary(table, (*rest, note))

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def cell_text(value: Any) -> str:
    if value is None or str(value) in ("nan", "NaT", "<NA>"):
        return "(gap)"
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    return str(value).removesuffix(" 00:00:00")
