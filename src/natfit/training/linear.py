"""Fitting a linear model."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from natfit.arrays import Array, empty_on, like, on_host, to_numpy
from natfit.data.blas import serial_blas
from natfit.data.rows import Batch
from natfit.model.network import Network
from natfit.objective import costs
from natfit.objective.curvature import Curvature
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.optimize.driver import HistoryRecord, Result, Step, Stop, Stopping
from natfit.optimize.natural_gradient import NaturalGradient
from natfit.optimize.optimizer import Optimizer, choose, descend
from natfit.posterior import mackay
from natfit.posterior.laplace import Laplace
from natfit.predictor import Predictor
from natfit.predictor.member import Member
from natfit.predictor.targets import Classes, Noise
from natfit.tables.features import FeatureMap
from natfit.training.crowding import held_out_decay, is_crowded, is_plainly_crowded
from natfit.training.dataset import Dataset
from natfit.training.facts import fit_facts, input_columns, per_column
from natfit.training.moderation import moderation_for
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splits import Splitter
from natfit.training.targets import likelihood_for

DEFAULT_TOL = 0.01
MOST_WEIGHTS_WITH_POSTERIOR = 200  # At a numeric weight decay, unless `uncertainty` says otherwise.
_MOST_STEPS = 20_000
_EXACT = 1e-10
_FEW_ROWS = 100  # With so few, full precision costs next to nothing.


@dataclass
class _Solver:
    """Runs of the optimiser on one objective, with one history and one limit on their steps."""

    objective: Objective
    optimizer: Optimizer
    steps_left: int
    progress: Progress
    history: list[HistoryRecord] = field(default_factory=list)
    steps: int = 0

    def __call__(self, weights: Array, tol: float) -> Result:
        # The distance is itself an estimate, so aim a little inside the tolerance.
        stopping = Stopping(self.steps_left - self.steps, 0.7 * tol)
        result = descend(self.objective, weights, self.optimizer, stopping, self._watch)
        began = self.history[-1]["seconds"] if self.history else 0
        for record in result.history[bool(self.history) :]:
            step, seconds = record["step"] + self.steps, record["seconds"] + began
            self.history.append({**record, "step": step, "seconds": seconds})
        self.steps += result.nit
        return result

    def _watch(self, index: int, step: Step) -> None:
        self.progress(1 - math.exp(-(self.steps + index) / 25), "Fitting a linear model")


@serial_blas()
def fit_linear(
    splitter: Splitter, settings: Settings, progress: Progress, start: Member | None = None
) -> Predictor:
    """`start` is a fit to similar rows, whose weights and weight decay to begin from."""
    dataset = splitter.dataset
    searched, flat = isinstance(settings.weight_decay, str), settings.weight_decay == 0
    exact = flat or dataset.weight <= _FEW_ROWS
    tol = settings.tol if settings.tol is not None else _EXACT if exact else DEFAULT_TOL
    features = FeatureMap.standard(dataset.statistics, dataset.weight, bool(settings.fit_intercept))
    if features.width == 0:
        raise ValueError(
            "every column of X is zero, and fit_intercept=False: there is nothing to fit"
        )
    model = Model(Network(features.width, dataset.outputs), likelihood_for(dataset.target))
    rows = dataset.rows(features, empty_on(settings.device, _precision(dataset, model, tol, flat)))
    decay = _first_decay(dataset, features, settings, start)
    if searched and start is None and not costs.posterior_form(model, rows, False).exact:
        # A strong prior makes an easy problem, and its answer is a good start for the next.
        decay = replace(decay, values=decay.values * max(1, rows.weight / 300))
    extremes = like(_extremes(dataset, features, model), rows.template)
    objective = Objective(model, rows, decay.prior(model, rows.template), extremes)
    steps = _MOST_STEPS if settings.max_iter is None else settings.max_iter
    solver = _Solver(objective, choose(settings.optimizer), steps, progress)
    weights = like(_first_weights(dataset, features, start), rows.template)
    if searched and decay.units.any():
        fit = _searched(splitter, settings, features, solver, decay, weights, tol)
    elif flat and settings.max_iter is None and tol < 1e-4:
        fit = _Fit(decay, _maximum_likelihood(solver, weights, tol))
    else:
        result = solver(weights, tol)
        fit = _Fit(decay, result, curvature=objective.curvature_near(result.fun, tol))
    if flat and isinstance(dataset.target, Classes) and fit.result.fun < _least_miss(dataset):
        raise _separable()
    return _predictor(dataset, settings, features, solver, fit)


class _Fit(NamedTuple):
    decay: mackay.Decay
    result: Result
    laplace: Laplace | None = None
    curvature: Curvature | None = None  # Where there is no `laplace` yet.
    moderated: bool = False


def _searched(
    splitter: Splitter,
    settings: Settings,
    features: FeatureMap,
    solver: _Solver,
    decay: mackay.Decay,
    weights: Array,
    tol: float,
) -> _Fit:
    objective, dataset = solver.objective, splitter.dataset
    draw_folds = partial(splitter.folds, 5, settings.rng())
    plainly = len(decay.values) == 1 and is_plainly_crowded(objective, features)
    if plainly and (folds := draw_folds()):
        decay = replace(decay, values=np.array([decay.equivalent_to(dataset.weight)]))
    else:
        decay, result, laplace = mackay.search(objective, decay, weights, solver, tol)
        if laplace.curvature.exact:
            return _Fit(decay, result, laplace, moderated=True)
        weights, folds = result.x, draw_folds() if is_crowded(objective, laplace) else []
    if folds:
        blank = like(_first_weights(dataset, features, None), weights)
        decay, weights = held_out_decay(dataset, folds, objective, decay, blank, tol)
        objective.prior = decay.prior(objective.model, weights)
    result = solver(weights, tol)
    # A λ that held-out rows chose has calibrated the probabilities as they are.
    return _Fit(decay, result, Laplace.at(objective, result.x), moderated=not folds)


def _predictor(
    dataset: Dataset, settings: Settings, features: FeatureMap, solver: _Solver, fit: _Fit
) -> Predictor:
    objective, (decay, result, laplace, curvature, moderated) = solver.objective, fit
    network, has_noise = objective.model.network, objective.model.likelihood.has_noise
    most = costs.LARGEST_EXACT if settings.weight_decay == 0 else MOST_WEIGHTS_WITH_POSTERIOR
    keep = settings.uncertainty
    if keep == "auto":
        keep = isinstance(settings.weight_decay, str) or network.size <= most
    if keep and laplace is None:
        laplace = Laplace.at(objective, result.x, curvature)
    facts = fit_facts(dataset, objective, result.x, laplace, result.fun, settings.weight_decay)
    facts["weight_decay"] = float(decay.values[0])
    if settings.weight_decay == "relevance":
        facts["weight_decay"] = per_column(dataset, features, decay.values[decay.groups])
    member = Member(features, network, to_numpy(result.x).astype(np.float64), facts=facts)
    noise = None
    if keep and laplace is not None:
        member = replace(member, covariance=on_host(laplace.covariance))
        if has_noise:
            member, noise = replace(member, moderation=1.0), Noise(laplace.noise)
        elif moderated:
            member = replace(member, moderation=moderation_for(dataset, member, laplace))
    notes = {
        "history": solver.history,
        "stop": result.message,
        "steps": solver.steps,
        "passes": objective.passes,
    }
    return Predictor(dataset.encoding, dataset.target, [member], noise, notes=notes)


def _precision(dataset: Dataset, model: Model, tol: float, flat: bool) -> type:
    """Single precision, where it is faster and its rounding is far inside the tolerance."""
    large = dataset.sizes.sum() * model.network.size > 50_000
    # A regression can be exact to many digits, and its standard errors with it.
    rough = tol >= 1e-3 and not flat and not model.likelihood.has_noise
    return np.float32 if large and rough and dataset.weight < 1e8 else np.float64


def _extremes(dataset: Dataset, features: FeatureMap, model: Model) -> np.ndarray:
    """The largest square of each standardised column. A quadratic loss has no use for them."""
    extremes, numbers = np.zeros(features.width), dataset.statistics.numbers
    if not model.likelihood.has_noise:
        ends = np.stack([numbers.low, numbers.high])[:, features.sources]
        extremes[: ends.shape[1]] = (((ends - features.shifts) * features.scales) ** 2).max(axis=0)
    return extremes


def _first_decay(
    dataset: Dataset, features: FeatureMap, settings: Settings, start: Member | None
) -> mackay.Decay:
    units = np.ones(features.width)
    if not settings.standardize:
        # The features are standardised anyway, for the arithmetic's sake. The prior undoes it.
        flags = np.ones(len(features.ramp_sources))
        factors = np.concatenate([features.scales, flags, features.sparse_scales])
        units[: len(factors)] = np.clip(factors, 1e-15, 1e15) ** 2
    units[features.width - features.constant :] = 0
    groups = np.zeros(features.width, np.intp)
    if not isinstance(settings.weight_decay, str):
        return mackay.Decay(np.array([float(settings.weight_decay)]), groups, units)
    if settings.weight_decay == "relevance":
        groups = np.unique(input_columns(dataset, features), return_inverse=True)[1]
    value = 1 / np.median(units[units > 0]) if units.any() else 1.0
    if start is not None and settings.weight_decay != "relevance":
        value = start.facts["weight_decay"]
    return mackay.Decay(np.full(groups.max() + 1, value), groups, units)


def _first_weights(dataset: Dataset, features: FeatureMap, start: Member | None) -> np.ndarray:
    if start is not None and start.features.width == features.width:
        return start.weights
    matrix = np.zeros((features.width, dataset.outputs))
    if features.constant:
        matrix[-1] = dataset.target.base
    return matrix.reshape(-1)


def _maximum_likelihood(solver: _Solver, weights: Array, tol: float) -> Result:
    """Get near with the user's optimiser, and finish with Newton's method where that is affordable.

    At a true optimum the finish hardly moves a logit. With separable classes, some run away.
    """
    objective = solver.objective
    model, form = objective.model, costs.posterior_form(objective.model, objective.rows, True)
    solver.steps_left = _MOST_STEPS // 20
    result = solver(weights, 0.1)
    path = []
    for aim in (1e-4, max(tol, 1e-7), tol):
        if form.exact:
            objective.use_newton(form)
            solver.optimizer = NaturalGradient()
        solver.steps_left = solver.steps + (100 if form.exact else 1000)
        result = solver(result.x, aim)
        path.append(result.x)
        if len(path) == 2 and not model.likelihood.has_noise:

            def runaways(batch: Batch, before: Array = path[0], after: Array = path[1]) -> Array:
                logits = model.outputs(before, batch)
                return (abs(model.outputs(after, batch) - logits) > 0.5 + 0.02 * abs(logits)).sum()

            if objective.sum(runaways):
                raise _separable()
    return replace(result, stop=Stop.ROUNDING) if result.stop is Stop.STUCK else result


def _least_miss(dataset: Dataset) -> float:
    """The least loss that one row on the wrong side of the boundary would cost."""

    def least(part: Any) -> float:
        hard = part.targets.ndim == 1 or np.isin(part.targets, (0, 1)).all()
        weights = np.ones(1) if part.weights is None else part.weights[part.weights > 0]
        return hard * math.log(2) * weights.min(initial=np.inf) if len(weights) else np.inf

    return min(dataset.parts.gather(least))


def _separable() -> ValueError:
    return ValueError(
        "the classes are separable, wholly or in part, so there is no maximum-likelihood fit: some "
        "coefficients would be infinite. Use weight_decay='evidence', or a weight_decay above 0"
    )
