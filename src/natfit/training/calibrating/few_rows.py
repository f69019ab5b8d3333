"""Doubt about the size of the noise, which matters when it was measured on few rows.

A Gaussian of uncertain variance is Student's t. Here it is a mixture of a few Gaussians, so that
its mean and deviation stay finite however few the rows are.
"""

from dataclasses import replace

import numpy as np

from natfit.arrays import to_numpy
from natfit.distributions import NoiseShape
from natfit.model.likelihoods import Gaussian
from natfit.objective.covariance import ExactCovariance
from natfit.objective.curvature import FullFisher
from natfit.predictor import Predictor
from natfit.training.fitting.linear import LinearFit

_ENOUGH_FREEDOM = 30  # From here on, a Gaussian's 90% interval covers 89% or more.
_LEAST_FREEDOM = 1.0
# Held-out residuals come from overlapping fits, and have also chosen when to stop and what to
# blend. In simulations from 8 to 40 rows, about this many were worth one degree of freedom.
_HELD_OUT_ROWS_PER_FREEDOM = 3
# The mixture's variances span all but this much of each tail of their distribution. So many of
# them give Student's quantiles from 1% to 99% to within a few percent.
_TAIL, _COMPONENTS = 0.001, 11
_LOG_SIGNALS = np.arange(-8, 30, 0.5)  # The ratios of signal to noise to average over.
# The beta prior on the share of the target's variance that X explains. A uniform one made intervals
# twice too wide on eight rows with little noise.
_EXPLAINED_PRIOR = (0.5, 0.25)
_RANK_TOL = 1e-12  # A smaller share of the largest eigenvalue is rounding.


def with_held_out_doubt(predictor: Predictor, rows: float) -> Predictor:
    """For a model whose noise was measured on held-out rows."""
    return _with_doubt(predictor, rows / _HELD_OUT_ROWS_PER_FREEDOM)


def with_linear_doubt(predictor: Predictor, fit: LinearFit) -> Predictor:
    """For a linear model whose noise was measured on its own residuals."""
    noise, statistics = predictor.calibrator.noise, predictor.only_member.statistics
    if noise is None or statistics is None or statistics.residual_freedom is None:
        return predictor
    freedom, gaussian = statistics.residual_freedom, isinstance(predictor.likelihood, Gaussian)
    searched = fit.by_evidence and fit.laplace and isinstance(fit.laplace.curvature, FullFisher)
    searched = searched and not statistics.terms
    if freedom < _ENOUGH_FREEDOM and gaussian and searched and fit.splitter.dataset.weight > 2:
        variance, freedom = _over_weight_decays(fit)
        predictor = predictor.calibrated(noise=replace(noise, variance=variance))
    return _with_doubt(predictor, freedom)


def _with_doubt(predictor: Predictor, freedom: float) -> Predictor:
    noise, likelihood = predictor.calibrator.noise, predictor.likelihood
    if noise is None or freedom >= _ENOUGH_FREEDOM or likelihood.fixed_dispersion is not None:
        return predictor
    shares, variances = _student_mixture(max(freedom, _LEAST_FREEDOM))
    if predictor.target.log or type(likelihood) is not Gaussian:
        # Under exp() a heavy tail would rule the mean, and any other family has a shape of its own.
        # So the noise is only widened, by as much as the 90% interval would be.
        heavy = NoiseShape(tuple(shares), tuple(np.sqrt(variances)))
        factor = (heavy.quantile(0.95) / NoiseShape().quantile(0.95)) ** 2
        return predictor.calibrated(noise=replace(noise, variance=noise.variance * factor))
    factor = shares @ variances
    shape = NoiseShape(
        tuple(np.outer(noise.shape.shares, shares).ravel().tolist()),
        tuple(np.outer(noise.shape.spreads, np.sqrt(variances / factor)).ravel().tolist()),
    )
    return predictor.calibrated(noise=replace(noise, variance=noise.variance * factor, shape=shape))


def _student_mixture(freedom: float) -> tuple[np.ndarray, np.ndarray]:
    """The shares and variances of Gaussians, whose precisions are χ² over its `freedom`."""
    from scipy.special import chdtri

    squares = np.geomspace(chdtri(freedom, _TAIL), chdtri(freedom, 1 - _TAIL), _COMPONENTS)
    shares = squares ** (freedom / 2) * np.exp(-squares / 2)
    return shares / shares.sum(), freedom / squares


def _over_weight_decays(fit: LinearFit) -> tuple[np.ndarray, float]:
    """The noise variance and its degrees of freedom, with λ integrated out and not fixed.

    With few rows the evidence often peaks where the model explains nothing, or everything. Each λ
    implies a mean squared error for the fitted weights on new rows. Those are averaged over the
    posterior of λ.
    """
    assert fit.laplace is not None and fit.result is not None
    laplace, rows, units = fit.laplace, fit.splitter.dataset.weight, fit.decay.units
    fisher, penalised = to_numpy(laplace.curvature.statistic), units > 0
    weights = to_numpy(fit.result.x).reshape(len(units), -1)
    gradient = fit.solver.objective.loss_and_gradient(fit.result.x)[1]
    # Integrate the intercept out, and move to axes on which the data and the prior are diagonal.
    cross, flat = fisher[np.ix_(penalised, ~penalised)], np.count_nonzero(~penalised)
    free = fisher[np.ix_(penalised, penalised)]
    free = free - cross @ np.linalg.pinv(fisher[np.ix_(~penalised, ~penalised)]) @ cross.T
    scales = units[penalised, None] ** -0.5
    values, axes = np.linalg.eigh(scales * free * scales.T)
    values = np.maximum(values, 0)[:, None]
    fitted = axes.T @ (weights[penalised] / scales)
    pull = axes.T @ (to_numpy(gradient).reshape(weights.shape)[penalised] * scales)
    decays = (values.sum() / rows / np.exp(_LOG_SIGNALS))[:, None, None]
    moves = -(pull + decays * fitted) / (values + decays)
    squares = 2 * laplace.losses + np.sum(
        moves * (2 * pull + values * moves) + decays * (fitted + moves) ** 2, axis=1
    )
    squares = np.maximum(squares, np.finfo(float).eps * 2 * laplace.losses + 1e-30)
    logs = -(rows - flat) / 2 * np.log(squares).sum(axis=1)
    logs -= weights.shape[1] / 2 * np.log1p(values / decays).sum(axis=(1, 2))
    logs -= np.dot(_EXPLAINED_PRIOR, np.logaddexp(0, [-_LOG_SIGNALS, _LOG_SIGNALS]))
    chances = np.exp(logs - logs.max())
    # New rows vary along each axis that these do, but without the chance extremes of few rows.
    spreads = np.where(values > _RANK_TOL * values.max(), values + values.mean(), 0) / (2 * rows)
    doubts = flat / rows + np.sum(spreads / (values + decays), axis=1)
    errors = squares / (rows - flat) * (1 + doubts) + np.sum(spreads * moves**2, axis=1)
    centre = np.average(np.log(errors), 0, chances)
    scatter = np.average((np.log(errors) - centre) ** 2, 0, chances).mean()
    assert isinstance(laplace.covariance, ExactCovariance)
    root = axes.T @ (to_numpy(laplace.covariance.root)[penalised] / scales)
    stated = 1 + flat / rows + np.sum(spreads * root**2)  # What the posterior will add by itself.
    # The logarithm of a χ² has a variance of about 2 over its degrees of freedom.
    return np.exp(centre) / stated, 2 / (2 / (rows - flat) + scatter)
