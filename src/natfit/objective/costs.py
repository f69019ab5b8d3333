"""What each form of curvature costs, so that the choice between them needs no clock.

Costs are in floating-point operations of a well-fed matrix product. The constants convert the
other kinds of work at the rates of an ordinary processor, and need only be roughly right.
"""

from dataclasses import dataclass

from natfit.data.rows import Rows
from natfit.objective.block_fisher import BlockFisher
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

# Larger forms are more faithful, and take more memory and time. All are round figures.
LARGEST_EXACT = 3000  # The side of the largest matrix that is factorised whole.
_MOST_CLASS_ENTRIES = 1 << 26
_MOST_DUAL_ENTRIES = (1 << 24) // 3
_MOST_SPARSE_DUAL_ENTRIES = 1 << 20  # The dual form is dense, even where the rows are not.
_LEAST_DUAL_SIDE = 256  # Below it the full matrix is cheap, and has an exactly flat intercept.
_BLOCK_PASSES = 10  # About what it costs to measure and factorise a model with random effects.
_MOST_EIGENVECTOR_PASSES = 1000  # What a sparse fit's posterior may cost.

# Up to this cost, the steps that Newton's method saves take longer than its matrices do.
_CHEAP_FISHER = 2e8

# Rates of conversion.
_INTERPRETER = 2e7  # Python's own time in one pass.
_SPARSE = 11  # How much slower an operation on scattered entries is.
_SPARSE_GRAM = 5 * _SPARSE  # Likewise for a product of two entries.
_READ, _GRAM_READ = 12, 40  # Reading an input, as a number of further columns to multiply it by.
_LOSS_PER_OUTPUT, _LOSS_PER_ROW = 100, 400  # The likelihood's exponentials and logarithms.
_FACTORISE = 3  # Times the side cubed.
_EIGENVECTORS = 30  # Likewise.
_ASSEMBLE = 1500  # Building the full matrix: times the side squared, in units of `_FACTORISE`.
_DUAL_PRODUCTS, _DUAL_FACTORISE = 8, 6  # Times rank² × side, and times the rank cubed.

# A larger sample of the rows gives a better curvature, and takes longer. All are round figures.
_ROWS_PER_INPUT, _BASE_ROWS = 10, 500  # Enough for a Gram matrix to precondition with.
_NETWORK_ROWS = 2000  # More, for the hidden layers.
_SPARSE_SAMPLE_FACTOR = 8  # A sparse row tells of few columns.
_CHEAP_SAMPLE_PASSES, _MOST_SAMPLE_FACTOR = 2, 20  # A sample grows while it costs this little.
_POSTERIOR_ROWS_PER_INPUT, _POSTERIOR_BASE_ROWS = 20, 10_000


@dataclass(frozen=True)
class FormChoice:
    """A form of the curvature, and what it costs to measure and invert."""

    form: type[Curvature]
    share: float  # The share of the rows to estimate it from.
    cost: float


def pass_cost(model: Model, rows: Rows) -> float:
    """The cost of one loss and gradient."""
    network = model.network
    # A weight takes a multiplication and an addition in each of two products, or of three in the
    # later layers, which also pass the errors back.
    slowdown = _SPARSE if rows.sparse else 1
    first = 4 * rows.entries_per_row * (network.shapes[0][1] + _READ) * slowdown
    later = 6 * (network.size - network.inputs * network.shapes[0][1])
    loss = _LOSS_PER_OUTPUT * network.outputs + _LOSS_PER_ROW
    arithmetic = rows.count * (first + later + loss) + _INTERPRETER
    return arithmetic * rows.blocks.overhead


def preconditioners(model: Model, rows: Rows, flat_prior: bool) -> list[FormChoice]:
    """The forms that fit in memory, from the roughest to the best."""
    one_pass, width = pass_cost(model, rows), rows.width
    wanted = _ROWS_PER_INPUT * width + _BASE_ROWS
    if model.network.hidden:
        share = min(1, (wanted + _NETWORK_ROWS) / rows.count)
        return [FormChoice(KroneckerFisher, share, one_pass)]
    if model.levels is not None:
        return [FormChoice(BlockFisher, 1.0, _BLOCK_PASSES * one_pass)]
    classes = model.network.outputs if model.likelihood.shift_invariant else 1
    side = width * max(classes - 1, 1)

    def sampled(form: type[Curvature], count: float, grams: float, factorise: float) -> FormChoice:
        per_row = grams * _gram_cost(rows)
        cheap = min(_CHEAP_SAMPLE_PASSES * one_pass / per_row, _MOST_SAMPLE_FACTOR * wanted)
        count = max(count, cheap)
        count = rows.count if count > rows.count / 2 else count
        cost = count * per_row + _FACTORISE * factorise
        return FormChoice(form, count / rows.count, cost + one_pass / 2 + 2 * _INTERPRETER)

    choices = [FormChoice(DiagonalFisher, 1.0, one_pass)]
    if classes > 1 and width <= WIDEST_FACTOR:
        choices.append(sampled(KroneckerFisher, wanted, 1, 1.5 * (width**3 + classes**3)))
        if classes * width**2 <= _MOST_CLASS_ENTRIES:
            each = width**3 + _INTERPRETER / 4
            choices.append(sampled(ClassFisher, wanted / 2, classes, classes * each))
    if _dual_fits(model, rows) and not (flat_prior or model.has_term_priors):
        rank = rows.count * classes
        cost = _DUAL_PRODUCTS * rank**2 * side + _DUAL_FACTORISE * rank**3 + one_pass
        choices.append(FormChoice(DualFisher, 1.0, cost))
    elif side <= LARGEST_EXACT:
        pairs = max(classes * (classes - 1) / 2, 1)
        count = 2 * wanted * classes**0.5 * (_SPARSE_SAMPLE_FACTOR if rows.sparse else 1)
        choices.append(sampled(FullFisher, count, pairs, 1.5 * side**3 + _ASSEMBLE * side**2))
    return choices


def posterior_form(model: Model, rows: Rows, flat_prior: bool) -> type[Curvature]:
    """The most faithful form that is affordable for the evidence and the error bars."""
    if model.network.hidden:
        return KroneckerFisher
    best = preconditioners(model, rows, flat_prior)[-1].form
    if best.exact:
        return best
    # A few sparse rows are fitted in a small part of the time that eigenvectors would take.
    budget = _MOST_EIGENVECTOR_PASSES * pass_cost(model, rows)
    too_slow = rows.sparse and _EIGENVECTORS * rows.width**3 > budget
    return DiagonalFisher if too_slow or rows.width > WIDEST_FACTOR else KroneckerFisher


def has_cheap_fisher(model: Model, rows: Rows) -> bool:
    """Whether a search for λ may measure and factorise the whole matrix at every step."""
    classes = model.network.outputs if model.likelihood.shift_invariant else 1
    side, pairs = rows.width * model.free_outputs, max(classes * (classes - 1) / 2, 1)
    grams = 0 if model.likelihood.constant_curvature else rows.count * pairs * _gram_cost(rows)
    is_cheap = grams + _FACTORISE * side**3 <= _CHEAP_FISHER
    return is_cheap and rows.blocks.overhead == 1 and not _dual_fits(model, rows)


def has_cheap_inverse(model: Model, rows: Rows, form: type[Curvature]) -> bool:
    """Whether to factorise it again for a new prior, which saves a few passes."""
    side = rows.width * model.free_outputs
    kept = side if model.levels is None else side - model.levels.eliminated.size
    return form is not DualFisher and _FACTORISE * side * kept**2 <= pass_cost(model, rows)


def _gram_cost(rows: Rows) -> float:
    entries = rows.entries_per_row
    return _SPARSE_GRAM * entries**2 if rows.sparse else entries * (entries + _GRAM_READ)


def _dual_fits(model: Model, rows: Rows) -> bool:
    redundant = model.likelihood.shift_invariant
    rank = rows.count * (model.network.outputs if redundant else 1)
    side = rows.width * (model.free_outputs if redundant else 1)
    room = _MOST_SPARSE_DUAL_ENTRIES if rows.sparse else _MOST_DUAL_ENTRIES
    return max(2 * rank, _LEAST_DUAL_SIDE) < side and rank <= LARGEST_EXACT and rank * side <= room


def search_share(model: Model, rows: Rows) -> float:
    """The share of the rows whose exact curvature is enough to bring λ near its value."""
    best = preconditioners(model, rows, False)[-1]
    # A constant curvature is measured only once, so a sample of it would save nothing.
    worthwhile = best.form is FullFisher and not model.likelihood.constant_curvature
    return best.share if worthwhile else 1.0


def posterior_share(form: type[Curvature], rows: Rows) -> float:
    """The share of the rows to measure a posterior on. Kronecker's error dwarfs a sample's."""
    wanted = _POSTERIOR_ROWS_PER_INPUT * rows.width + _POSTERIOR_BASE_ROWS
    return min(1, wanted / rows.count) if form is KroneckerFisher else 1.0
