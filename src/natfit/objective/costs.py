"""What each form of curvature costs, so that the choice between them needs no clock.

Costs are in floating-point operations of a well-fed matrix product. The constants convert the
other kinds of work at the rates of an ordinary processor, and need only be roughly right.
"""

from dataclasses import dataclass

from natfit.data.rows import Rows
from natfit.objective.class_fisher import ClassFisher
from natfit.objective.curvature import (
    Curvature,
    DiagonalFisher,
    DualFisher,
    FullFisher,
    KroneckerFisher,
)
from natfit.objective.kronecker import WIDEST_FACTOR
from natfit.objective.model import Model

LARGEST_EXACT = 3000  # The side of the largest matrix that is factorised whole.
_MOST_ENTRIES = 1 << 24  # Of the other structures that grow faster than the weights.
_INTERPRETER = 2e7  # Python's own time in one pass.
_SPARSE = 11  # How much slower an operation on scattered entries is.
_FACTORISE = 3  # Times the side cubed.
_EIGENVECTORS = 30  # Likewise.
_ROWS_PER_INPUT = 10  # A sample this large pins a Gram matrix well enough to precondition with.


@dataclass(frozen=True)
class Choice:
    form: type[Curvature]
    share: float  # Of the rows, to estimate it from.
    cost: float


def pass_cost(model: Model, rows: Rows) -> float:
    """The cost of one loss and gradient."""
    network = model.network
    first = 4 * rows.entries_per_row * (network.shapes[0][1] + 12) * (_SPARSE if rows.sparse else 1)
    later = 6 * (network.size - network.inputs * network.shapes[0][1])
    arithmetic = rows.count * (first + later + 100 * (network.outputs + 4)) + _INTERPRETER
    return arithmetic * rows.blocks.dearness


def preconditioners(model: Model, rows: Rows, flat_prior: bool) -> list[Choice]:
    """The forms that fit in memory, from the roughest to the best."""
    one_pass, width = pass_cost(model, rows), rows.width
    wanted = _ROWS_PER_INPUT * width + 500
    if model.network.hidden:
        return [Choice(KroneckerFisher, min(1, (wanted + 2000) / rows.count), one_pass)]
    classes = model.network.outputs if model.likelihood.shift_invariant else 1
    side = width * max(classes - 1, 1)

    def sampled(form: type[Curvature], count: float, grams: float, factorise: float) -> Choice:
        per_row = grams * _gram_cost(rows)
        # More rows help, up to a point, while they cost little.
        count = max(count, min(2 * one_pass / per_row, 20 * wanted))
        count = rows.count if count > rows.count / 2 else count
        cost = count * per_row + _FACTORISE * factorise
        return Choice(form, count / rows.count, cost + one_pass / 2 + 2 * _INTERPRETER)

    choices = [Choice(DiagonalFisher, 1.0, one_pass)]
    if classes > 1 and width <= WIDEST_FACTOR:
        choices.append(sampled(KroneckerFisher, wanted, 1, 1.5 * (width**3 + classes**3)))
        if classes * width**2 <= _MOST_ENTRIES * 4:
            each = width**3 + _INTERPRETER / 4
            choices.append(sampled(ClassFisher, wanted / 2, classes, classes * each))
    if _dual_fits(model, rows) and not flat_prior:
        rank = rows.count * classes
        choices.append(Choice(DualFisher, 1.0, 8 * rank**2 * side + 6 * rank**3 + one_pass))
    elif side <= LARGEST_EXACT:
        pairs = max(classes * (classes - 1) / 2, 1)
        count = 2 * wanted * classes**0.5 * (8 if rows.sparse else 1)
        choices.append(sampled(FullFisher, count, pairs, 1.5 * side**3 + 1500 * side**2))
    return choices


def posterior_form(model: Model, rows: Rows, flat_prior: bool) -> type[Curvature]:
    """The most faithful form that is affordable for the evidence and the error bars."""
    if model.network.hidden:
        return KroneckerFisher
    best = preconditioners(model, rows, flat_prior)[-1].form
    if best.exact:
        return best
    # A few sparse rows are fitted in a small part of the time that eigenvectors would take.
    dear = rows.sparse and _EIGENVECTORS * rows.width**3 > 1000 * pass_cost(model, rows)
    return DiagonalFisher if dear or rows.width > WIDEST_FACTOR else KroneckerFisher


def _gram_cost(rows: Rows) -> float:
    entries = rows.entries_per_row
    return 5 * _SPARSE * entries**2 if rows.sparse else entries * (entries + 40)


def _dual_fits(model: Model, rows: Rows) -> bool:
    redundant = model.likelihood.shift_invariant
    rank = rows.count * (model.network.outputs if redundant else 1)
    side = rows.width * (model.free_outputs if redundant else 1)
    # Its matrix is dense, which is affordable for sparse rows only if they are very few.
    room = _MOST_ENTRIES // (16 if rows.sparse else 3)
    # With few weights the full matrix is cheap anyway, and has an exactly flat intercept.
    return max(rank, 128) < side / 2 and rank <= LARGEST_EXACT and rank * side <= room


def search_share(model: Model, rows: Rows) -> float:
    """The share of the rows whose exact curvature is enough to bring λ near its value."""
    best = preconditioners(model, rows, False)[-1]
    # A Gaussian's curvature is measured only once, so a sample of it would save nothing.
    return best.share if best.form is FullFisher and not model.likelihood.has_noise else 1.0


def posterior_share(form: type[Curvature], rows: Rows) -> float:
    """Kronecker's own error is far above that of a large sample of the rows."""
    return min(1, (20 * rows.width + 10_000) / rows.count) if form is KroneckerFisher else 1.0
