"""Predictions beside the truth and a baseline, and the scores that follow."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from natfit.cells.names import quoted
from natfit.distributions import ClassDistribution, RealDistribution
from natfit.distributions.decision import Decision
from natfit.distributions.ranking import Catch, Ranking
from natfit.inference.tables import Summary

_FEWEST_ROWS = 10  # For the standard error of a mean to mean anything.
_CLEAR = 2  # In standard errors.
_VISIBLE = 0.001  # A gain in accuracy that shows, at the digits that are printed.
_OUTCOMES: dict[int | None, str] = {
    1: "clearly beats the baseline",
    0: "is not clearly better than the baseline",
    -1: "does worse than the baseline",
}


class Scored:
    """`predictive` and `baseline` are distributions for rows whose targets are `truth`."""

    predictive: Any
    baseline: Any
    truth: np.ndarray
    weights: np.ndarray
    decision: Decision

    @cached_property
    def loss(self) -> float:
        """The mean negative log density, in nats."""
        return self.predictive.loss(self.truth, self.weights)

    @cached_property
    def baseline_loss(self) -> float:
        return self.baseline.loss(self.truth, self.weights)

    @cached_property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """The "model" and "baseline" scores. One that is undefined on these rows is None."""
        rule = {"decision": self.decision} if self._has_one_class_a_row else {}
        model = self.predictive.scores(self.truth, self.weights, **rule)
        baseline = self.baseline.scores(self.truth, self.weights, baseline=True, **rule)
        return {
            side: {name: float(v) if np.isfinite(v) else None for name, v in own.items()}
            for side, own in (("model", model), ("baseline", baseline))
        }

    @cached_property
    def predicted(self) -> np.ndarray:
        """For a classifier, the index of the class that the decision gives each row."""
        return self.predictive.predicted(self.decision)

    @cached_property
    def ranking(self) -> Ranking:
        """The rows in order of their probability of the class of interest."""
        if (positive := self.decision.positive) is None:
            raise ValueError("this needs a class of interest: name one with deciding(positive=...)")
        chances = self.predictive.probabilities[:, positive]
        return Ranking.of(chances, self.truth == positive, self.weights)

    @property
    def has_rows_of_interest(self) -> bool:
        return self.decision.positive is not None and bool(self.ranking.hits.any())

    def catch(self, index: int) -> Catch:
        """How the predictions fare on one class."""
        return Catch.of(self.predicted == index, self.truth == index, self.weights)

    def standing(self) -> int | None:
        """1 or −1 for a log loss clearly better or worse than the baseline's, or else 0.

        None if these rows cannot tell.
        """
        counts = self.weights > 0
        own, plain = (p.log_density(self.truth)[counts] for p in (self.predictive, self.baseline))
        if np.isinf([own, plain]).any() and isinstance(self.predictive, RealDistribution):
            # A value beyond a bound has no log loss, but is still only so far away.
            own, plain = (-p.crps(self.truth)[counts] for p in (self.predictive, self.baseline))
        if counts.sum() < _FEWEST_ROWS or not np.isfinite(gain := own - plain).all():
            return None
        return self._sign(gain)

    def is_more_accurate(self) -> bool:
        """Whether a classifier is right clearly more often than the baseline."""
        predictions = self.predicted, self.baseline.predicted(self.decision)
        own, plain = ((each == self.truth)[self.weights > 0] for each in predictions)
        return self._sign(own.astype(float) - plain, _VISIBLE) > 0

    def _sign(self, gains: np.ndarray, least: float = 0.0) -> int:
        """That of the mean gain, or 0 if chance could give as much."""
        counts = self.weights > 0
        mean, variance = mean_and_variance(gains, self.weights[counts], self._units[counts])
        return 0 if abs(mean) <= max(_CLEAR * variance**0.5, least) else int(np.sign(mean))

    @property
    def _units(self) -> np.ndarray:
        """Rows of different units are independent."""
        return np.arange(len(self.truth))

    @property
    def _has_one_class_a_row(self) -> bool:
        return isinstance(self.predictive, ClassDistribution) and self.truth.ndim == 1

    def _as_table(self, rows: str, *notes: str) -> Summary:
        names = list(self.scores["model"])
        sides = {side: np.array([*map(own.get, names)], float) for side, own in self.scores.items()}
        return Summary(
            {"name": names, **sides}, (f"Scored on {rows} ({len(self.truth):,}).", *notes)
        )

    def _against_baseline(self) -> str | None:
        standing = self.standing()
        if standing == 1 and self._has_one_class_a_row and not self.is_more_accurate():
            why = (
                "its probabilities are better, but they seldom lead to a better choice of class"
                if self.decision.threshold is None
                else "a threshold trades one kind of mistake for the other, and accuracy counts "
                "both alike"
            )
            return f"clearly beats the baseline in log loss, though not in accuracy: {why}"
        return _OUTCOMES.get(standing)


@dataclass(frozen=True, repr=False)
class SecondScore(Scored):
    """A score on rows of a `kind`, "new_levels" or "later_dates", of one `column`.

    It has `loss`, `baseline_loss` and `scores`, as the first score has.
    """

    predictive: Any
    baseline: Any
    truth: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # The level or the date of each row.
    kind: str
    column: str
    decision: Decision = field(default_factory=Decision)

    @property
    def _units(self) -> np.ndarray:
        return self.units

    def __repr__(self) -> str:
        return f"SecondScore({self.kind!r}, {self.column!r}, loss={self.loss!r})"

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "column": self.column, "rows": len(self.truth), **self.scores}

    def verdict(self) -> str:
        rows = unfamiliar_in(self.kind, self.column)
        if outcome := self._against_baseline():
            return f"For {rows}, the model {outcome}."
        return f"These rows cannot show whether the model beats the baseline for {rows}."


def unfamiliar_in(kind: str, column: str) -> str:
    return f"{'new values of' if kind == 'new_levels' else 'later dates in'} {quoted(column)}"


def mean_and_variance(
    values: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> tuple[float, float]:
    """The weighted mean, and its variance if only rows of different `units` are independent."""
    shares = weights / weights.sum()
    mean = shares @ values
    return float(mean), float(np.sum(np.bincount(units, shares * (values - mean)) ** 2))
