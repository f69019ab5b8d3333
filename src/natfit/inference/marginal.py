"""Average marginal effects: how far the mean prediction moves with each term."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from natfit.distributions import Forecast
from natfit.inference.changes import Change, changes_of
from natfit.inference.coefficients import Coefficients
from natfit.inference.estimates import Estimates, covariance_of
from natfit.model.likelihoods.shared import (
    shared_names,
    shared_parameters,
    with_shared_parameters,
)
from natfit.model.operators import Operator
from natfit.predictor import Chunk, Predictor
from natfit.predictor.coefficients import linear_member
from natfit.predictor.unshrunk import NoInference, Unshrunk, as_parameters, as_weights
from natfit.tables import inputs

_OUTPUT_STEP = 1e-4  # Of a central difference.


def marginal_effects(coefficients: Coefficients, X: Any) -> tuple[list[str], Estimates]:
    predictor, fit = coefficients.predictor, coefficients.fit
    if inputs.is_dask(X):
        raise ValueError("marginal_effects needs X in memory: pass a sample of the Dask collection")
    if not len(table := predictor.encoding.table(X)):
        raise ValueError("X has no rows to average over")
    outcomes = (
        coefficients.output_names if predictor.classes is None else predictor.classes.tolist()
    )
    outcomes = outcomes[1:] if predictor.classes is not None and len(outcomes) == 2 else outcomes
    changes = changes_of(coefficients, X)
    names = [change.name for change in changes]
    if len(outcomes) > 1:
        names = [f"{outcome}: {name}" for outcome in outcomes for name in names]
    if isinstance(fit, NoInference) or not changes:
        return names, Estimates.unknown(len(names), getattr(fit, "reason", ""))
    sums = predictor.chunks(table).each(partial(_sums, predictor, fit, changes))
    values, gradients = (np.sum(parts, axis=0) / len(table) for parts in zip(*sums, strict=True))
    # Several targets have a column of parameters each. Classes all share one.
    columns = np.arange(len(outcomes)) % fit.parameters.shape[1]
    variances = [
        _variances(fit, own[..., column], column)
        for own, column in zip(gradients, columns, strict=True)
    ]
    freedom, reasons = _support(coefficients, changes, len(outcomes))
    arrays = values, np.array(variances), freedom, reasons, np.zeros_like(values)
    return names, Estimates(*(own.ravel() for own in arrays))


def _variances(fit: Unshrunk, gradients: np.ndarray, column: int) -> np.ndarray:
    """By the delta method."""
    variances = np.vecdot(gradients @ covariance_of(fit, column), gradients)
    return variances if fit.local is None else variances * fit.local.corrections(gradients**2)


def _support(coefficients: Coefficients, changes: list[Change], outcomes: int) -> list[np.ndarray]:
    """The degrees of freedom of each change's effect on the outputs, and any reason that it has.

    They are those that it would have as a row of the summary, before any cut points.
    """
    from scipy.sparse import vstack

    names, terms = coefficients.term_names, coefficients.terms
    directions = vstack([change.direction for change in changes], format="csr")
    directions.resize(len(changes), terms.shape[1])
    at = len(names) - len(shared_names(coefficients.predictor.likelihood))
    longer = replace(
        coefficients,
        term_names=[*names[:at], *(change.name for change in changes), *names[at:]],
        terms=vstack([terms[:at], directions, terms[at:]], format="csr"),
    )
    estimates, shape = longer.summary()[0], (len(coefficients.outputs), -1)
    freedom, reasons = (
        own.reshape(shape)[:, at : at + len(changes)]
        for own in (estimates.freedom, estimates.reasons)
    )
    if len(freedom) == outcomes:
        return [freedom, reasons]
    return [np.tile(own, (outcomes, 1)) for own in (freedom.min(axis=0), reasons.max(axis=0))]


def _sums(
    predictor: Predictor, fit: Unshrunk, changes: list[Change], chunk: Chunk
) -> tuple[np.ndarray, np.ndarray]:
    """The effects as (outcomes, changes), and their gradients, with the parameters' two axes."""
    member, likelihood = linear_member(predictor), predictor.likelihood
    layout = member.network.outputs, likelihood.shift_invariant
    count = len(fit.parameters) - len(shared_parameters(likelihood))
    # Random effects have no parameters, and stay as they were fitted.
    parameters, width = as_parameters(member.weights, *layout), member.features.width
    places = np.arange(len(parameters)).reshape(-1, width)
    free = (places if fit.features is None else places[:, fit.features]).ravel()
    parameters[free] = fit.parameters[:count]
    weights, shared = as_weights(parameters, *layout), fit.parameters[count:, 0]
    chunk = Chunk(chunk.table, chunk.rows, np.empty(0), np.float64)
    features, matrix = chunk.features(member.features), weights.reshape(-1, layout[0])
    # The member's own outputs carry any offset.
    outputs = member.outputs(chunk) + features.product(
        matrix - member.weights.reshape(matrix.shape)
    )
    means, values, gradients = partial(_means, predictor), [], []
    for change in changes:
        rest = outputs - features.product(matrix * change.cleared[:, None])
        own = chunk.rows % len(change.factors)
        totals = partial(_totals, means, shared, features, change.cleared, change.factors[own])
        high, low = (
            totals(rest + added @ matrix, added) for added in (change.high[own], change.low[own])
        )
        value, by_weight, by_shared = (a - b for a, b in zip(high, low, strict=True))
        stacked = np.array([as_parameters(own, *layout)[free] for own in by_weight])
        by_shared = np.broadcast_to(by_shared[..., None], (*by_shared.shape, stacked.shape[2]))
        values.append(value)
        gradients.append(np.concatenate([stacked, by_shared], axis=1))
    return np.stack(values, axis=1), np.stack(gradients, axis=1)


def _totals(
    means: Callable[[np.ndarray, np.ndarray], np.ndarray],
    shared: np.ndarray,
    features: Operator,
    cleared: np.ndarray,
    factors: np.ndarray,
    outputs: np.ndarray,
    added: Any,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each outcome's weighted sum of means, and its gradients in the weights and in `shared`."""

    def slope(in_outputs: Any, in_shared: Any) -> np.ndarray:
        ahead = means(outputs + in_outputs, shared + in_shared)
        behind = means(outputs - in_outputs, shared - in_shared)
        return factors[:, None] * (ahead - behind) / (2 * _OUTPUT_STEP)

    slopes = [slope(step, 0) for step in _OUTPUT_STEP * np.eye(outputs.shape[1])]
    by_weight = [
        features.transposed_product(own) * ~cleared[:, None] + added.T @ own for own in slopes
    ]
    by_shared = [slope(0, step).sum(axis=0) for step in _OUTPUT_STEP * np.eye(len(shared))]
    total = factors @ means(outputs, shared)
    return total, np.transpose(by_weight), np.reshape(by_shared, (-1, len(total))).T


def _means(predictor: Predictor, outputs: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """A column for each target, or for each class's probability. Of two classes, the second's."""
    likelihood, target = with_shared_parameters(predictor.likelihood, shared), predictor.target
    if predictor.classes is None:
        return likelihood.mean(target, outputs).reshape(len(outputs), -1)
    chances = (
        replace(predictor, likelihood=likelihood).distribution(Forecast(outputs)).probabilities
    )
    return chances[:, 1:] if chances.shape[1] == 2 else chances
