"""Classes that have an order: the proportional-odds model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from natfit import kernels
from natfit.arrays import Array, like, namespace
from natfit.distributions import ClassDistribution, Forecast
from natfit.model.likelihoods.base import Likelihood
from natfit.model.likelihoods.classes import Bernoulli
from natfit.model.likelihoods.parametric import Outcomes, Parametric
from natfit.model.likelihoods.shared import SharesInformation
from natfit.model.row_fisher import IndependentFisher, RowFisher, row_sums, weigh
from natfit.model.targets import Classes
from natfit.schema import stored

MOST_ORDERED_CLASSES = 200  # With more, the target is a number in all but name.
_BEYOND = 1e30  # The cut points outside the first class and the last. Infinity would give NaN.
_LEAST_GAP = 1e-6  # Between two cut points.
_LEAST_SHARE = 1e-9  # Of the rows on one side of a cut point, which keeps its log odds finite.


@stored("ordinal", "order cut_points ranks free")
@dataclass(frozen=True)
class Ordinal(Parametric, SharesInformation, name="ordinal"):
    """One output for all the classes: P(y ≤ k) = σ(cₖ − output), with rising cut points c.

    Parameters
    ----------
    order : list, optional
        The classes, from the lowest to the highest. By default it is the order of y's ordered
        `Categorical` or `Enum`, or else that of its numbers.
    cut_points : list of float, optional
        One between each two neighbours in `order`. By default they are fitted.

    Examples
    --------
    >>> from natfit import LinearClassifier
    >>> X, y = [[0], [2], [4]] * 6, ["low", "fair", "good"] * 6
    >>> model = LinearClassifier(1, loss=Ordinal(["low", "fair", "good"])).fit(X, y)
    >>> model.predict([[0], [2], [4]]).tolist()
    ['low', 'fair', 'good']
    """

    order: Any = None
    cut_points: Any = None
    # The place in `order` of each of the sorted classes.
    ranks: tuple[int, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    tasks = ("classify",)

    def __post_init__(self) -> None:
        for name in ("order", "cut_points"):
            if (values := getattr(self, name)) is not None:
                if np.ndim(values) != 1:
                    raise ValueError(f"{name} must be a list, not {values!r}")
                object.__setattr__(self, name, tuple(np.asarray(values).tolist()))
        cuts = self.cut_points or ()
        if not all(isinstance(cut, Real) for cut in cuts) or not (self._gaps(cuts) > 0).all():
            raise ValueError(f"cut_points must be numbers that rise, not {list(cuts)}")

    # The target.

    def first_guesses(self, target: Classes) -> dict[str, Any]:
        """The cut points that give each class its share of the rows."""
        logits = target.base if len(target.base) > 1 else np.append(0, target.base)
        below = kernels.softmax(logits[None])[0, np.argsort(self.ranks)].cumsum()[:-1]
        return {"cut_points": np.log(below / (1 - below))}

    def started(self, target: Any, earlier: Likelihood | None = None) -> Self:
        if isinstance(earlier, Ordinal):
            own = replace(self, order=earlier.order, ranks=earlier.ranks)
            free = ("cut_points",) * (self.cut_points is None)
            return replace(own, cut_points=self.cut_points or earlier.cut_points, free=free)
        labels = target.labels.tolist()
        order = _ordered(labels, self.order or target.order)
        if self.cut_points is not None and len(self.cut_points) != len(labels) - 1:
            raise ValueError(f"{len(labels)} classes need {len(labels) - 1} cut_points")
        ranks = tuple(order.index(label) for label in labels)
        return Parametric.started(replace(self, order=order, ranks=ranks), target)

    def base_outputs(self, target: Any) -> np.ndarray:
        return np.zeros(1)

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        """A logistic variable's mean is near that of the middles of the rows' intervals."""
        cuts = np.array(self.cut_points)
        shares = np.bincount(self._ranked(targets), weights, len(cuts) + 1) / weights.sum()
        below = np.clip(shares.cumsum()[:-1], _LEAST_SHARE, 1 - _LEAST_SHARE)
        return np.average(cuts - np.log(below / (1 - below)), weights=below * (1 - below))[None]

    def least_miss(self, targets: np.ndarray) -> float:
        return float(np.log(2))

    # Training.

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        # σ(u) − σ(l) = σ(u)·σ(−l)·(1 − exp(l − u)), in which nothing cancels.
        ranks = self._ranked(targets)
        lower, upper = self._ends(outputs, ranks)
        zeros = namespace(outputs).zeros_like(outputs)
        too_high, down = kernels.binary_cross_entropy(-upper, zeros, None)
        too_low, up = kernels.binary_cross_entropy(lower, zeros, None)
        narrowness = like(-np.log(-np.expm1(-self._gaps(self.cut_points))), outputs)[ranks]
        losses = (too_high + too_low).reshape(outputs.shape) + narrowness[:, None]
        return weigh(losses, weights), weigh(down - up, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(row_sums(self._cut_information(outputs)), weights))

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        lower, upper = self._ends(outputs, self._ranked(targets))
        return weigh((_density(lower) + _density(upper)) * vectors, weights)

    def _cut_information(self, outputs: Array) -> Array:
        """Each cut point's part in a row's information: its density times its two classes."""
        logits = like(self._edges, outputs) - outputs
        below = kernels.sigmoid(logits)
        return _density(logits)[:, 1:-1] * (below[:, 2:] - below[:, :-2])

    def _ranked(self, targets: Array) -> Array:
        xp = namespace(targets)
        indices = targets if targets.ndim == 1 else xp.astype(targets[:, 0], xp.int64)
        return xp.asarray(self.ranks, device=targets.device)[indices]

    def _ends(self, outputs: Array, ranks: Array) -> tuple[Array, Array]:
        edges = like(self._edges, outputs)
        return edges[ranks][:, None] - outputs, edges[ranks + 1][:, None] - outputs

    @property
    def _edges(self) -> np.ndarray:
        return np.array([-_BEYOND, *self.cut_points, _BEYOND])

    @staticmethod
    def _gaps(cuts: Any) -> np.ndarray:
        """The width of each class."""
        return np.diff([-_BEYOND, *cuts, _BEYOND])

    # The cut points.

    @property
    def coordinates(self) -> np.ndarray:
        return np.array(self.cut_points)

    def at(self, coordinates: np.ndarray) -> Self:
        return replace(self, cut_points=coordinates)

    def within_bounds(self, coordinates: np.ndarray) -> np.ndarray:
        if (np.diff(coordinates) >= _LEAST_GAP).all():
            return coordinates
        room = _LEAST_GAP * np.arange(len(coordinates))
        return np.maximum.accumulate(coordinates - room) + room

    def log_likelihood(self, outcomes: Outcomes) -> float:
        return -float(self.loss(outcomes.outputs, outcomes.targets, outcomes.weights)[0].sum())

    def fitted(self, outcomes: Outcomes, tol: float) -> tuple[Self, float]:
        """A class that these rows lack gets half a row, so that it is not ruled out."""
        outputs, targets = outcomes.outputs, outcomes.targets.reshape(-1).astype(np.intp)
        absent = np.flatnonzero(np.bincount(targets, outcomes.weights, len(self.ranks)) == 0)
        middles = np.convolve(np.pad(self.cut_points, 1, "edge"), [0.5, 0.5], "valid")
        likeliest = np.clip(middles[np.take(self.ranks, absent)], outputs.min(), outputs.max())
        whole = Outcomes(
            np.vstack([outputs, likeliest[:, None]]),
            np.append(targets, absent),
            np.append(outcomes.weights, np.full(len(absent), 0.5)),
        )
        return super().fitted(whole, tol)

    def slopes(
        self,
        profile: Callable[[np.ndarray], float],
        outcomes: Outcomes,
        point: np.ndarray,
        value: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        own, weights, count = self.at(point), outcomes.weights, len(point) + 1
        ranks, gaps = own._ranked(outcomes.targets), self._gaps(point)
        lower, upper = own._ends(outcomes.outputs, ranks)

        def by_class(values: np.ndarray) -> np.ndarray:
            return np.bincount(ranks, weights * values[:, 0], count)

        # The two cut points of a class repel each other.
        pushes = np.bincount(ranks, weights, count) * np.exp(-gaps) / -np.expm1(-gaps)
        springs = pushes / -np.expm1(-gaps)
        rises = (by_class(kernels.sigmoid(-upper)) + pushes)[:-1]
        falls = (by_class(kernels.sigmoid(lower)) + pushes)[1:]
        of_upper, of_lower = (by_class(_density(own)) + springs for own in (upper, lower))
        bends = of_upper[:-1] + of_lower[1:]
        return rises - falls, _tridiagonal(bends, -springs[1:-1])

    @property
    def shared(self) -> dict[str, float]:
        names = (f"{low}|{high}" for low, high in pairwise(self.order))
        return dict(zip(names, self.cut_points, strict=True)) if self.free else {}

    def with_shared(self, values: np.ndarray) -> Self:
        return self.at(self.within_bounds(values))

    def joint_derivatives(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the observed information. Each of the loss's three terms has one argument."""
        ranks, count = self._ranked(targets), len(self.cut_points)
        lower, upper = self._ends(outputs, ranks)
        # How each class's two ends move with the output and with the cut points.
        ends = np.c_[-np.ones(count + 2), np.eye(count + 2)[:, 1:-1]]
        moves = np.stack([ends[ranks], ends[ranks + 1], ends[ranks + 1] - ends[ranks]], axis=1)
        gaps = self._gaps(self.cut_points)[ranks, None]
        pushes = np.exp(-gaps) / -np.expm1(-gaps)
        slopes = np.hstack([kernels.sigmoid(lower), -kernels.sigmoid(-upper), -pushes])
        bends = np.hstack([_density(lower), _density(upper), pushes / -np.expm1(-gaps)])
        gradients = (weigh(slopes, weights)[:, None] @ moves)[:, 0]
        return gradients, (weigh(bends, weights)[..., None] * moves).mT @ moves

    # Prediction.

    def distribution(self, target: Classes, forecast: Forecast) -> ClassDistribution:
        """Doubt about the output flattens the odds at every cut point alike."""
        outputs = forecast.outputs
        doubt = np.broadcast_to(forecast.variances + forecast.novelty, outputs.shape)
        factors = Bernoulli().moderate(np.ones(outputs.shape), np.fmin(doubt, _BEYOND**0.5))
        logits = factors * (self._edges - outputs)
        logs = -np.logaddexp(0, logits[:, :-1]) - np.logaddexp(0, -logits[:, 1:])
        logs = (logs + np.log(-np.expm1(-factors * self._gaps(self.cut_points))))[:, self.ranks]
        logs = logs if len(self.ranks) > 2 else logs[:, 1:] - logs[:, :1]
        return ClassDistribution(np.ascontiguousarray(logs, outputs.dtype))


def _ordered(labels: list[Any], order: tuple[Any, ...] | None) -> list[Any]:
    if len(labels) > MOST_ORDERED_CLASSES:
        raise ValueError(
            f"loss='ordinal' takes up to {MOST_ORDERED_CLASSES} classes, and y has "
            f"{len(labels):,}. Use a regressor"
        )
    if order is None:
        if len(labels) > 2 and any(isinstance(label, str) for label in labels):
            raise ValueError(
                "loss='ordinal' needs the order of y's text. Make y an ordered Categorical or "
                "an Enum, or give loss=Ordinal(order=[...]), or --order on the command line"
            )
        return labels
    if strangers := [label for label in labels if order.count(label) != 1]:
        raise ValueError(f"the order {list(order)} must name {strangers[0]!r} once")
    return [label for label in order if label in labels]


def _density(logits: Array) -> Array:
    rarer = kernels.sigmoid(-namespace(logits).abs(logits))
    return rarer * (1 - rarer)


def _tridiagonal(diagonal: np.ndarray, beside: np.ndarray) -> np.ndarray:
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
