"""The rows of a summary, as functions of a linear model's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from natfit.cells.names import listed
from natfit.inference.estimates import Estimates, covariance_of
from natfit.inference.undoing import unshrunk_fit
from natfit.model.likelihoods.shared import shared_names, shared_parameters
from natfit.model.prior import contrasts
from natfit.predictor import Predictor
from natfit.predictor.coefficients import against_first_levels, linear_member, reference_levels
from natfit.predictor.unshrunk import MOST_INFLATION, NoInference, Unshrunk

LARGEST_COVARIANCE = 5000
# A classifier's estimated bias, in standard errors. In simulations of logistic regression, 95%
# intervals cover 92% or more up to the first. From there to the second, they cover 94% or more if
# they are moved by the excess.
_HARMLESS_BIAS, _MOST_BIAS = 0.6, 2.4
# A fit with no prior keeps the classical intervals, which cover about 90% at this bias.
_MOST_CLASSICAL_BIAS = 0.75


@dataclass(frozen=True)
class Coefficients:
    """Each of `terms`, a sparse map of one output's parameters, for each of `outputs`."""

    predictor: Predictor
    fit: Unshrunk | NoInference
    term_names: list[str]
    terms: Any
    output_names: list[str]
    outputs: np.ndarray  # Rows of factors on the model's outputs.

    @classmethod
    def of(cls, predictor: Predictor) -> "Coefficients":
        fit, labels = unshrunk_fit(predictor), predictor.classes
        count = linear_member(predictor).network.outputs
        outputs, names = np.eye(count), [f"y{index}" for index in range(count)]
        if predictor.likelihood.shift_invariant and labels is not None:
            outputs, names = outputs[1:] - outputs[0], labels[1:].tolist()
        return cls(predictor, fit, *_terms(predictor), names, outputs)

    @cached_property
    def names(self) -> list[str]:
        if len(self.outputs) == 1:
            return self.term_names
        return [f"{output}: {term}" for output in self.output_names for term in self.term_names]

    def summary(self) -> tuple[Estimates, np.ndarray]:
        """The estimates, and the values that the prior shrank them to."""
        from scipy.sparse import eye_array

        return self._combined(eye_array(len(self.names), format="csr"))

    def contrast(self, factors: Mapping[str, float]) -> tuple[Estimates, np.ndarray]:
        from scipy.sparse import csr_array

        row, places = np.zeros(len(self.names)), {name: at for at, name in enumerate(self.names)}
        prefixes = [f"{name}: " for name in self.output_names] if len(self.outputs) > 1 else [""]
        zeros = {own + level for own in prefixes for level in reference_levels(self.predictor)}
        for name, factor in factors.items():
            if name in places:
                row[places[name]] = factor
            elif name not in zeros:
                known = listed(self.names)
                raise ValueError(f"{name!r} is not a row of the summary, which has {known}")
        if not (np.isfinite(row).all() and row.any()):
            raise ValueError("a contrast needs finite factors, and one at least that is not zero")
        if not self._softmax and row.reshape(len(self.outputs), -1).any(axis=1).sum() > 1:
            raise ValueError("a contrast must keep to one target. Fit their difference instead")
        return self._combined(csr_array(row[None]))

    def covariance(self) -> np.ndarray:
        """That of the summary's estimates. Different targets are taken as independent."""
        from scipy.linalg import block_diag

        if (size := len(self.names)) > LARGEST_COVARIANCE:
            raise ValueError(
                f"covariance_ is built for up to {LARGEST_COVARIANCE:,} coefficients, and this "
                f"model has {size:,}"
            )
        if isinstance(self.fit, NoInference):
            return np.full((size, size), np.nan)
        errors, functions = self.summary()[0].std_errors, self._functions()
        each = (covariance_of(self.fit, own) for own in range(self.fit.parameters.shape[1]))
        matrix = block_diag(*(functions @ own @ functions.T for own in each))
        with np.errstate(invalid="ignore", divide="ignore"):
            factors = np.where(np.isfinite(errors), errors / np.sqrt(np.diagonal(matrix)), np.nan)
        matrix *= np.outer(factors, factors)
        np.fill_diagonal(matrix, errors**2)
        return matrix

    @property
    def _softmax(self) -> bool:
        return self.predictor.likelihood.shift_invariant

    def _functions(self) -> Any:
        """The summary's rows for one column of the parameters."""
        from scipy.sparse import csr_array, kron

        mixing = self.outputs @ contrasts(self.outputs.shape[1]) if self._softmax else [[1.0]]
        terms, features = self.terms, getattr(self.fit, "features", None)
        if features is not None:
            width = linear_member(self.predictor).features.width
            terms = terms[:, np.append(features, np.arange(width, terms.shape[1]))]
        return kron(csr_array(mixing), terms, "csr")

    def _combined(self, factors: Any) -> tuple[Estimates, np.ndarray]:
        """Sums of the summary's rows. `factors` is sparse, with its rows in order of target."""
        member, target = linear_member(self.predictor), self.predictor.target
        weights = member.weights.reshape(member.network.shapes[0]).astype(np.float64)
        shifts, blank = np.zeros((2, len(self.outputs), len(self.term_names)))
        scales = np.ones(len(self.outputs)) * target.scale
        if len(shared := shared_parameters(self.predictor.likelihood)):
            weights, blank[0, -len(shared) :] = np.vstack([weights, shared[:, None]]), shared
        elif member.features.constant:
            shifts[:, 0], blank[:, 0] = target.shift, self.outputs @ target.base
        shrunk = scales[:, None] * (self.outputs @ (self.terms @ weights).T) + shifts
        if isinstance(fit := self.fit, NoInference):
            return Estimates.unknown(factors.shape[0], fit.reason), factors @ shrunk.ravel()
        functions, parts = self._functions(), []
        for column in range(fit.parameters.shape[1]):
            own = factors[:, column * functions.shape[0] : (column + 1) * functions.shape[0]]
            own = own[np.flatnonzero(np.diff(own.indptr))]
            parts.append(Estimates.of(fit, scales[column] * own @ functions, column))
        estimates = Estimates.concatenate(parts)
        if fit.inflation is not None:
            estimates = self._with_biases(estimates, fit.inflation, factors, blank)
        values = estimates.values + factors @ shifts.ravel()
        return replace(estimates, values=values), factors @ shrunk.ravel()

    def _with_biases(
        self, estimates: Estimates, inflation: np.ndarray, factors: Any, blank: np.ndarray
    ) -> Estimates:
        """`blank` holds the values of the summary's rows in a model that knows nothing of X."""
        by_row = np.repeat((abs(self.outputs) * inflation).max(axis=1), len(self.term_names))
        worst = (factors != 0).multiply(by_row).max(axis=1).toarray().ravel()
        bias = worst * (estimates.values - factors @ blank.ravel())
        errors = np.sqrt(estimates.variances)
        statistics = linear_member(self.predictor).statistics
        harmless, most = _HARMLESS_BIAS, _MOST_BIAS
        if statistics is not None and not np.any(statistics.weight_decay):
            harmless = most = _MOST_CLASSICAL_BIAS
        excess = bias - np.clip(bias, -harmless * errors, harmless * errors)
        hopeless = (worst > MOST_INFLATION) | (abs(bias) > most * errors)
        return replace(estimates, biases=excess).withheld(hopeless, "events")


def _terms(predictor: Predictor) -> tuple[list[str], Any]:
    """Cut points take the intercept's place, since only their distance from it is determined."""
    from scipy.sparse import block_array, eye_array

    names, terms = against_first_levels(predictor)
    if not (cuts := shared_names(predictor.likelihood)):
        return names, terms
    first = int(linear_member(predictor).features.constant)
    blocks = [[terms[first:], None], [-first * terms[[0] * len(cuts)], eye_array(len(cuts))]]
    return names[first:] + cuts, block_array(blocks, format="csr")
