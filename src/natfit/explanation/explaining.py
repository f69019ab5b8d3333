"""The way in: read X and the background, choose the method, and lay the result out as X is."""

from typing import Any

import numpy as np

from natfit.explanation.linear import is_linear, linear_shapley
from natfit.explanation.mixtures import EncodedRows, joint_terms
from natfit.explanation.nonlinear import nonlinear_shapley
from natfit.explanation.result import Explanation
from natfit.inference.terms import is_on_log_scale
from natfit.kernels.limits import memory_limit
from natfit.predictor import Predictor
from natfit.predictor.tally import Tally, watching
from natfit.tables import inputs
from natfit.tables.encoding import Encoding, FrameEncoding

_SURELY_FITS = 1 << 26  # Bytes, below which the machine's memory is not worth asking about.


class NoBackground(ValueError):
    def __init__(self, remedy: str) -> None:
        super().__init__(
            "this model has no summary of its training rows to compare a row with, because it was "
            f"saved before natfit 0.3.0 or learned from fewer than five rows at a time. {remedy}"
        )


def has_background(predictor: Predictor) -> bool:
    saved = predictor.background
    if saved is None or saved.rows is not None:
        return saved is not None
    return saved.means is not None and is_linear(predictor) and not joint_terms(predictor.encoding)


def output_count(predictor: Predictor) -> int:
    """How many contributions each cell has."""
    classes = predictor.classes
    return len(classes if classes is not None and len(classes) > 2 else predictor.target.base)


def explain(
    predictor: Predictor,
    X: Any,
    background: Any = None,
    device: str = "cpu",
    tally: Tally | None = None,
) -> Explanation:
    """Far values and new gaps in X are counted in `tally` or, with none, named in a warning."""
    encoding, X = predictor.encoding, inputs.normalise(X)
    references, means = _references(predictor, background)
    _check_size(X.shape, output_count(predictor))
    with watching(encoding, tally) as watch:
        rows = EncodedRows.of(encoding, X, watch.table(X))
        if is_linear(predictor):
            base, contributions = linear_shapley(predictor, rows, references, means, watch)
        else:
            assert references is not None
            base, contributions = nonlinear_shapley(predictor, rows, references, device, watch)
    contributions, classes = _in_order_of(X, encoding, contributions), predictor.classes
    if len(base) == 1 and (classes is not None or predictor.target.is_single):
        return Explanation(base.item(), contributions[..., 0], _scale(predictor), classes, X)
    is_softmax = classes is not None and predictor.target.is_single
    return Explanation(base, contributions, _scale(predictor), classes, X, is_softmax)


def _references(predictor: Predictor, given: Any) -> tuple[EncodedRows | None, np.ndarray | None]:
    """The background's rows, and a linear model's saved means if they apply."""
    encoding, saved, means = predictor.encoding, predictor.background, None
    if given is None:
        if saved is None or not has_background(predictor):
            raise NoBackground("Pass some typical rows as background=, or fit the model again")
        if saved.rows is None:
            return None, saved.means
        given, means = saved.rows.as_input(encoding), saved.means
    elif inputs.is_dask(given):
        raise ValueError("background must be in memory: compute a sample of about 100 rows")
    try:
        table = encoding.table(given)
    except ValueError as error:
        raise ValueError(f"in the background, {error}") from error
    if not len(table):
        raise ValueError("background has no rows")
    return EncodedRows.of(encoding, given, table), means


def _check_size(shape: tuple[int, int], outputs: int) -> None:
    size = 8 * shape[0] * shape[1] * outputs
    if size > _SURELY_FITS and size > memory_limit() / 2:
        raise ValueError(
            f"the contributions of {shape[1]:,} columns to {shape[0]:,} rows would take "
            f"{size / 1e9:,.0f} GB. Explain fewer rows at a time"
        )


def _in_order_of(X: Any, encoding: Encoding, contributions: np.ndarray) -> np.ndarray:
    """A frame may have its columns in another order than the model, and others beside them."""
    if not isinstance(encoding, FrameEncoding):
        return contributions
    if (positions := encoding.positions(X)) == list(range(X.shape[1])):
        return contributions
    placed = np.zeros((*X.shape, contributions.shape[2]))
    placed[:, positions] = contributions
    return placed


def _scale(predictor: Predictor) -> str:
    if predictor.classes is not None:
        return "log odds"
    return "log" if is_on_log_scale(predictor) else "value"
