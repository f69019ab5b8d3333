"""The centres' weights at the posterior's mode, under any likelihood.

With K = LLᵀ the centres' covariance, weights L⁻ᵀu have a white prior on u. The centres are spread
as the rows are, so LᵀL gives the curvature in u without a pass over the rows. That preconditions
the descent, as in FALKON (Rudi, Carratino and Rosasco).
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from natfit.optimize import minimize
from natfit.predictor.gaussian_process import covariances

_JITTER = 1e-3  # On the centres' variances, so that single precision can solve with them.
_STEPS = 16  # From 10 to 25, the blend's held-out loss hardly moved.
_FLATTENING = 0.1  # A guess at how far the curvature falls from the start, as the fit grows sure.
_FLOOR = 1e-12  # Smaller factors would make subnormal products, which are ten times as slow.
_ROWS_AT_ONCE = 256  # So that the kernel's passes over them stay in cache.

Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def mode(
    points: np.ndarray,
    centres: np.ndarray,
    power: float,
    loss: Loss,
    outputs: int,
    ridge: float,
) -> np.ndarray:
    """The w with the least loss(Cw) + ½ ridge · wᵀKw, where C is between points and centres.

    `loss` gives the rows' losses and their gradient, and has a curvature of about 1 at zero.
    """
    count = len(centres)
    if not count:
        return np.zeros((0, outputs), np.float32)
    cross = np.empty((len(points), count), np.float32)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        cross[span] = covariances(points[span], centres, power) + _FLOOR
    precise = centres.astype(np.float64)
    prior = _flushed(_root(covariances(precise, precise, power), _JITTER))
    curvature, _ = lapack.slauum(prior, lower=True)
    curvature *= _FLATTENING * len(points) / count
    scaling = _root(curvature.T, ridge + _JITTER)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        white = _solve(scaling, scaled, transposed=True)
        losses, errors = loss(cross @ _solve(prior, white, transposed=True))
        gradient = _solve(prior, cross.T @ _flushed(errors)) + ridge * white
        value = losses.sum(dtype=np.float64) + ridge / 2 * float(np.vdot(white, white))
        return value, _solve(scaling, gradient)

    with np.errstate(over="ignore", invalid="ignore"):  # A line search may step too far.
        best = minimize(objective, np.zeros((count, outputs), np.float32), max_iter=_STEPS).x
    return _solve(prior, _solve(scaling, best, transposed=True), transposed=True)


def _flushed(values: np.ndarray) -> np.ndarray:
    """In single precision, with zeros for the tiniest."""
    return (values * (abs(values) > _FLOOR)).astype(np.float32)


def _root(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """The lower Cholesky factor of matrix + ridge · I, from the upper triangle, in its place."""
    matrix[np.diag_indices_from(matrix)] += ridge
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _solve(root: np.ndarray, values: np.ndarray, transposed: bool = False) -> np.ndarray:
    return np.ascontiguousarray(blas.strsm(1.0, root, values, lower=True, trans_a=transposed))
