"""Which covariance a linear fit's summary gets, and how much of the work cannot wait."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.data.rows import Batch, Block
from natfit.model.likelihoods import SquaredProbabilities
from natfit.model.targets import Target
from natfit.objective.covariance import ExactCovariance
from natfit.posterior.term_priors import TermDecay
from natfit.predictor import NetworkMember
from natfit.predictor.unshrunk import (
    BlindSpot,
    Inference,
    LastStep,
    NoInference,
    Unshrunk,
    for_each_block,
    pooling,
)
from natfit.training.fitting import privacy
from natfit.training.fitting.linear import LinearFit
from natfit.training.inferring.derivatives import ModelAt, Quadratic
from natfit.training.inferring.mixed import mixed_inference
from natfit.training.inferring.newton import Newton, NoOptimum, Optimum
from natfit.training.inferring.sandwich import FEWEST_CLUSTERS, Sandwiches


def inference_for(fit: LinearFit, member: NetworkMember) -> Inference | None:
    """`member` is as it will be saved."""
    if member.covariance is None:
        return None
    if reason := _obstacle(fit, member):
        return NoInference(reason)
    if isinstance(fit.decay, TermDecay):
        return mixed_inference(fit, _is_robust(fit))
    assert fit.result is not None and fit.laplace is not None
    objective, dataset, settings = fit.solver.objective, fit.splitter.dataset, fit.settings
    start, private = ModelAt(objective.model, fit.result.x), not settings.store_rows
    undone = to_numpy(objective.prior.precisions[0])
    lone, pools = _lone(fit) if private and undone.any() else (None, None)
    allowed = pooling(pools, start.blocks, start.shared)
    free = start.blocks * privacy.free_features(dataset, fit.features)
    rank = None if dataset.target.labels is None else free
    dispersion, reach = float(fit.laplace.noise.min()), _reach(fit)
    newton = Newton(objective, start, allowed, dispersion, reach, rank)
    robust = _is_robust(fit) or (fit.splitter.groups is not None and settings.covariance != "model")
    try:
        first = _first_quadratic(fit, newton)
        may_wait = not robust and not start.shared
        step = None if may_wait and not undone.any() else newton.step(first)
        if may_wait and (step is None or step.is_small):
            gradient = first.gradient if allowed is None else allowed.T @ first.gradient
            return LastStep(undone, gradient, pools, lone, newton.single_precision)
        optimum = newton.solve(first, step)
    except NoOptimum as error:
        return NoInference(*error.args)
    unshrunk, hidden = _model_based(fit, newton, optimum), np.zeros((len(undone), 0))
    if private and (robust or undone.any()):
        rare = privacy.rare_features(dataset, fit.features)
        hidden = privacy.own_directions(rare, dataset, fit.features) if rare.any() else hidden
    if robust:
        unshrunk = _robust(fit, newton, optimum, unshrunk, start.blocks * hidden.shape[1])
    return _without(unshrunk, {"one_row": lone, "rows": hidden}, start, optimum)


def _lone(fit: LinearFit) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The directions that move one row alone, and the pools that keep a step from taking them."""
    lone = privacy.lone_features(dataset := fit.splitter.dataset, fit.features)
    if not lone.any():
        return None, None
    arguments = lone, dataset, fit.features
    return privacy.own_directions(*arguments), privacy.pools(*arguments)


def _obstacle(fit: LinearFit, member: NetworkMember) -> str | None:
    assert fit.laplace is not None
    dataset, likelihood = fit.splitter.dataset, fit.solver.objective.model.likelihood
    if fit.settings.covariance is None:
        return "skipped"
    if isinstance(likelihood, SquaredProbabilities):
        return "loss"
    if isinstance(fit.decay, TermDecay):
        return "wide" if dataset.weight <= np.count_nonzero(fit.decay.shared) else None
    if dataset.weight <= privacy.free_features(dataset, fit.features):
        return "wide"
    # Independent outputs share one matrix, which is exact only if it is the same for them all.
    shared = dataset.outputs > 1 and not likelihood.shift_invariant
    if not fit.laplace.curvature.exact or (shared and not likelihood.constant_curvature):
        return "approximate"
    posterior = member.covariance
    is_whole = isinstance(posterior, ExactCovariance) and posterior.prior_variances is None
    return None if is_whole else "wide"


def _reach(fit: LinearFit) -> np.ndarray:
    squares = to_numpy(fit.solver.objective.cache.max_squares) / fit.decay.information
    return np.sqrt(np.maximum(squares, np.ones(fit.features.width)))


def _first_quadratic(fit: LinearFit, newton: Newton) -> Quadratic:
    """From the fit's own last pass, unless the likelihood has parameters that it did not cover."""
    assert fit.laplace is not None
    start = newton.start
    if start.shared:
        return newton.measure(start.parameters)
    loss, gradient = newton.objective.loss_and_gradient(start.weights)
    return Quadratic(loss, start.arranged(gradient), to_numpy(fit.laplace.curvature.statistic))


def _is_robust(fit: LinearFit) -> bool:
    """Whether the errors must be robust even if no rows are clustered."""
    settings, objective = fit.settings, fit.solver.objective
    if settings.covariance != "auto":
        return settings.covariance == "robust"
    if fit.has_doubtful_variance:
        return True
    if (by_class := fit.splitter.dataset.weighting.by_class) is not None and np.ptp(by_class) > 0:
        return True
    if settings.weight_kind == "frequency":
        return False
    # Relative weights have a mean of 1.
    return any(objective.rows.blocks.gather(_has_other_weights_than_one))


def _has_other_weights_than_one(block: Block) -> bool:
    return block.weights is not None and bool((abs(block.weights - 1) > 1e-6).any())


def _model_based(fit: LinearFit, newton: Newton, optimum: Optimum) -> Unshrunk:
    assert fit.laplace is not None
    dataset, inverse, laplace = fit.splitter.dataset, optimum.inverse, fit.laplace
    covariance, blocks = inverse.root @ inverse.root.T, newton.start.blocks
    fitted = inverse.root.shape[1]
    # A feature that could not move has fitted its own row, which then tells of nothing else.
    held = 0 if newton.allowed is None else np.subtract(*newton.allowed.shape) / blocks
    freedom, dispersion = np.inf, np.ones(optimum.parameters.shape[1])
    if (fixed := dataset.likelihood.fixed_dispersion) is not None:
        dispersion *= fixed
    elif dataset.likelihood.has_noise:
        freedom = max(dataset.weight - fitted - held, 1)
        # The fit's own estimate, less what the steps have explained.
        flat = np.count_nonzero(to_numpy(newton.objective.prior.precisions[0]) == 0)
        before = dataset.weight - laplace.determined / len(dispersion)
        before -= flat * (flat < fit.features.width)
        squares = laplace.noise * before - 2 * optimum.gain
        dispersion = np.maximum(squares / freedom, np.finfo(float).eps * laplace.noise)
    blind = [BlindSpot("aliased", inverse.unidentified), BlindSpot("separation", optimum.runaways)]
    inflation = None if newton.rank is None else newton.inflation(optimum.near, fitted)
    covariance *= 1 + held / (dataset.weight - held)
    return Unshrunk(optimum.parameters, covariance[None], dispersion, freedom, blind, inflation)


def _robust(
    fit: LinearFit, newton: Newton, optimum: Optimum, plain: Unshrunk, hidden: int
) -> Unshrunk:
    objective, dataset, inverse = newton.objective, fit.splitter.dataset, optimum.inverse
    point = ModelAt.at(optimum.parameters, objective.model, objective.rows.template)
    sandwiches = Sandwiches(objective.rows, point, optimum.near.information, inverse)
    count, inflation = None, plain.inflation
    if fit.splitter.groups is None:
        frequencies = fit.settings.weight_kind == "frequency"
        counts = partial(_counts, frequencies, dataset.target, dataset.weighting.by_class)
        sandwich = sandwiches.by_row(counts)
        if inflation is not None:  # Unequal weights are worth fewer rows than they add up to.
            ratio = (
                np.vdot(sandwich.covariance[0], optimum.near.information) / inverse.root.shape[1]
            )
            inflation = inflation * max(ratio, 1)
    else:
        clusters = fit.splitter.clusters()
        if not fit.settings.store_rows:
            clusters = privacy.without_small_clusters(clusters, inverse.root.shape[1] - hidden)
        count, sandwich = int(clusters.max()) + 1, sandwiches.by_cluster(clusters)
    blind = [*plain.blind_spots, *sandwich.blind_spots]
    if count is not None and count < FEWEST_CLUSTERS:
        blind.append(BlindSpot("clusters", np.eye(len(optimum.parameters))))
    return replace(
        plain,
        covariance=sandwich.covariance * (count is None or count >= FEWEST_CLUSTERS),
        dispersion=np.ones_like(plain.dispersion),
        blind_spots=blind,
        inflation=inflation,
        clusters=count,
        local=sandwich.local,
    )


def _counts(frequencies: bool, target: Target, by_class: Any, batch: Batch) -> Array | None:
    """A row's frequency is its weight, without its class's."""
    if not frequencies or batch.weights is None or by_class is None:
        return batch.weights if frequencies else None
    return batch.weights / like(by_class[target.strata(to_numpy(batch.targets))], batch.weights)


def _without(
    fit: Unshrunk, by_reason: dict[str, np.ndarray | None], start: ModelAt, optimum: Optimum
) -> Unshrunk:
    """With no trace of those directions in its covariance, where they would reveal their rows."""
    spots = [
        BlindSpot(reason, for_each_block(own, start.blocks, start.shared))
        for reason, own in by_reason.items()
        if own is not None and own.size
    ]
    if not spots:
        return fit
    inverse, directions = optimum.inverse, np.hstack([own.directions for own in spots])
    hidden = np.hstack([inverse.unidentified, inverse.beside_unidentified(directions)])
    covariance = fit.covariance - hidden @ (hidden.T @ fit.covariance)
    covariance -= covariance @ hidden @ hidden.T
    return replace(fit, covariance=covariance, blind_spots=[*fit.blind_spots, *spots])
