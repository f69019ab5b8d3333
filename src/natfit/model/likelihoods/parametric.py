"""Likelihoods with parameters of their own, such as a dispersion, and how those are fitted."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from natfit.distributions import Distribution, Forecast
from natfit.model.likelihoods.base import Likelihood
from natfit.model.targets import Marginal, Target

# Newton's method, in the parameters' logarithms. All are round figures.
_DIFFERENCE = 1e-3  # A shorter one has less bias, now about 1e-7, and more rounding error.
_LONGEST_STEP = 2.0
_MOST_STEPS, _MOST_HALVINGS = 50, 10
_LEAST_CURVATURE = 1e-9
BASELINE_TOL = 0.1  # In standard errors. A baseline's parameters need be no closer.


@dataclass(frozen=True)
class Outcomes:
    """What a model said of some rows, and what came true, in double precision.

    `variances` are the outputs', at unit dispersion, and `factors` multiply the dispersion.
    `leverage` is the share of the rows' freedom that fitting the outputs to them has used up.
    """

    outputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    variances: Any = 0.0
    factors: Any = 1.0
    leverage: float = 0.0
    _kept: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def remembered(self, key: Any, compute: Callable[["Outcomes"], Any]) -> Any:
        """`compute(self)`, for a sum over the rows that many trial parameters share."""
        if key not in self._kept:
            self._kept[key] = compute(self)
        return self._kept[key]


class Limits(NamedTuple):
    """A parameter may be fixed strictly between `low` and `high`, and is fitted within `search`."""

    low: float
    high: float
    search: tuple[float, float]


@dataclass(frozen=True)
class Parametric(Likelihood):
    """A subclass is a dataclass of its parameters, and those that are left as None get fitted.

    While a model trains they hold their latest values, and `free` names them. Its `loss` over
    `noise_variance` is the negative log-likelihood, but for a term that the outputs cannot change.
    """

    free: tuple[str, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    several_targets = False
    limits: ClassVar[dict[str, Limits]] = {}
    # Whether its variance is so often wrong that standard errors should not rest on it.
    robust_variance: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, (low, high, _) in self.limits.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low < float(value) < high):
                span = f"above {low}" if high == math.inf else f"between {low} and {high}"
                raise ValueError(f"{name} must be a number {span}, or None, not {value!r}")

    @property
    def values(self) -> dict[str, Any]:
        """The arguments that would build it again, with nothing left to fit."""
        fields = dataclasses.fields(self)
        return {own.name: getattr(self, own.name) for own in fields if own.repr}

    @property
    def noise_variance(self) -> float:
        """The dispersion φ."""
        return 1.0

    @property
    def reweights(self) -> bool:
        """Whether fitting its parameters changes `loss`, and so the best weights."""
        return bool(self.free)

    def first_guesses(self, target: Any) -> dict[str, Any]:
        """Where each parameter's search begins."""
        return {}

    def started(self, target: Target, earlier: Likelihood | None = None) -> Self:
        guesses = self.first_guesses(target)
        if isinstance(earlier, type(self)):
            guesses = {name: getattr(earlier, name) for name in guesses}
        free = {name: value for name, value in guesses.items() if getattr(self, name) is None}
        return replace(self.rescaled(1 / target.scale), **free, free=tuple(free))

    def in_own_units(self, target: Target) -> Self:
        return self.rescaled(target.scale).fixed()

    def fixed(self) -> Self:
        return replace(self, free=())

    def loosened(self) -> Self:
        """For a baseline, whose wider errors the values fixed for a model may not suit."""
        return replace(self, free=tuple(self.limits) or self.free)

    def for_unseen_rows(self) -> Self:
        """Ready to be fitted to held-out outputs, whose own errors some parameter must take up."""
        return self

    def rescaled(self, factor: Any) -> Self:
        """For targets that are `factor` times as large."""
        return self

    @abstractmethod
    def distribution(self, target: Any, forecast: Forecast) -> Distribution: ...

    @abstractmethod
    def log_likelihood(self, outcomes: Outcomes) -> float:
        """The weighted sum of the log densities of the encoded targets."""

    def forecast_of(self, outcomes: Outcomes) -> Forecast:
        noise = self.noise_variance
        return Forecast(outcomes.outputs, noise * outcomes.variances, noise * outcomes.factors)

    # Fitting the free parameters.

    @property
    def coordinates(self) -> np.ndarray:
        return np.log([getattr(self, name) for name in self.free])

    def at(self, coordinates: np.ndarray) -> Self:
        """With the free parameters at `coordinates`, or as near as they may go."""
        values = np.exp(coordinates).tolist()
        return replace(self, **dict(zip(self.free, values, strict=True)))

    def within_bounds(self, coordinates: np.ndarray) -> np.ndarray:
        """The nearest coordinates that the search may go to."""
        return np.clip(coordinates, *np.log([self.limits[name].search for name in self.free]).T)

    def fitted(self, outcomes: Outcomes, tol: float) -> tuple[Self, float]:
        """With the likeliest free parameters, and how many standard errors they have moved.

        Newton's method goes on until a step is shorter than `tol` standard errors.
        """
        if not self.free:
            return self, 0.0
        profile, point, moved = self.profile(outcomes), self.within_bounds(self.coordinates), 0.0
        value = profile(point)
        for _ in range(_MOST_STEPS):
            step, length = self._newton_step(point, *self.slopes(profile, outcomes, point, value))
            if length <= tol:
                point, moved = self.within_bounds(point + step), math.hypot(moved, length)
                break
            for halving in range(_MOST_HALVINGS):
                trial = self.within_bounds(point + step / 2**halving)
                if (found := profile(trial)) > value:
                    point, value, moved = trial, found, math.hypot(moved, length / 2**halving)
                    break
            else:
                break
        return self.at(point), moved

    def profile(self, outcomes: Outcomes) -> Callable[[np.ndarray], float]:
        """What `fitted` maximises, as a function of the coordinates.

        Outputs that were fitted to these rows make them look tamer than they are. The evidence's
        term −½ log det F allows for that (Cox and Reid's adjustment), here with equal leverages.
        """

        def adjusted(coordinates: np.ndarray) -> float:
            trial = self.at(coordinates)
            log_det = outcomes.leverage and outcomes.leverage * trial.log_information(outcomes)
            return trial.log_likelihood(outcomes) - log_det / 2

        return adjusted

    def log_information(self, outcomes: Outcomes) -> float:
        """Summed over the rows, to within a constant."""
        information = self.fisher(outcomes.outputs, None).diagonal / self.noise_variance
        return (outcomes.weights @ np.log(information)).item()

    def slopes(
        self,
        profile: Callable[[np.ndarray], float],
        outcomes: Outcomes,
        point: np.ndarray,
        value: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of `profile` at `point`, and minus its Hessian, by central differences."""
        steps = _DIFFERENCE * np.eye(len(point))
        up, down = (np.array([profile(point + sign * own) for own in steps]) for sign in (1, -1))
        bends = np.diag(2 * value - up - down)
        for i, j in combinations(range(len(point)), 2):
            bends[i, j] = bends[j, i] = up[i] + up[j] - value - profile(point + steps[i] + steps[j])
        return (up - down) / (2 * _DIFFERENCE), bends / _DIFFERENCE**2

    def _newton_step(
        self, point: np.ndarray, gradient: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The step, which leaves a parameter at a bound that it presses on, and its length."""
        loose = self.within_bounds(point + _DIFFERENCE**3 * np.sign(gradient)) != point
        values, vectors = np.linalg.eigh(curvature[np.ix_(loose, loose)])
        step = np.zeros(len(point))
        step[loose] = vectors @ (gradient[loose] @ vectors / (abs(values) + _LEAST_CURVATURE))
        step /= max(1, abs(step).max() / _LONGEST_STEP)
        return step, math.sqrt(max(gradient @ step, 0))


@dataclass(frozen=True)
class RealFamily(Parametric):
    """A family for one number, whose baseline is the same family with a constant output."""

    tasks = ("regress",)
    noise_parameter: ClassVar[str | None] = None  # The name of the one that sets the dispersion.

    @property
    def fixed_dispersion(self) -> float | None:
        return None if self.noise_parameter in (None, *self.free) else self.noise_variance

    @abstractmethod
    def encoded(self, forecast: Forecast) -> Any:
        """The `RealDistribution` of the encoded targets, with a column for them."""

    def implied_dispersion(self, losses: Any, freedom: float) -> Any:
        return np.full(np.shape(losses), self.noise_variance)

    def log_likelihood(self, outcomes: Outcomes) -> float:
        predictive, weights = self.encoded(self.forecast_of(outcomes)), outcomes.weights
        return -predictive.loss(outcomes.targets, weights) * float(weights.sum())

    def marginal(self, target: Any, truth: np.ndarray, weights: np.ndarray) -> Marginal:
        targets, weights = target.encode(truth[weights > 0]), weights[weights > 0]
        outputs = self.constant_outputs(targets, weights, 1)
        outcomes = Outcomes(np.tile(outputs, (len(targets), 1)), targets, weights)
        return Marginal(outputs, likelihood=self.loosened().fitted(outcomes, BASELINE_TOL)[0])

    def baseline(self, target: Any, marginal: Marginal, rows: int) -> Distribution:
        own, outputs = marginal.likelihood, np.tile(marginal.mean, (rows, 1))
        return own.distribution(target, Forecast(outputs, dispersion=own.noise_variance))
