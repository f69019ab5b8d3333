"""A linear model's weights and their covariance, in the columns' own units."""

from statistics import NormalDist
from typing import Any

import numpy as np

from natfit.model.operators import Sparse
from natfit.objective.covariance import ExactCovariance
from natfit.predictor.member import Member, NoPosterior
from natfit.predictor.predictor import Predictor
from natfit.predictor.targets import Classes, Quantity
from natfit.tables.encoding import MatrixEncoding

LARGEST_COVARIANCE = 5000
_TERMS_AT_ONCE = 1024


def coefficients(predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
    """`coef_`, with a row for each output and a column for each term, and `intercept_`."""
    member = _linear_member(predictor)
    matrix = member.weights.reshape(member.network.shapes[0]).astype(np.float64)
    values = _raw_terms(predictor).product(matrix)
    if isinstance(predictor.target, Quantity):
        values = values * predictor.target.scale
        values[0] += predictor.target.shift
    return np.ascontiguousarray(values[1:].T), values[0]


def term_names(predictor: Predictor) -> list[str]:
    """A name for each column of `coef_`: numbers, then text levels, then flags for gaps."""
    columns = predictor.encoding.columns
    numbers = [name for column in columns for name in column.number_names]
    levels = [
        f"{c.name}={'(gap)' if level is None else level}" for c in columns for level in c.levels
    ]
    sources = _linear_member(predictor).features.ramp_sources
    if isinstance(predictor.encoding, MatrixEncoding):
        sources = predictor.encoding.number_columns()[sources]
    return [*numbers, *levels, *(f"{numbers[source]} (gap)" for source in sources)]


def summary(predictor: Predictor, level: float = 0.95) -> dict[str, Any]:
    """Estimates, standard errors and intervals, against the first class and the first levels."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}")
    member, (names, terms), (labels, outputs) = _contrasts(predictor)
    matrix = member.weights.reshape(member.network.shapes[0]).astype(np.float64)
    estimates = outputs @ terms.product(matrix).T
    scales = _noise_scales(predictor, len(outputs))
    if isinstance(predictor.target, Quantity):
        estimates *= predictor.target.scale[:, None]
        estimates[:, 0] += predictor.target.shift
    errors = np.array([_std_errors(member, terms, output) for output in outputs]) * scales[:, None]
    reach = _quantile(member, (1 + level) / 2) * errors
    return {
        "name": [
            f"{label}: {name}" if len(labels) > 1 else name for label in labels for name in names
        ],
        "estimate": estimates.ravel(),
        "std_error": errors.ravel(),
        "lower": (estimates - reach).ravel(),
        "upper": (estimates + reach).ravel(),
    }


def covariance(predictor: Predictor) -> np.ndarray:
    """The covariance of the summary's estimates, in its order."""
    member, (_, terms), (_, outputs) = _contrasts(predictor)
    if (size := max(terms.shape[0], member.network.inputs) * len(outputs)) > LARGEST_COVARIANCE:
        raise ValueError(
            f"covariance_ is built for up to {LARGEST_COVARIANCE:,} coefficients, and this model "
            f"has {size:,}. summary() gives the standard errors"
        )
    assert member.covariance is not None
    scaled = outputs * _noise_scales(predictor, len(outputs))[:, None]
    return member.covariance.matrix(terms.array(), scaled)


def _linear_member(predictor: Predictor) -> Member:
    if len(predictor.members) > 1 or predictor.members[0].network.hidden:
        raise ValueError("only a linear model has coefficients")
    return predictor.members[0]


def _raw_terms(predictor: Predictor) -> Sparse:
    """The linear map from a column of weights to the intercept and the raw coefficients."""
    encoding, features = predictor.encoding, _linear_member(predictor).features
    if isinstance(encoding, MatrixEncoding):
        numbers, sparse, count = (
            encoding.number_columns(),
            encoding.sparse_columns(),
            encoding.width,
        )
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
    return Sparse(
        starts, np.append(shifted, order), np.append(intercept, factors[order]), features.width
    )


def _contrasts(
    predictor: Predictor,
) -> tuple[Member, tuple[list[str], Sparse], tuple[list[Any], np.ndarray]]:
    """The summary's terms as maps of the inputs, and its groups as maps of the outputs."""
    from scipy.sparse import eye_array

    member, target = _linear_member(predictor), predictor.target
    if member.covariance is None:
        raise NoPosterior
    names = ["intercept", *term_names(predictor)]
    mixing, kept = eye_array(len(names), format="lil"), np.ones(len(names), bool)
    kept[0], columns = member.features.constant, predictor.encoding.columns
    first = 1 + sum(len(column.number_names) for column in columns)
    for column in filter(lambda column: column.levels and kept[0], columns):
        mixing[0, first], mixing[first + 1 : first + len(column.levels), first] = 1, -1
        kept[first], first = False, first + len(column.levels)
    terms = Sparse.from_csr(mixing.tocsr()[kept] @ _raw_terms(predictor).csr())
    count = member.network.outputs
    outputs, labels = np.eye(count), [f"y{index}" for index in range(count)]
    if isinstance(target, Classes) and count > 1:
        outputs, labels = outputs[1:] - outputs[0], target.labels[1:].tolist()
    return (
        member,
        ([n for n, keep in zip(names, kept, strict=True) if keep], terms),
        (labels, outputs),
    )


def _noise_scales(predictor: Predictor, count: int) -> np.ndarray:
    if isinstance(predictor.target, Classes) or predictor.noise is None:
        return np.ones(count)
    return np.sqrt(predictor.noise.variance) * predictor.target.scale


def _std_errors(member: Member, terms: Sparse, output: np.ndarray) -> np.ndarray:
    """Infinite for a term that the data cannot tell from others, or that never varied."""
    posterior, variances = member.covariance, []
    assert posterior is not None
    for start in range(0, terms.shape[0], _TERMS_AT_ONCE):
        part = terms.take(slice(start, start + _TERMS_AT_ONCE))
        errors = np.tile(output, (part.shape[0], 1))
        lengths = part.squared().product(np.ones((part.width, 1)))[:, 0]
        unknown = lengths == 0
        if isinstance(posterior, ExactCovariance) and posterior.unidentified is not None:
            unknown |= (
                posterior.projected_length(posterior.unidentified, part, errors) > 1e-12 * lengths
            )
        variances.append(np.where(unknown, np.inf, posterior.variance([part], [errors])))
    return np.sqrt(np.concatenate(variances))


def _quantile(member: Member, probability: float) -> float:
    """Student's t where the noise was estimated, and otherwise the normal distribution."""
    if (freedom := member.facts.get("residual_freedom")) is None:
        return NormalDist().inv_cdf(probability)
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))
