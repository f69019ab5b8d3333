"""The changes that marginal effects measure, each as two settings of a linear model's features.

Most are rows of the summary. A column in an interaction, a transform, a smooth or a random slope
has no one row, so the terms that use it are computed again from changed cells.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.inference.coefficients import Coefficients
from natfit.model.likelihoods.shared import shared_names
from natfit.model.operators import Sparse
from natfit.predictor import Predictor
from natfit.predictor.coefficients import linear_member
from natfit.tables import inputs
from natfit.tables.columns import Column
from natfit.tables.placing import term_features
from natfit.tables.terms import Offset, Product, RandomEffects, Smooth, Term

# The step of a central difference, in a feature's standard deviations. One in the outputs is taken
# inside it, and together they leave both rounding and truncation near 1e-7.
_FEATURE_STEP = 1e-3
# The least and the usual step in a cell, as shares of its column's spread. Near zero, where log()
# and sqrt() end, the step is a share of the cell instead.
_LEAST_CELL_STEP, _CELL_STEP = 1e-10, 1e-5
_DATE_STEP = np.timedelta64(1, "D")  # Less would mostly measure the jump at midnight.


@dataclass(frozen=True)
class Change:
    """The `cleared` features go to zero, and then `low` or `high` is added to the features.

    A row's effect is the difference that this makes, times its entry of `factors`. `low` and `high`
    are sparse. Like `factors`, they have a row for each row of X, or one for them all.
    """

    name: str
    cleared: np.ndarray
    low: Any
    high: Any
    factors: np.ndarray

    @property
    def direction(self) -> Any:
        """How far the features move for one unit or one level, on average, as a sparse row."""
        from scipy.sparse import csr_array

        return csr_array(self.factors[None] / len(self.factors)) @ (self.high - self.low)


def changes_of(coefficients: Coefficients, X: Any) -> list[Change]:
    predictor = coefficients.predictor
    columns = _entangled_columns(predictor)
    cells = predictor.encoding.cells(inputs.normalise(X)) if columns else {}
    varied = [_Varied.of(predictor, column, cells) for column in columns]
    plain = [_of_row(coefficients, row) for row in _plain_rows(coefficients, varied)]
    return plain + [change for own in varied for change in own.changes()]


def _plain_rows(coefficients: Coefficients, varied: list["_Varied"]) -> list[int]:
    """The summary's numbers and levels. The intercept and the flags for gaps cannot be changed."""
    predictor = coefficients.predictor
    features, encoding = linear_member(predictor).features, predictor.encoding
    terms = coefficients.terms[:, : features.width]
    excluded = np.zeros(features.width)
    excluded[len(features.sources) : features.numeric_width] = 1
    excluded[features.width - features.constant :] = 1
    for own in varied:
        for _, placing in own.terms:
            excluded[placing.indices] = 1
    changeable = abs(terms) @ excluded == 0
    changeable[len(changeable) - len(shared_names(predictor.likelihood)) :] = False
    if not features.constant:
        # The levels that stand in for a missing intercept have no reference to change from.
        is_text = np.array([bool(column.levels) for column in encoding.columns], float)
        changeable &= terms @ is_text[features.columns(encoding)] == 0
    return np.flatnonzero(changeable).tolist()


def _of_row(coefficients: Coefficients, row: int) -> Change:
    from scipy.sparse import csr_array

    predictor, name = coefficients.predictor, coefficients.term_names[row]
    columns = linear_member(predictor).features.columns(predictor.encoding)
    term = coefficients.terms[[row]].toarray()[:, : len(columns)]
    if (term < 0).any():  # A level, less the reference level.
        low, high = (csr_array(np.maximum(sign * term, 0)) for sign in (-1, 1))
        return Change(name, columns == columns[abs(term).argmax()], low, high, np.ones(1))
    return _slope(name, csr_array(term))


def _slope(name: str, derivatives: Any) -> Change:
    """From the features' derivatives with respect to one number."""
    from scipy.sparse import diags_array

    factors = abs(derivatives).max(axis=1).toarray().ravel() / _FEATURE_STEP
    half = diags_array(0.5 / np.where(factors > 0, factors, 1)) @ derivatives
    return Change(name, np.zeros(half.shape[1], bool), -half.tocsr(), half.tocsr(), factors)


def _entangled_columns(predictor: Predictor) -> list[Column]:
    """Those that are more than a plain term. A random slope alone has no mean effect to measure."""
    terms = predictor.encoding.terms
    fixed = [own for term in terms if not isinstance(term, RandomEffects) for own in _inputs(term)]
    joint = (term for term in terms if isinstance(term, Product | Smooth | RandomEffects))
    found = {_key(own): own for term in joint for own in _inputs(term)}
    return [own for key, own in found.items() if key in map(_key, fixed)]


def _inputs(term: Term) -> tuple[Column, ...]:
    """Its last columns: all but offsets and groups, which stay as they are."""
    if isinstance(term, Offset):
        return ()
    return term.columns[term.group :] if isinstance(term, RandomEffects) else term.columns


def _key(column: Column) -> tuple[str, bool]:
    """A formula may take one column both as a number and as levels."""
    return column.name, bool(column.levels)


@dataclass(frozen=True)
class _Varied:
    """A column, and the terms that use it, each with a sparse map from its values to features."""

    column: Column
    terms: list[tuple[Term, Any]]
    cells: Mapping[str, inputs.Vector]

    @classmethod
    def of(
        cls, predictor: Predictor, column: Column, cells: Mapping[str, inputs.Vector]
    ) -> "_Varied":
        from scipy.sparse import diags_array

        encoding, features = predictor.encoding, linear_member(predictor).features
        scaling = diags_array(features.multipliers, format="csr")
        scaling.resize(features.width + 1, features.width)  # A place of −1 is no feature.
        pairs = zip(encoding.terms, term_features(encoding, features), strict=True)
        using = (pair for pair in pairs if _key(column) in map(_key, _inputs(pair[0])))
        return cls(column, [(term, scaling[places]) for term, places in using], cells)

    def changes(self) -> Iterator[Change]:
        name, own = self.column.name, self.cells[self.column.name]
        if self.column.levels:
            first, *others = (
                self._features(np.full(len(own), level, object)) for level in self.column.levels
            )
            actual = self._features(own)
            low, nothing = first - actual, np.zeros(actual.shape[1], bool)
            for level, other in zip(self.column.levels[1:], others, strict=True):
                label = f"{name}={'(gap)' if level is None else level}"
                yield Change(label, nothing, low, other - actual, np.ones(len(own)))
        elif not np.isnan(values := self.column.values(own)).all():
            yield _slope(name, self._derivatives(values))

    def _derivatives(self, values: np.ndarray) -> Any:
        """A gap has none, so the other rows' are raised to give their own mean."""
        from scipy.sparse import diags_array

        known = ~np.isnan(values)
        if self.column.kind == "date":
            low, high, spans = values - _DATE_STEP, values + _DATE_STEP, np.full(len(values), 2.0)
        else:
            values = values.astype(np.float64)
            spread = np.nanstd(values) or np.nanmax(abs(values)) or 1.0
            steps = np.clip(
                _CELL_STEP * abs(values), _LEAST_CELL_STEP * spread, _CELL_STEP * spread
            )
            low, high = values - steps, values + steps
            spans = high - low
        factors = np.where(known, 1 / (spans * known.mean()), 0)
        return diags_array(factors) @ (self._features(high) - self._features(low))

    def _features(self, changed: inputs.Vector) -> Any:
        """Those that its terms give, to within a constant, if the column holds `changed`."""
        total: Any = 0
        for term, placing in self.terms:
            cells = [self.cells[own.name] for own in term.columns]
            for at, own in enumerate(_inputs(term), len(cells) - len(_inputs(term))):
                cells[at] = changed if _key(own) == _key(self.column) else cells[at]
            total = _values(term, cells) @ placing + total
        return total


def _values(term: Term, cells: list[inputs.Vector]) -> Any:
    """A formula's term has numbers or sparse features, and never both."""
    from scipy.sparse import csr_array

    if not term.sparse_count:
        return csr_array(np.nan_to_num(np.column_stack(term.numbers(*cells)).astype(np.float64)))
    if isinstance(codes := term.sparse(*cells), Sparse):
        return codes.csr()
    (rows,) = np.nonzero(codes >= 0)
    return csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), term.sparse_count))
