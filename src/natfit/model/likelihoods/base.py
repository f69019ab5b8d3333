"""The Likelihood seam: all that depends on whether the target is a class, a count or a Gaussian."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from natfit.arrays import Array
from natfit.distributions import ClassDistribution, Distribution, Forecast
from natfit.model.row_fisher import RowFisher
from natfit.model.targets import Marginal, Quantity

# What `loss=` can name. Each is given the usual likelihood for the target.
LOSSES: dict[str, Callable[["Likelihood"], "Likelihood"]] = {}

# Each row's posterior variance of direction · outputs, given a direction for each row.
Variance: TypeAlias = Callable[[np.ndarray], np.ndarray]

_LEAST_DISPERSION = 1e-30  # For a perfect fit, whose residuals are still divided by it.


class Likelihood(ABC):
    """Outputs are (rows, k). `weights` is one number for each row, or None for ones.

    A subclass registers under `name`, for `loss=`. With only `loss` and `fisher` it is a way to
    train, and predictions come from the usual likelihood for the target. With `distribution` too,
    it states the predictions itself, and needs `@stored` to be saved.
    """

    name: ClassVar[str]
    # Whether adding one number to all of a row's outputs changes nothing.
    shift_invariant: ClassVar[bool] = False
    # Whether the loss is taken at unit dispersion, and the true one is estimated from the fit.
    has_noise: ClassVar[bool] = False
    # Whether the Fisher matrix is the same at all outputs, so that it is measured only once.
    constant_curvature: ClassVar[bool] = False
    # The part of each output's negative log-likelihood that `loss` leaves out.
    constant: ClassVar[float] = 0.0
    # The values of y that `refuses` lets through, in words that complete "y must be".
    support: ClassVar[str] = "finite"
    tasks: ClassVar[tuple[str, ...]] = ("classify", "regress")
    several_targets: ClassVar[bool] = True  # Whether y may have several columns.
    # Why the likelihood may have no maximum.
    no_maximum: ClassVar[str] = "the classes are separable, wholly or in part"

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name, LOSSES[name] = name, lambda usual: cls()

    def describe(self) -> dict[str, Any]:
        """Its name and its own numbers, as JSON."""
        numbers = {key: own for key, own in vars(self).items() if isinstance(own, Real)}
        return {"name": self.name} | {key: float(own) for key, own in numbers.items()}

    # Training, on NumPy arrays or tensors.

    @abstractmethod
    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        """Weighted losses, to be summed, and their gradient with respect to the outputs."""

    @abstractmethod
    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        """The covariance of the gradient when targets are drawn from the model."""

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        # With an exponential family's natural parameters as outputs, Hessian and Fisher agree.
        return self.fisher(outputs, weights).product(vectors)

    def implied_dispersion(self, losses: Any, freedom: float) -> Any:
        """The noise variance that summed `losses` imply, with so many degrees of freedom left."""
        if not self.has_noise or freedom < 1e-6:
            return np.ones_like(losses)  # A standardised target's own variance.
        return np.maximum(2 * losses / freedom, _LEAST_DISPERSION)

    def residuals(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Pearson's residuals, whose variance is the dispersion."""
        return -self.loss(outputs, targets, None)[1] / np.sqrt(self.fisher(outputs, None).diagonal)

    def information(self, base: np.ndarray) -> float:
        """A row's Fisher information at the `base` outputs, if that may be far from 1."""
        return 1.0

    def null_variance(self, base: np.ndarray, truth: Callable[[], Any]) -> float:
        """How far the targets lie from `base`, as a variance of the outputs, if not about 1.

        `truth` gives the outputs that know nothing of X, the targets and the weights, of some rows.
        """
        return 1.0

    # Parameters of its own, which only a `Parametric` one has.

    def started(self, target: Any, earlier: "Likelihood | None" = None) -> Self:
        """Ready to train, with a first value for each open parameter: `earlier`'s, if given."""
        return self

    def fixed(self) -> Self:
        """With nothing left to fit."""
        return self

    def in_own_units(self, target: Any) -> Self:
        """As the user would write it."""
        return self

    @property
    def fixed_dispersion(self) -> float | None:
        """The dispersion, if it has noise and the user has said how much."""
        return None

    # The target.

    def refuses(self, y: np.ndarray) -> np.ndarray:
        """Which of a regression's values lie outside the `support`."""
        return np.zeros(y.shape, bool)

    def bulk(self, y: np.ndarray) -> np.ndarray:
        """`y`, with any values pulled in that should not sway its mean and spread."""
        return y

    def base_outputs(self, target: Any) -> np.ndarray:
        """The outputs that knowing nothing about X would give."""
        return target.base

    def quantity(self, mean: np.ndarray, scale: np.ndarray) -> Quantity:
        """How to encode a regression's y, which has this mean and spread."""
        return Quantity(mean, scale, np.zeros(len(mean)))

    def link(self, means: np.ndarray) -> np.ndarray:
        """The outputs at which the targets have these means."""
        return means

    def inverse_link(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        """The `count` outputs that fit best, if every row must have the same."""
        return self.link(np.average(targets, 0, weights))

    def least_miss(self, targets: np.ndarray) -> float:
        """A loss that a fit's total can fall below only if no finite fit is the best."""
        return -np.inf

    # Prediction.

    def output_variances(self, outputs: np.ndarray, variance: Variance) -> np.ndarray:
        """The posterior variances that bear on a prediction: by default, each output's."""
        units = (np.tile(unit, (len(outputs), 1)) for unit in np.eye(outputs.shape[1]))
        return np.stack([variance(unit) for unit in units], axis=1)

    def log_odds(self, target: Any, outputs: np.ndarray) -> np.ndarray:
        """For classes: the log odds of each against all the others."""
        distribution = self.distribution(target, Forecast(outputs))
        assert isinstance(distribution, ClassDistribution)
        return distribution.log_odds

    def odds_variances(self, target: Any, outputs: np.ndarray, variance: Variance) -> np.ndarray:
        """The posterior variances of `log_odds`, each of which by default rests on one output."""
        step = np.sqrt(self.output_variances(outputs, variance))
        low, middle, high = (self.log_odds(target, outputs + sign * step) for sign in (-1, 0, 1))
        return ((low - middle) ** 2 + (high - middle) ** 2) / 2

    def moderate(self, outputs: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Outputs that predict as the mean over Gaussian ones with these variances would."""
        return outputs

    def mean(self, target: Any, outputs: np.ndarray) -> np.ndarray:
        """A regression's mean, in the target's own units, where it does not depend on the noise."""
        return target.decode(self.inverse_link(outputs))

    def distribution(self, target: Any, forecast: Forecast) -> Distribution:
        raise NotImplementedError(f"{type(self).__name__} only trains")

    def marginal(self, target: Any, truth: np.ndarray, weights: np.ndarray) -> Marginal:
        return target.marginal(truth, weights)

    def baseline(self, target: Any, marginal: Marginal, rows: int) -> Distribution:
        """The predictions of someone who knows only the target's `marginal` distribution."""
        return target.baseline(marginal, rows)
