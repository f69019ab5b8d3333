"""A linear model's weights and their covariance, in the columns' own units."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from natfit.model.operators import Sparse
from natfit.objective.covariance import Covariance, ExactCovariance
from natfit.predictor.member import NoPosterior
from natfit.predictor.network import NetworkMember
from natfit.predictor.predictor import Predictor
from natfit.tables.encoding import MatrixEncoding

LARGEST_COVARIANCE = 5000
_TERMS_AT_ONCE = 1024


def coefficients(predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """`coef_`, with a row for each output and a column for each term, and `intercept_`."""
    values = _raw_terms(predictor).product(_weight_matrix(predictor))
    values[0] += predictor.target.shift
    return np.ascontiguousarray(values[1:].T), values[0]


def term_names(predictor: Predictor) -> list[str]:
    """A name for each column of `coef_`: numbers, then text levels, then flags for gaps."""
    terms = predictor.encoding.terms
    numbers = [name for term in terms for name in term.number_names]
    levels = [name for term in terms for name in term.sparse_names]
    sources = _linear_member(predictor).features.ramp_sources
    if isinstance(predictor.encoding, MatrixEncoding):
        sources = predictor.encoding.number_columns()[sources]
    return [*numbers, *levels, *(f"{numbers[source]} (gap)" for source in sources)]


def summary(predictor: Predictor, level: float = 0.95) -> dict[str, Any]:
    """Estimates, standard errors and intervals, against the first class and the first levels.

    A maximum-likelihood fit also has p-values. Under a prior they would not mean what they say.
    """
    from scipy.special import stdtr, stdtrit

    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}")
    contrasts, statistics = _Contrasts.of(predictor), _linear_member(predictor).statistics
    assert statistics is not None
    estimates = contrasts.outputs @ contrasts.terms.product(_weight_matrix(predictor)).T
    estimates[:, 0] += predictor.target.shift  # Zero where there is no intercept.
    estimates, errors = estimates.ravel(), contrasts.std_errors().ravel()
    # Student's t where the noise was estimated, and otherwise its limit, the normal distribution.
    freedom = statistics.residual_freedom or np.inf
    reach = stdtrit(freedom, (1 + level) / 2) * errors
    table = {"name": contrasts.names, "estimate": estimates, "std_error": errors}
    table.update(lower=estimates - reach, upper=estimates + reach)
    if statistics.weight_decay == 0:
        table["p_value"] = 2 * stdtr(freedom, -abs(estimates) / errors)
    return table


def covariance(predictor: Predictor) -> np.ndarray:
    """The covariance of the summary's estimates, in its order."""
    contrasts = _Contrasts.of(predictor)
    if (size := max(contrasts.terms.shape) * len(contrasts.outputs)) > LARGEST_COVARIANCE:
        raise ValueError(
            f"covariance_ is built for up to {LARGEST_COVARIANCE:,} coefficients, and this model "
            f"has {size:,}. summary() gives the standard errors"
        )
    scaled = contrasts.outputs * contrasts.noise[:, None]
    return contrasts.posterior.matrix(contrasts.terms.array(), scaled)


def reference_levels(predictor: Predictor) -> list[str]:
    """The text levels that the summary leaves out, since the others are measured from them."""
    factors = [term for term in predictor.encoding.terms if term.is_factor]
    constant = _linear_member(predictor).features.constant
    return [term.sparse_names[0] for term in (factors if constant else factors[1:])]


@dataclass(frozen=True)
class _Contrasts:
    """The summary's estimates: each of `terms`, a map of the inputs, for each of `outputs`."""

    names: list[str]
    terms: Sparse
    outputs: np.ndarray
    posterior: Covariance
    noise: np.ndarray  # A deviation for each of `outputs`.

    @classmethod
    def of(cls, predictor: Predictor) -> "_Contrasts":
        member, target = _linear_member(predictor), predictor.target
        if member.covariance is None or member.statistics is None:
            raise NoPosterior
        names, terms = _against_first_levels(predictor)
        count = member.network.outputs
        outputs, groups = np.eye(count), [f"y{index}" for index in range(count)]
        if predictor.likelihood.shift_invariant and target.labels is not None:
            outputs, groups = outputs[1:] - outputs[0], target.labels[1:].tolist()
        if len(groups) > 1:
            names = [f"{group}: {name}" for group in groups for name in names]
        dispersion = member.statistics.dispersion
        noise = np.ones(len(outputs)) if dispersion is None else np.sqrt(dispersion) * target.scale
        return cls(names, terms, outputs, member.covariance, noise)

    def std_errors(self) -> np.ndarray:
        starts = range(0, self.terms.shape[0], _TERMS_AT_ONCE)
        parts = [self.terms.take(slice(start, start + _TERMS_AT_ONCE)) for start in starts]
        variances = [[self._variances(part, output) for part in parts] for output in self.outputs]
        return np.sqrt(np.block(variances)) * self.noise[:, None]

    def _variances(self, terms: Sparse, output: np.ndarray) -> np.ndarray:
        """Infinite for a term that the data cannot tell from others, or that never varied."""
        posterior, errors = self.posterior, np.tile(output, (terms.shape[0], 1))
        lengths = terms.squared().product(np.ones((terms.width, 1)))[:, 0]
        unknown = lengths == 0
        if isinstance(posterior, ExactCovariance) and posterior.unidentified is not None:
            loose = posterior.projected_length(posterior.unidentified, terms, errors)
            unknown |= loose > 1e-12 * lengths
        with np.errstate(invalid="ignore"):  # A diagonal posterior may hold infinities itself.
            variances = posterior.variance([terms], [errors])
        return np.where(unknown | np.isnan(variances), np.inf, variances)


def _against_first_levels(predictor: Predictor) -> tuple[list[str], Sparse]:
    """Each text column's first level joins the intercept, and the others are measured from it.

    With no intercept, the first text column's levels take its place.
    """
    from scipy.sparse import csr_array, eye_array

    names, own_terms = ["intercept", *term_names(predictor)], predictor.encoding.terms
    mixing, kept = eye_array(len(names), format="csr"), np.ones(len(names), bool)
    kept[0] = _linear_member(predictor).features.constant
    bases, end = np.flatnonzero(kept[:1]), 1 + sum(len(term.number_names) for term in own_terms)
    for term in own_terms:
        own = np.arange(end, end := end + (count := len(term.sparse_names)))
        if not term.is_factor:
            continue
        if not len(bases):
            bases = own
            continue
        rows, signs = np.append(bases, own[1:]), np.repeat([1, -1], [len(bases), count - 1])
        mixing += csr_array((signs, (rows, np.full_like(rows, own[0]))), mixing.shape)
        kept[own[0]] = False
    terms = mixing[kept] @ _raw_terms(predictor).csr()
    return list(compress(names, kept)), Sparse.from_csr(terms)


def _weight_matrix(predictor: Predictor) -> np.ndarray:
    """A row for each feature and a column for each output, on the target's own scale."""
    member = _linear_member(predictor)
    return member.weights.reshape(member.network.shapes[0]).astype(float) * predictor.target.scale


def _linear_member(predictor: Predictor) -> NetworkMember:
    member = predictor.members[0]
    if len(predictor.members) > 1 or not isinstance(member, NetworkMember) or member.network.hidden:
        raise ValueError("only a linear model has coefficients")
    return member


def _raw_terms(predictor: Predictor) -> Sparse:
    """The linear map from a column of weights to the intercept and the raw coefficients."""
    encoding, features = predictor.encoding, _linear_member(predictor).features
    if isinstance(encoding, MatrixEncoding):
        numbers, sparse = encoding.number_columns(), encoding.sparse_columns()
        count = encoding.width
    else:
        numbers = np.arange(len(encoding.number_columns()))
        sparse = len(numbers) + np.arange(len(features.sparse_scales))
        count = len(numbers) + len(sparse)
    flags = len(features.ramp_sources)
    terms = np.concatenate([numbers[features.sources], count + np.arange(flags), sparse])
    factors = np.concatenate([features.scales, np.ones(flags), features.sparse_scales])
    # The intercept takes back each column's shift. Every other term is one weight, rescaled.
    shifted = np.append(np.arange(len(features.sources)), features.width - 1)
    intercept = np.append(-features.shifts * features.scales, float(features.constant))
    order = np.argsort(terms, kind="stable")
    lengths = np.append(len(shifted), np.bincount(terms, minlength=count + flags))
    starts = np.cumulative_sum(lengths, include_initial=True)
    columns, values = np.append(shifted, order), np.append(intercept, factors[order])
    return Sparse(starts, columns, values, features.width)
