"""Priors that belong to one term: a smooth's roughness, or the covariance of random effects.

MacKay's update λ ← γ / (β‖w‖²) applies to each, and its fixed point is REML. mgcv knows it as the
Fellner-Schall update. For correlated effects γ and ‖w‖² are small matrices.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, combinations, pairwise
from typing import Any, cast

import numpy as np

from natfit.arrays import Array, like, namespace, to_numpy
from natfit.data.rows import Batch
from natfit.model.prior import Prior
from natfit.objective.floors import TINY_DOUBLE
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.objective.sampling import thin
from natfit.posterior.laplace import Laplace
from natfit.posterior.mackay import Decay, DecayStep

# A variance is zero once the data determine this share of each of its weights. The other estimates
# are then within as much of their limits, and γ has not yet been lost to rounding.
LEAST_DETERMINED = 1e-5
_WEAKEST = 1e-10  # The least precision of a weight, for where the model passes through every row.
_LONGEST_STEP = 3.0  # In log λ.
_LOCAL_STEP = 1.0  # Below it the update is near enough to linear for past steps to speed it up.
_MEMORY = 4  # Past steps.
_DIFFERENCE = 1e-3  # In the outputs, for the slope of a row's Fisher information.
# The slope of log det F matters only for levels with few rows, and a sample by leverage keeps all
# of theirs. So it is taken from so many rows for each weight, if that is a share between these.
_ROWS_PER_WEIGHT, _LEAST_SHARE, _MOST_SHARE = 200, 1 / 16, 1 / 4
_MANY_ROWS = 200_000  # With fewer, the whole sum is quick.


@dataclass(frozen=True)
class TermPrior:
    """Each row of `features` has the precision exp(`logs`), scaled by `units` on each side."""

    features: np.ndarray
    units: np.ndarray
    logs: np.ndarray
    term: int | None = None  # Its place in the encoding. None is the λ that the others share.
    by_level: bool = False
    searched: bool = True
    at_zero: int = 0  # In how many directions its variance has fallen to zero.

    @property
    def precision(self) -> np.ndarray:
        return of_eigenvalues(np.exp, self.logs)

    @property
    def is_zero(self) -> bool:
        return self.at_zero == len(self.logs)

    def derivatives(self, width: int) -> Iterator[Any]:
        """Sparse matrices that span the ways in which its part of the precision can change."""
        from scipy.sparse import csr_array

        for first, second in zip(*np.triu_indices(len(self.logs)), strict=True):
            places = self.features[:, first], self.features[:, second]
            half = csr_array((self.units[:, first] * self.units[:, second], places), (width, width))
            yield half + half.T

    def entries(self, values: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """A matrix's blocks over the rows of `features`, scaled by `units`."""
        size = len(self.logs)
        blocks = values(self.features.repeat(size), self.features.repeat(size, axis=0).ravel())
        blocks = blocks.reshape(-1, size, size)
        return blocks * self.units[:, :, None] * self.units[:, None]


@dataclass(frozen=True)
class TermDecay(Decay):
    """A fixed weight decay, plus the terms' own priors.

    Under a flat prior, a text column's levels and the intercept are aliased. `pins` is a precision
    that holds the first level at zero, which changes no prediction.
    """

    terms: tuple[TermPrior, ...] = ()
    pins: Any = 0.0

    @property
    def by_level(self) -> np.ndarray:
        """A mask of the features that are random effects."""
        mask = np.zeros(len(self.units), bool)
        for own in self.terms:
            mask[own.features] |= own.by_level
        return mask

    @property
    def shared(self) -> np.ndarray:
        """A mask of the features that no smooth or group has a prior for."""
        mask = np.ones(len(self.units), bool)
        for own in self.terms:
            mask[own.features] &= own.term is None
        return mask

    def prior(self, model: Model, template: Array) -> Prior:
        diagonal = self.values[self.groups] * self.units + self.pins
        pairs, couplings = [np.empty((2, 0), np.intp)], [np.empty(0)]
        for own in self.terms:
            precision = own.precision
            diagonal[own.features] += own.units**2 * precision.diagonal()
            for pair in combinations(range(len(precision)), 2):
                pairs.append(own.features[:, pair].T)
                couplings.append(own.units[:, pair].prod(axis=1) * precision[pair])
        joined = np.concatenate(pairs, axis=1), np.concatenate(couplings)
        return Prior(model.network, [like(diagonal, template)], *joined)

    @property
    def is_searched_by_term(self) -> bool:
        return any(own.searched for own in self.terms)

    def iteration(self, objective: Objective) -> Any:
        return _TermIteration(objective)


def of_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    if len(matrix) == 1:  # The usual case, in which the decomposition would be most of the work.
        return function(matrix[0])[None]
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T


@dataclass
class _TermIteration:
    """The update for every term at once. Anderson's method allows for their pull on each other."""

    objective: Objective
    _past: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    _damping: float = 1.0
    _is_curved: bool = True  # Whether the curvature may move with the weights.

    def step(self, decay: TermDecay, laplace: Laplace, weights: Array) -> DecayStep:
        searched = [own for own in decay.terms if own.searched]
        update = _Update(self.objective, laplace, weights, self._shift(laplace, weights))
        updated, counts = zip(*map(update.of, searched), strict=True)
        logs, targets = (
            np.concatenate([t.logs.ravel() for t in own]) for own in (searched, updated)
        )
        sizes = [own.logs.size for own in searched]
        # A prior moves the weights by the root of its γ times the change in its logarithm.
        scales = np.sqrt(counts).repeat(sizes)
        falling = np.array([own.is_zero for own in updated]).repeat(sizes)
        step = self._accelerated(logs, targets - logs, scales * ~falling)
        steps = (step[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0)))
        moved = map(_moved, searched, updated, steps)
        terms = tuple(next(moved) if own.searched else own for own in decay.terms)
        change = np.minimum(abs(step), 1)
        # A variance on its way to zero moves few weights, but must get there to be called zero.
        flagged = [old.at_zero != new.at_zero for old, new in zip(searched, updated, strict=True)]
        pending = any(flagged) or (change[falling] == 1).any()
        movement = math.hypot(*np.maximum(scales, 1) * change * ~falling)
        movement = max(movement, 1.0 if pending else 0.0)
        return DecayStep(replace(decay, terms=terms), float(abs(step).max()), movement, flat=False)

    def _shift(self, laplace: Laplace, weights: Array) -> Any:
        """The prior moves the weights, and they move the curvature, so log det F has a slope."""
        model, covariance = self.objective.model, cast(Any, laplace.covariance)
        likelihood = model.likelihood
        if likelihood.constant_curvature or likelihood.shift_invariant or not self._is_curved:
            return 0.0
        slope = log_det_slope(self.objective, weights, covariance)
        self._is_curved = bool(slope.any())
        return to_numpy(covariance.times(slope)).reshape(model.network.shapes[0])

    def _accelerated(self, logs: np.ndarray, step: np.ndarray, scales: np.ndarray) -> np.ndarray:
        loose = scales > 0
        if self._past and abs(step[loose]).max(initial=0) > _LOCAL_STEP:
            # Far from the answer, a step that undoes the last one has overshot.
            last = self._past[-1][1] * scales
            self._damping /= 2 if (step * scales) @ last < -0.8 * (last @ last) else 1
            self._past.clear()
        memory = min(max(int(loose.sum()), 1), _MEMORY)  # More would only mix in the oldest steps.
        self._past = [*self._past[-memory:], (logs, step)]
        if len(self._past) == 1:
            return np.where(loose, self._damping * step, step)
        past = np.array(self._past)
        moves, changes = (past[1:] - past[:-1]).transpose(1, 2, 0)
        mix = np.linalg.lstsq(changes * scales[:, None], step * scales, rcond=1e-4)[0]
        mixed = self._damping * (step - changes @ mix) - moves @ mix
        if (mixed * scales) @ (step * scales) <= 0:
            self._past, mixed = self._past[-1:], self._damping * step
        return np.where(loose, mixed, step)


def _moved(old: TermPrior, new: TermPrior, step: np.ndarray) -> TermPrior:
    """`new`, but only a bounded `step` from `old`."""
    step = step / max(1, abs(step).max() / _LONGEST_STEP)
    return replace(new, logs=old.logs + step.reshape(old.logs.shape))


class _Update:
    def __init__(self, objective: Objective, laplace: Laplace, weights: Array, shift: Any) -> None:
        model, self.covariance = objective.model, cast(Any, laplace.covariance)  # It is exact.
        self.outputs, self.prior = model.free_outputs, objective.prior
        self.weights = to_numpy(weights).astype(np.float64).reshape(model.network.shapes[0])
        self.pulls = self.weights / laplace.noise - shift

    def of(self, own: TermPrior) -> tuple[TermPrior, float]:
        """The updated prior, and its γ."""
        root, inverse_root = (of_eigenvalues(np.exp, side * own.logs) for side in (0.5, -0.5))
        posterior = own.entries(self.covariance.between)
        if len(root) == 1:  # The margins of a smooth share their weights.
            diagonal = to_numpy(self.prior.precisions[0])[own.features]
            shares = (root**2 * own.units**2 / diagonal)[:, :, None]
        else:
            shares = np.eye(len(root))
        # In the coordinates where the prior is the identity: γ for each level, and β‖w‖².
        each = self.outputs * shares - root @ posterior @ root
        left, right = (
            (w[own.features].mT * own.units[:, None]).reshape(-1, len(root)) @ root
            for w in (self.weights, self.pulls)
        )
        squares = left.T @ right
        least = LEAST_DETERMINED * self.outputs * len(each)
        counts = of_eigenvalues(lambda values: np.maximum(values, least / 100), each.sum(axis=0))
        # MacKay's update crawls where each weight is weakly determined. Fisher scoring stretches it
        # by γ over the sum of its squares, in one step to the answer if the levels are alike.
        traces = np.maximum(each.trace(axis1=1, axis2=2), TINY_DOUBLE)
        alike = self.outputs * traces.sum() ** 2 / (traces @ traces + TINY_DOUBLE)
        unit = of_eigenvalues(lambda values: values**-0.5, counts)
        wanted = counts + alike * (unit @ (squares + squares.T) @ unit / 2 - np.eye(len(root)))
        at_zero = round(of_eigenvalues(lambda values: 1.0 * (values <= least), wanted).trace())
        back = inverse_root @ unit
        variance = back @ of_eigenvalues(lambda values: np.maximum(values, least), wanted) @ back.T
        weakest = _WEAKEST / float(own.units.max()) ** 2
        logs = of_eigenvalues(lambda values: np.log(np.maximum(1 / values, weakest)), variance)
        return replace(own, logs=logs, at_zero=at_zero), float(counts.trace())


def log_det_slope(objective: Objective, weights: Array, covariance: Any) -> Array:
    """The gradient of log det(F + Λ) with respect to the weights."""
    share = max(_ROWS_PER_WEIGHT * len(weights) / objective.rows.count, _LEAST_SHARE)
    share = share if share < _MOST_SHARE and objective.rows.count > _MANY_ROWS else 1.0
    return objective.sum(partial(_slope_of_batch, objective.model, weights, covariance, share))


def _slope_of_batch(
    model: Model, weights: Array, covariance: Any, share: float, batch: Batch
) -> Array:
    batch = thin(model, weights, batch, share)
    trace = model.network.forward(weights, batch.inputs)
    up, down = (
        model.likelihood.fisher(trace.outputs + side * _DIFFERENCE, batch.weights).diagonal
        for side in (1, -1)
    )
    ones = namespace(up).ones_like(up[:, :1])
    variances = covariance.variance([batch.inputs], [ones])[:, None]
    return model.network.gradient(trace, variances * (up - down) / (2 * _DIFFERENCE))
