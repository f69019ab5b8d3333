"""Newton's method, from the fit under the prior to the fit without it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from natfit.objective.floors import TINY
from natfit.objective.linalg import inverse_root, plus_diagonal
from natfit.objective.objective import Objective
from natfit.predictor.unshrunk import MOST_INFLATION, Inverse, inflation_of, rank_tol
from natfit.training.inferring.derivatives import ModelAt, Quadratic

# A step that is below both of these needs no further pass: it is taken on trust, and leaves an
# error of a hundredth of a standard error or so. The first is its squared length in standard
# errors, and the second the most that one parameter's part of it moves any output.
_SHORT_STEP, _SMALL_MOVE = 0.1, 0.25
_RIDGE = 1e-9  # The least, as a share of the information.
_MOST_PASSES = 25  # An ordinary fit takes one or two, and a separated one about six.
# Where the optimum is at infinity, each step divides the information by e. Elsewhere, a short step
# hardly changes it.
_RUNAWAY_RATIO = 1.8


class NoOptimum(Exception):
    """Its argument is the reason."""


class Step(NamedTuple):
    move: np.ndarray
    is_short: bool  # In standard errors.
    is_small: bool  # Whether it is short, and also moves the outputs little.


@dataclass(frozen=True)
class Optimum:
    """`near` was measured one short step before `parameters`, and `inverse` comes from it."""

    parameters: np.ndarray
    near: Quadratic
    inverse: Inverse
    runaways: np.ndarray  # The directions in which the optimum is at infinity.
    gain: np.ndarray  # For each column of the parameters, how far the loss has fallen.


@dataclass(frozen=True)
class Newton:
    """`allowed` holds the directions that a step may take, as in `pooling`."""

    objective: Objective
    start: ModelAt
    allowed: Any
    dispersion: float
    reach: np.ndarray  # About the largest value of each feature.
    rank: float | None  # For a classifier: about how many parameters there are to determine.

    @property
    def single_precision(self) -> bool:
        return self.objective.rounding > 1e-10

    def measure(self, parameters: np.ndarray) -> Quadratic:
        objective = self.objective
        point = ModelAt.at(parameters, objective.model, objective.rows.template)
        return point.quadratic(objective.sum(point.sums, self._batch_rows))

    def step(self, here: Quadratic) -> Step | None:
        """None if the curvature is constant, so that one step is exact whatever it is."""
        if self.objective.model.likelihood.constant_curvature:
            return None
        return self._step(here)

    def solve(self, first: Quadratic, step: Step | None) -> Optimum:
        """From the `first` point, and the `step` there."""
        parameters, here, last, was_short = self.start.parameters, first, first, False
        if step is None:
            return self._finished(parameters, here, first)
        for _ in range(_MOST_PASSES):
            if step.is_short and (step.is_small or was_short):
                return self._finished(parameters, here, first, None if step.is_small else last)
            there = self.measure(parameters + step.move)
            if not there.loss <= here.loss + _SHORT_STEP * self.dispersion:
                step, was_short = self._judged(here, step.move / 2), False
                continue
            parameters, last, here, was_short = parameters + step.move, here, there, step.is_short
            step = self._step(here)
        raise NoOptimum("unsettled")

    def inflation(self, here: Quadratic, rank: float) -> np.ndarray:
        return inflation_of(here.information, len(self.reach), self.start.blocks, rank)

    def _step(self, here: Quadratic) -> Step:
        if self.rank is not None and self._has_prior:
            # Information only falls on the way, so the rest of it would be wasted.
            inflation = self.inflation(here, self.rank)
            if max(inflation[0], inflation[-self.start.blocks :].min()) > MOST_INFLATION:
                raise NoOptimum("no_fit")
        information, gradient, allowed = here.information, here.gradient, self.allowed
        if allowed is not None:
            information, gradient = allowed.T @ information @ allowed, allowed.T @ gradient
        # A ridge at the level of rounding lets Cholesky's method pass over aliased columns.
        ridge = max(rank_tol(self.single_precision), _RIDGE) * information.diagonal() + TINY
        root = inverse_root(plus_diagonal(information, ridge))
        move = -(root @ (root.T @ gradient))
        return self._judged(here, move if allowed is None else allowed @ move)

    def _judged(self, here: Quadratic, move: np.ndarray) -> Step:
        is_short = bool(-np.vdot(here.gradient, move) < _SHORT_STEP * self.dispersion)
        return Step(move, is_short, is_short and (abs(move.T) * self._reaches).max() < _SMALL_MOVE)

    @cached_property
    def _batch_rows(self) -> int:
        return self.start.batch_rows(self.objective.rows)

    @cached_property
    def _has_prior(self) -> bool:
        return bool(self.objective.prior.precisions[0].any())

    @cached_property
    def _reaches(self) -> np.ndarray:
        return self.start.spread(self.reach, 1)

    def _finished(
        self,
        parameters: np.ndarray,
        here: Quadratic,
        first: Quadratic,
        last: Quadratic | None = None,
    ) -> Optimum:
        inverse = Inverse.of(here.information, self.allowed, self.single_precision)
        root, step = inverse.root, -inverse.times(here.gradient)
        runaways = root[:, :0]
        if last is not None:
            ratios, directions = np.linalg.eigh(root.T @ last.information @ root)
            runaways = inverse.beside_unidentified(root @ directions[:, ratios > _RUNAWAY_RATIO])
        gain = first.loss - here.loss - np.vecdot(here.gradient.T, step.T) / 2
        return Optimum(parameters + step, here, inverse, runaways, gain)
