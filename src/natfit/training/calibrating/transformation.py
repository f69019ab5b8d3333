"""Fitting the transformation that makes a target Gaussian, by penalised maximum likelihood.

A row's normal score is linear in the slopes of the two broken lines. The parameters are those
slopes' logarithms, so the lines always rise and quantiles never cross.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from natfit.distributions import NoiseShape
from natfit.distributions.support import Support
from natfit.distributions.transformed import (
    BrokenLine,
    Transformation,
    TransformedNormal,
    log_normal_mass,
)

# In spreads. They are close in the middle, where the rows are, and reach the wildest of tails.
_RESIDUAL_KNOTS = 0.6 * np.sinh(np.linspace(-4.5, 4.5, 21))
_FINE_KNOTS = 0.6 * np.sinh(np.linspace(-4.5, 4.5, 61))  # For a line that is given, not fitted.
_VALUE_SCORES = np.linspace(-2.5, 2.5, 12)  # The target's quantiles at these are its knots.
_OFFSET_LEVELS = np.linspace(0.01, 0.99, 5)  # Quantiles of the prediction: the offset's knots.
# Priors, as the precision of a step from one parameter to the next and that of the parameter
# itself. Tighter ones suit small tables. These were chosen by pinball loss on 16 public tables.
_RESIDUAL_PRIOR, _VALUE_PRIOR, _OFFSET_PRIOR = (4.0, 0.02), (2.0, 0.01), (2.0, 0.1)
_VALUE_SHARE = math.exp(-2)  # Of the target's own normal score, before any row is seen.
_LEAST_RISE, _OUTER_RISE = 0.01, 0.3  # Of that score: between two knots, and past the last.
_WIDEST_CELL = 1e-4  # In spreads. A narrower cell's probability is taken from the density.
_NODES = np.linspace(-4.5, 4.5, 25)  # Normal scores, to integrate over the target by.
_MOST_STEPS, _HALVINGS = 40, 6
_LEAST_GAIN = 0.05  # In nats over all the rows, to go on for.
_LONGEST_STEP = 2.0  # In the logarithm of a slope. The quadratic model holds no farther.


class Predicted(NamedTuple):
    """Targets, beside the mean and the deviation from a model that never saw them."""

    values: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    weights: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Predicted":
        return Predicted(*(own[rows] for own in self))


Place = Callable[[Transformation, Predicted], TransformedNormal]


def as_transformation(shape: NoiseShape, knots: np.ndarray = _FINE_KNOTS) -> Transformation:
    """The noise that a mixture of Gaussians describes, and nothing more."""
    from scipy.special import ndtri

    scores = ndtri(np.maximum(shape.cdf(-abs(knots)), 1e-300))
    return Transformation(BrokenLine(knots, -np.sign(knots) * scores))


@dataclass(frozen=True)
class TransformationFit:
    """The parameters are the log slopes in the residual and in the value, and then an offset.

    The offset is a broken line in the prediction. It is not kept: the mean takes its place.
    """

    support: Support
    value_knots: np.ndarray
    offset_knots: np.ndarray
    prior_mean: np.ndarray
    prior_precision: np.ndarray

    @classmethod
    def of(cls, rows: Predicted, support: Support, shape: NoiseShape) -> "TransformationFit":
        """With few rows, the fit stays near `shape`."""
        knots, rises = _value_knots(rows, support)
        offset_knots = np.unique(np.quantile(rows.centres, _OFFSET_LEVELS))
        noise = as_transformation(shape, _RESIDUAL_KNOTS).of_residual
        means = (
            np.log(np.maximum(np.diff(noise.heights), _LEAST_RISE) / np.diff(noise.knots)),
            np.log(_VALUE_SHARE * rises / np.diff(knots)),
            np.zeros(len(offset_knots)),
        )
        sizes, priors = list(map(len, means)), (_RESIDUAL_PRIOR, _VALUE_PRIOR, _OFFSET_PRIOR)
        smoothing, ridge = np.repeat(priors, sizes, axis=0).T
        within = np.diff(np.repeat(range(3), sizes)) == 0
        steps = np.diff(np.eye(sum(sizes)), axis=0)
        precision = (steps.T * smoothing[1:] * within) @ steps + np.diag(ridge)
        return cls(support, knots, offset_knots, np.concatenate(means), precision)

    def solve(self, rows: Predicted, start: np.ndarray | None = None) -> np.ndarray:
        """With a free offset, which is quick, since the design stays the same."""
        design = self._design(rows, partial(self._basis, rows))
        return self._descend(lambda x: design, self.prior_mean if start is None else start)

    def solve_matched(self, rows: Predicted, start: np.ndarray, place: Place) -> np.ndarray:
        """With the offsets that the means imply, as `place` finds them."""
        return self._descend(partial(self._matched_design, rows, place), start)

    def cost_of_matching(self, rows: Predicted, x: np.ndarray, place: Place) -> float:
        """How much the loss for each row rises when the means take the free offset's place."""
        offsets = place(self.transformation(x), rows).offsets
        free = self._design(rows, partial(self._basis, rows))
        matched = self._design(rows, partial(self._basis, rows, offset=False), -offsets)
        coefficients = self._coefficients(x)
        return (matched.loss(coefficients) - free.loss(coefficients)) / rows.weights.sum()

    def _descend(self, design_at: Callable[[np.ndarray], "_Design"], x: np.ndarray) -> np.ndarray:
        """By Gauss-Newton steps, halved until they help."""
        value = self._objective(design := design_at(x), x)
        for _ in range(_MOST_STEPS):
            coefficients = self._coefficients(x)
            gradient, hessian = design.derivatives(coefficients)
            chain = np.where(np.arange(len(x)) < self._slopes, coefficients, 1)
            gradient = chain * gradient + self.prior_precision @ (x - self.prior_mean)
            hessian = np.outer(chain, chain) * hessian + self.prior_precision
            step = np.linalg.solve(hessian, gradient)
            if step @ gradient < 2 * _LEAST_GAIN:
                break
            step /= max(abs(step[: self._slopes]).max() / _LONGEST_STEP, 1)
            for trial in (x - step / 2**halving for halving in range(_HALVINGS)):
                if (lower := self._objective(design := design_at(trial), trial)) < value:
                    break
            if not (gain := value - lower) > 0:
                break
            x, value = trial, lower
            if gain < _LEAST_GAIN:
                break
        return x

    def transformation(self, x: np.ndarray) -> Transformation:
        slopes = np.split(np.exp(x[: self._slopes]), [len(_RESIDUAL_KNOTS) - 1])
        pairs = zip((_RESIDUAL_KNOTS, self.value_knots), slopes, strict=True)
        return Transformation(*(BrokenLine(k, _ramps(k, k) @ own) for k, own in pairs))

    @property
    def _slopes(self) -> int:
        return len(self.prior_mean) - len(self.offset_knots)

    def _coefficients(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([np.exp(x[: self._slopes]), x[self._slopes :]])

    def _objective(self, design: "_Design", x: np.ndarray) -> float:
        distance = x - self.prior_mean
        return design.loss(self._coefficients(x)) + distance @ self.prior_precision @ distance / 2

    def _design(
        self, rows: Predicted, basis: Callable[[np.ndarray], np.ndarray], shifts: Any = 0.0
    ) -> "_Design":
        """At each row's latent value, the score is `basis` times the coefficients + `shifts`."""
        values, weights, shifts = rows.values, rows.weights, np.zeros(len(rows.values)) + shifts
        ends = np.stack(self.support.cell(values))
        exact = (ends[1] - ends[0] < _WIDEST_CELL * rows.spreads) & ~np.isin(
            values, self.support.atoms
        )
        bases = np.stack([basis(np.where(np.isinf(own) | exact, values, own)) for own in ends])
        slopes = (
            _within((values - rows.centres) / rows.spreads, _RESIDUAL_KNOTS)
            / rows.spreads[:, None],
            _within(values, self.value_knots),
            np.zeros((len(values), len(self.offset_knots))),
        )
        return _Design(
            bases[0, exact],
            shifts[exact],
            np.hstack(slopes)[exact],
            weights[exact],
            bases[:, ~exact],
            np.where(np.isinf(ends), ends, shifts)[:, ~exact],
            weights[~exact],
        )

    def _matched_design(self, rows: Predicted, place: Place, x: np.ndarray) -> "_Design":
        """Near `x`, the offset that keeps a row's mean is linear in the coefficients.

        The mean is the integral of Φ(offset − score) over the target. To keep it, the offset must
        move as the score does on average, with φ(offset − score) as the weight.
        """
        from scipy.special import ndtr

        matched = place(self.transformation(x), rows)
        values, middles = matched.quantile(ndtr(_NODES)), (_NODES[1:] + _NODES[:-1]) / 2
        weights = (np.diff(values) + 1e-12 * rows.spreads[:, None]) * np.exp(-(middles**2) / 2)
        basis = partial(self._basis, rows, offset=False)
        nodes = zip(
            weights.T / weights.sum(axis=1), (values[:, 1:] + values[:, :-1]).T / 2, strict=True
        )
        average = sum(weight[:, None] * basis(latent) for weight, latent in nodes)
        shifts = average @ self._coefficients(x) - matched.offsets
        return self._design(rows, lambda latent: basis(latent) - average, shifts)

    def _basis(self, rows: Predicted, latent: np.ndarray, offset: bool = True) -> np.ndarray:
        knots = self.offset_knots
        hats = (np.interp(rows.centres, knots, unit) for unit in np.eye(len(knots)))
        return np.column_stack(
            [
                _ramps((latent - rows.centres) / rows.spreads, _RESIDUAL_KNOTS),
                _ramps(latent, self.value_knots),
                *(hats if offset else np.zeros((len(knots), len(latent)))),
            ]
        )


class _Design(NamedTuple):
    """What multiplies the coefficients, for rows that have a density and for those in a cell."""

    points: np.ndarray  # It gives the score,
    point_shifts: np.ndarray  # with this added,
    slopes: np.ndarray  # and this gives its slope in the target.
    point_weights: np.ndarray
    ends: np.ndarray  # These give the scores at the lower and upper ends of the cells,
    end_shifts: np.ndarray  # with these added, which are infinite at a bound.
    cell_weights: np.ndarray

    def loss(self, coefficients: np.ndarray) -> float:
        scores = self.points @ coefficients + self.point_shifts
        densities = np.log(self.slopes @ coefficients) - scores**2 / 2
        masses = log_normal_mass(*(self.ends @ coefficients + self.end_shifts))
        return -float(self.point_weights @ densities + self.cell_weights @ masses)

    def derivatives(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient and its Hessian, which is never negative."""
        points, weights = self.points, self.point_weights
        relative = self.slopes / (self.slopes @ coefficients)[:, None]
        gradient = (
            weights * (points @ coefficients + self.point_shifts)
        ) @ points - weights @ relative
        hessian = (points.T * weights) @ points + (relative.T * weights) @ relative

        ends, weights = self.ends @ coefficients + self.end_shifts, self.cell_weights
        scores = np.where(np.isinf(ends), 0, ends)
        pulls = np.exp(-(ends**2) / 2 - log_normal_mass(*ends)) / math.sqrt(2 * math.pi)
        pulls[1] *= -1
        each = np.einsum("er,erk->rk", pulls, self.ends)
        hessian += (each.T * weights) @ each
        for basis, factors in zip(self.ends, weights * pulls * scores, strict=True):
            hessian -= (basis.T * factors) @ basis
        return gradient + weights @ each, hessian


def _value_knots(rows: Predicted, support: Support) -> tuple[np.ndarray, np.ndarray]:
    """The knots, with a pair around each atom, and how the target's normal score rises between."""
    from scipy.special import ndtr, ndtri

    values, atoms, half = np.sort(rows.values), np.array(support.atoms), support.half_width
    quantiles = np.quantile(values, ndtr(_VALUE_SCORES), method="lower")
    quantiles = quantiles[~np.isin(quantiles, atoms)] + 0.5 * support.whole
    knots = np.unique(np.concatenate([quantiles, atoms - half, atoms + half]))
    scores = ndtri((np.searchsorted(values, knots, "right") + 0.5) / (len(values) + 1))
    rises = np.maximum(np.diff(scores), _LEAST_RISE)
    gaps = np.diff(knots, prepend=knots[0], append=knots[-1])
    before, after = np.maximum([gaps[1], gaps[-2]], values.std())
    knots = np.concatenate([[knots[0] - before], knots, [knots[-1] + after]])
    return knots, np.pad(rises, 1, constant_values=_OUTER_RISE)


def _ramps(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How far the way from the middle knot to `x` runs along each piece of a broken line."""
    starts, ends = np.append(-np.inf, knots[1:-1]), np.append(knots[1:-1], np.inf)
    return np.clip(x[:, None], starts, ends) - np.clip(knots[len(knots) // 2], starts, ends)


def _within(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.searchsorted(knots[1:-1], x, "right")[:, None] == np.arange(len(knots) - 1)
