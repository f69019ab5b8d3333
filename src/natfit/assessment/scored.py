"""Predictions beside the truth and a baseline, and the scores that follow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from natfit.cells.names import quoted
from natfit.distributions import RealDistribution
from natfit.inference.tables import Summary

_FEWEST_ROWS = 10  # For the standard error of a mean to mean anything.


class Scored:
    """`predictive` and `baseline` are distributions for rows whose targets are `truth`."""

    predictive: Any
    baseline: Any
    truth: np.ndarray
    weights: np.ndarray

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
        model = self.predictive.scores(self.truth, self.weights)
        baseline = self.baseline.scores(self.truth, self.weights, baseline=True)
        return {
            side: {name: float(v) if np.isfinite(v) else None for name, v in own.items()}
            for side, own in (("model", model), ("baseline", baseline))
        }

    def _as_table(self, rows: str, *notes: str) -> Summary:
        names = list(self.scores["model"])
        sides = {side: np.array([*map(own.get, names)], float) for side, own in self.scores.items()}
        return Summary(
            {"name": names, **sides}, (f"Scored on {rows} ({len(self.truth):,}).", *notes)
        )

    def _against_baseline(self, units: np.ndarray) -> str | None:
        """Whether the gain is more than chance would give, if the rows' `units` are independent."""
        counts = self.weights > 0
        own, plain = (p.log_density(self.truth)[counts] for p in (self.predictive, self.baseline))
        if np.isinf([own, plain]).any() and isinstance(self.predictive, RealDistribution):
            # A value beyond a bound has no log loss, but is still only so far away.
            own, plain = (-p.crps(self.truth)[counts] for p in (self.predictive, self.baseline))
        if counts.sum() < _FEWEST_ROWS or not np.isfinite(gain := own - plain).all():
            return None
        mean, variance = mean_and_variance(gain, self.weights[counts], units[counts])
        if abs(mean) <= 2 * variance**0.5:
            return "is not clearly better than the baseline"
        return "clearly beats the baseline" if mean > 0 else "does worse than the baseline"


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

    def __repr__(self) -> str:
        return f"SecondScore({self.kind!r}, {self.column!r}, loss={self.loss!r})"

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "column": self.column, "rows": len(self.truth), **self.scores}

    def verdict(self) -> str:
        rows = unfamiliar_in(self.kind, self.column)
        if outcome := self._against_baseline(self.units):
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
