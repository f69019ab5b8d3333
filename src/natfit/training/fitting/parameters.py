"""Fitting a likelihood's own parameters, in turn with whatever gives its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from natfit.arrays import Array, to_numpy
from natfit.data.rows import Batch, Rows
from natfit.data.shards import Stacked
from natfit.model.likelihoods import Outcomes, Parametric
from natfit.objective.model import Model
from natfit.training.preparing.dataset import spread_subset

_MOST_ROWS = 2_000_000  # Brought to one place, at three numbers each. They give three digits.
_MOST_TURNS = 100  # A backstop. The families' usual fits take under ten.
FINEST_TOL = 1e-6  # In standard errors: about what differences of the log-likelihood can resolve.
_MOST_STRETCH = 20  # Of a turn's step. More would converge sooner if the secant were exact.


def outcomes_of(model: Model, rows: Rows, weights: Array, most: int = _MOST_ROWS) -> Outcomes:
    """On at most `most` of `rows`, which are weighted to stand for them all."""
    some = spread_subset(rows, most)
    stacks = some.sum(partial(_columns, model, weights), model.batch_rows(some))
    outputs, targets, row_weights = (stack.array for stack in stacks)
    return Outcomes(outputs, targets, row_weights * (rows.weight / some.weight))


def batch_outcomes(outputs: Array, batch: Batch) -> Outcomes:
    targets = to_numpy(batch.targets)
    return Outcomes(
        to_numpy(outputs).astype(np.float64),
        targets if targets.ndim == 1 else targets.astype(np.float64),
        np.ones(len(batch)) if batch.weights is None else to_numpy(batch.weights).astype(float),
    )


def joined(parts: Sequence[Outcomes], latest: int | None = None) -> Outcomes:
    """The rows of `parts` end to end, or only the `latest` of them."""
    columns = zip(*((own.outputs, own.targets, own.weights) for own in parts), strict=True)
    outputs, targets, weights = (np.concatenate(own)[-(latest or 0) :] for own in columns)
    return Outcomes(outputs, targets, weights)


def with_leverage(outcomes: Outcomes, fitted: float) -> Outcomes:
    """`fitted` is the effective number of weights that were fitted to these rows."""
    total = float(outcomes.weights.sum())
    return replace(outcomes, leverage=min(fitted, max(total - 1, 0)) / total)


def alternate(
    likelihood: Parametric, refit: Callable[[Parametric], Outcomes], tol: float
) -> tuple[Parametric, Outcomes]:
    """Fit the outputs, with `refit`, and then the parameters, until those move by under `tol`.

    Cut points and weights pull on each other, so that plain turns crawl. Secants stretch them.
    """
    tol, last = max(tol, FINEST_TOL), None
    for _ in range(_MOST_TURNS):
        outcomes = refit(likelihood)
        fitted, moved = likelihood.fitted(outcomes, tol)
        if moved <= tol:
            break
        if not likelihood.reweights or None in likelihood.values.values():
            likelihood = fitted
            continue
        point, step = fitted.coordinates, fitted.coordinates - likelihood.coordinates
        likelihood = fitted
        if last is not None and step @ last[1] > 0:
            change = last[1] - step
            stretch = step @ change / (change @ change) if step @ change > 0 else 1.0
            farther = point + min(stretch, _MOST_STRETCH) * (point - last[0])
            if np.array_equal(farther, fitted.within_bounds(farther)):
                likelihood = fitted.at(farther)
        last = point, step
    return fitted, outcomes


def _columns(model: Model, weights: Array, batch: Batch) -> list[Stacked]:
    own = batch_outcomes(model.outputs(weights, batch), batch)
    return [Stacked([column]) for column in (own.outputs, own.targets, own.weights)]
