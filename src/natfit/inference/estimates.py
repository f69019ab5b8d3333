"""Linear functions of a fit's parameters, with their errors or the reason why they have none."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.distributions.base import tails
from natfit.inference.reasons import REASONS
from natfit.predictor.unshrunk import Unshrunk

# The share of a function's squared length that may lie in a blind spot and be put down to rounding.
_ROUNDING = 1e-6
# Two rows or groups have one degree of freedom between them. Clearly less means that one decides.
_LEAST_FREEDOM = 0.75
_SLIGHT_BIAS = 0.3  # In standard errors. With so much, a 95% interval still covers 94%.


@dataclass(frozen=True)
class Estimates:
    """`reasons` holds a key of REASONS for each value that gets no interval, and otherwise ""."""

    values: np.ndarray
    variances: np.ndarray
    freedom: np.ndarray
    reasons: np.ndarray
    biases: np.ndarray  # What the intervals and p-values take off the values.

    @classmethod
    def unknown(cls, count: int, reason: str) -> "Estimates":
        gaps = np.full(count, np.nan)
        return cls(gaps, gaps, gaps, np.full(count, reason, object), gaps)

    @classmethod
    def of(cls, fit: Unshrunk, functions: Any, column: int) -> "Estimates":
        """`functions` is a sparse matrix, whose rows apply to one column of the parameters."""
        variances = functions.multiply(functions @ covariance_of(fit, column)).sum(axis=1)
        values, squares = functions @ fit.parameters[:, column], functions.power(2)
        freedom, reasons = np.full(len(values), fit.freedom), np.full(len(values), "", object)
        if (local := fit.local) is not None:
            # A harmonic mean errs on the safe side of Welch's formula for independent parts.
            freedom = np.minimum(freedom, 1 / local.mean(1 / local.freedom, squares))
            reasons[freedom < _LEAST_FREEDOM] = "clusters" if fit.clusters else "rows"
            variances = variances * local.corrections(squares)
        if fit.variance_errors is not None:
            freedom = fit.variance_errors.freedom(functions)
        if fit.within is not None:
            variances = variances + fit.within.squared_biases(functions, column)
        for spot in reversed(fit.blind_spots):
            inside = np.square(functions @ spot.directions).sum(axis=1)
            reasons[inside > _ROUNDING * squares.sum(axis=1)] = spot.reason
        variances, biases = np.maximum(variances, 0), np.zeros(len(values))
        if fit.biases is not None:
            biases, slight = functions @ fit.biases[:, column], _SLIGHT_BIAS * np.sqrt(variances)
            biases -= np.clip(biases, -slight, slight)
        return cls(values, variances, freedom, reasons, biases)

    @classmethod
    def concatenate(cls, parts: list["Estimates"]) -> "Estimates":
        return cls(*map(np.concatenate, zip(*(vars(own).values() for own in parts), strict=True)))

    def withheld(self, where: np.ndarray, reason: str) -> "Estimates":
        return replace(self, reasons=np.where(where & (self.reasons == ""), reason, self.reasons))

    @property
    def std_errors(self) -> np.ndarray:
        """Infinite where the data say nothing at all, and NaN where the error is unknown."""
        errors = np.where(self._standing(2), np.sqrt(self.variances), np.nan)
        return np.where(self.reasons == "aliased", np.inf, errors)

    def columns(self, level: float) -> dict[str, np.ndarray]:
        from scipy.special import stdtr, stdtrit

        values = np.where(self._standing(1), self.values, np.nan)
        centres = values - self.biases
        errors = np.where(self.reasons == "", self.std_errors, np.nan)
        # Student's t where the variance was estimated, and otherwise its limit, the normal.
        reach = stdtrit(self.freedom, tails(level)[1]) * errors
        with np.errstate(divide="ignore", invalid="ignore"):  # A perfect fit has no error.
            p_values = 2 * stdtr(self.freedom, -abs(centres) / errors)
        return {
            "estimate": values,
            "std_error": self.std_errors,
            "lower": centres - reach,
            "upper": centres + reach,
            "p_value": p_values,
        }

    def _standing(self, least: int) -> np.ndarray:
        return np.array([not own or REASONS[own].standing >= least for own in self.reasons], bool)


def covariance_of(fit: Unshrunk, column: int) -> np.ndarray:
    return fit.covariance[column % len(fit.covariance)] * fit.dispersion[column]
