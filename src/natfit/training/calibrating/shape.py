"""Finding the shape of a blend's target, from its predictions for held-out rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from natfit.distributions import NormalMixture, RealDistribution
from natfit.distributions.support import Support
from natfit.distributions.transformed import Transformation, TransformedNormal
from natfit.model.likelihoods.learned import Learned, softened
from natfit.training.calibrating.transformation import (
    Place,
    Predicted,
    TransformationFit,
    as_transformation,
)

_FEWEST_ROWS = 20  # To learn any shape from.
_MOST_ROWS = 16_000  # To fit about forty parameters to.
_MOST_MATCHED = 2500  # For the slower fit, which matches the means at every step.
# In nats: a loss for each row that is not worth that fit, and what a free offset gains by chance.
_SLIGHT_COST, _FREE_GAIN = 0.01, 5.0
_MOST_SCORED = 5000  # To compare two shapes by.
_ROUND_CAPS = (1.0, 5.0, 10.0, 100.0)  # The usual tops of shares and scores.
_FEWEST_MISSING = 10  # Rows that should have passed a round cap, for it to be taken as one.
# To try, in the spreads of the rows nearest to the bound. The last is about a censored Gaussian's.
_SOFTNESSES = np.geomspace(0.02, 0.6, 7)
_NEAREST_SHARE = 0.1  # Of the rows: those nearest to a bound.


@dataclass(frozen=True)
class Shape:
    """`plain` is the blend's Gaussian mixture for the held-out `rows`, which are in fold order.

    A shape that `learns` nothing only keeps that mixture within the `support`.
    """

    plain: NormalMixture
    rows: Predicted
    which_fold: np.ndarray
    support: Support
    learns: bool = True

    @classmethod
    def chosen(
        cls,
        plain: NormalMixture,
        values: np.ndarray,
        weights: np.ndarray,
        which_fold: np.ndarray,
        support: Support,
    ) -> "Shape | None":
        """None means that the plain distributions serve as they are."""
        rows = Predicted(values, plain.mean, plain.std, weights)
        if not which_fold.any():  # One fold, whose halves can judge each other.
            which_fold = np.arange(len(values)) * 2 // len(values)
        support = _with_round_cap(support, plain, rows)
        learned = cls(plain, rows, which_fold, support)
        # A logged target stays above zero, and is too spread out for whole numbers to matter.
        logged = plain.log and not support.atoms and support.high == math.inf
        is_free = logged or support == Support(half_width=support.half_width)
        simple = None if is_free else replace(learned, learns=False)
        if len(values) < _FEWEST_ROWS or not np.ptp(values):
            return simple
        return learned if support.atoms or learned._beats(simple) else simple

    def likelihood(self, without_fold: int | None = None) -> Learned:
        """With the shape of the target alone too, for a baseline."""
        rows = self._sampled(mask := self.which_fold != without_fold)
        own = self._fitted(mask) if without_fold is None else self._by_fold[without_fold]
        if not self.learns:
            return own
        mean = np.average(rows.values, weights=rows.weights)
        std = math.sqrt(np.average((rows.values - mean) ** 2, weights=rows.weights))
        ones = np.ones(len(rows.values))
        blind = rows._replace(centres=mean * ones, spreads=(std or self.rows.values.std()) * ones)
        fit = TransformationFit.of(blind, self.support, self.plain.shape)
        return replace(own, of_baseline=fit.transformation(fit.solve(blind)))

    def held_out(self, step: int = 1) -> RealDistribution:
        """For every `step`th row, with the shape that the other folds gave."""
        parts, some = [], self.rows.at(slice(None, None, step))
        for fold, likelihood in enumerate(self._by_fold):
            _, centres, spreads, _ = some.at(self.which_fold[::step] == fold)
            parts.append(likelihood.around(centres, spreads, np.ones(len(centres)), self.plain.log))
        return parts[0].followed_by(parts[1:])

    def _beats(self, simple: "Shape | None") -> bool:
        """By a standard error of the held-out CRPS, since the simple shape is the smoother.

        The largest few targets can decide the CRPS, so the log loss must not disagree.
        """
        plain, step = self.plain, len(self.which_fold) // _MOST_SCORED + 1
        values, _, _, weights = self.rows.at(slice(None, None, step))
        usual = replace(plain, location=plain.location[::step], spread=plain.spread[::step])
        rival = usual if simple is None else simple.held_out(step)
        own = self.held_out(step)
        worse = _clearly_positive(rival.log_density(values) - own.log_density(values), weights)
        return not worse and _clearly_positive(rival.crps(values) - own.crps(values), weights)

    @cached_property
    def _by_fold(self) -> list[Learned]:
        folds = range(self.which_fold.max() + 1)
        return [self._fitted(self.which_fold != fold) for fold in folds]

    def _fitted(self, mask: np.ndarray) -> Learned:
        rows = self._sampled(mask)
        simple = self._simple(rows)
        if not self.learns:
            return simple
        fit, start, matched = self._whole
        if matched:
            x = fit.solve_matched(self._sampled(mask, _MOST_MATCHED), start, self._placer(simple))
        else:
            x = fit.solve(rows, start)
        return replace(simple, transformation=fit.transformation(x))

    def _simple(self, rows: Predicted) -> Learned:
        seen = np.concatenate([self.rows.values, self.rows.centres])
        softness = _softness(rows, self.support.low, 1), _softness(rows, self.support.high, -1)
        reach = float(seen.min()), float(seen.max())
        return Learned(self.support, as_transformation(self.plain.shape), softness, reach)

    @cached_property
    def _whole(self) -> tuple[TransformationFit, np.ndarray, bool]:
        """The fit to every fold, which is a few steps from each fold's own, and if it is matched.

        A free offset usually comes to the same as the means. Where it does not, it has hidden
        errors of the means that the shape must allow for, and the slower fit is needed.
        """
        rows, few = (
            self._sampled(self.which_fold >= 0, own) for own in (_MOST_ROWS, _MOST_MATCHED)
        )
        fit = TransformationFit.of(rows, self.support, self.plain.shape)
        x, place = fit.solve(rows), self._placer(self._simple(rows))
        if fit.cost_of_matching(few, x, place) < _SLIGHT_COST + _FREE_GAIN / len(few.values):
            return fit, x, False
        return fit, fit.solve_matched(few, x, place), True

    def _placer(self, likelihood: Learned) -> Place:
        def place(transformation: Transformation, rows: Predicted) -> TransformedNormal:
            own = replace(likelihood, transformation=transformation)
            return own.around(rows.centres, rows.spreads, np.ones(len(rows.values)), self.plain.log)

        return place

    def _sampled(self, mask: np.ndarray, most: int = _MOST_ROWS) -> Predicted:
        return self.rows.at(mask & (np.arange(len(mask)) % (len(mask) // most + 1) == 0))


def _clearly_positive(values: np.ndarray, weights: np.ndarray) -> bool:
    shares = weights / weights.sum()
    return bool(shares @ values > np.linalg.norm(shares * (values - shares @ values)))


def _with_round_cap(support: Support, plain: NormalMixture, rows: Predicted) -> Support:
    """A score can be bounded though no row reaches the bound."""
    cap = next((own for own in _ROUND_CAPS if own >= rows.values.max()), None)
    if cap is None or support.low < 0 or math.isfinite(support.high):
        return support
    # A skewed target's long tail is not its cap, so only rows that are predicted near it count.
    near = cap - rows.centres < rows.centres - support.low
    missing = (1 - plain.cdf(cap + 0.5 * support.whole)) @ near
    return replace(support, high=cap) if missing >= _FEWEST_MISSING else support


def _softness(rows: Predicted, bound: float, inward: int) -> float:
    """The bend at a bound that gives the mean's distance from it the least Poisson deviance."""
    if math.isinf(bound):
        return 0.0
    predicted, true = inward * (rows.centres - bound), inward * (rows.values - bound)
    spread = np.median(rows.spreads[predicted <= np.quantile(predicted, _NEAREST_SHARE)])

    def deviance(softness: float) -> float:
        means = softened(predicted, softness)
        return rows.weights @ (means - true * np.log(means))

    return float(min(spread * _SOFTNESSES, key=deviance))
