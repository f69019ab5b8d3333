"""Fitting one network: held-out rows stop and calibrate it, and a twin trains on every row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from natfit.arrays import empty_on, on_host, to_numpy
from natfit.data.blas import serial_blas
from natfit.data.rows import Rows
from natfit.objective.objective import Objective
from natfit.posterior import evidence, network_prior
from natfit.posterior.laplace import Laplace
from natfit.posterior.predictive import moderate
from natfit.predictor import Predictor
from natfit.predictor.member import Member
from natfit.predictor.targets import Noise
from natfit.training import lockstep
from natfit.training.calibration import blend_shares, noise_shape
from natfit.training.dataset import Dataset, sample
from natfit.training.design import Design, Recipe
from natfit.training.facts import fit_facts, per_column
from natfit.training.lockstep import Checkpoint, Trainee
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splits import MOST_HELD_OUT, Splitter
from natfit.training.targets import likelihood_for

# At a numeric weight decay, unless `uncertainty` says otherwise.
MOST_WEIGHTS_WITH_POSTERIOR = 100_000
_FEW_ROWS = 2000  # Below this, one held-out fold is too small to stop by, and all are used.
_MODERATIONS = (0.0, 0.03, 0.1, 0.3, 1.0)
_LOSS_ROWS = 5000


class _Judge(NamedTuple):
    """The rows that one network is held to."""

    dataset: Dataset
    rows: np.ndarray


def recipe_of(settings: Settings) -> Recipe:
    names = ("activation", "weight_decay", "optimizer", "epochs", "batch_size")
    # A narrow network needs more steps, and each costs less.
    effort = min(max(16 / sum(settings.layers) ** 0.5, 1), 3)
    return Recipe(
        settings.layers, effort=effort, **{name: getattr(settings, name) for name in names}
    )


def design_for(
    dataset: Dataset, settings: Settings, start: Predictor | None, open_ended: bool = False
) -> Design:
    recipe = replace(recipe_of(settings), open_ended=open_ended)
    likelihood = likelihood_for(dataset.target, settings.loss)
    return Design.of(dataset, recipe, likelihood, start.members[0] if start else None)


def fit_network(
    splitter: Splitter,
    settings: Settings,
    progress: Progress,
    validation: Dataset | None = None,
    start: Predictor | None = None,
) -> Predictor:
    dataset, rng = splitter.dataset, settings.rng()
    design, template = design_for(dataset, settings, start), empty_on(settings.device, np.float32)
    rows = dataset.all_rows(design.features, template)
    stop_early = settings.early_stopping
    if stop_early == "auto":
        stop_early = settings.epochs == "auto" or validation is not None
    trainees = [Trainee(design.learner(template, rng), rows.subset(dataset.used))]
    judges: list[_Judge] = []
    if validation is not None:
        judges = [_Judge(validation, sample(validation.used, MOST_HELD_OUT, rng))]
        trainees[0].held_out = validation.all_rows(design.features, template).subset(judges[0].rows)
    elif stop_early and start is None:  # A warm start has seen every row that could be held out.
        few = len(dataset.used) < _FEW_ROWS
        folds = splitter.folds(5 if few else 6, rng, one=not few)
        judges = [_Judge(dataset, fold.test) for fold in folds]
        trainees[:0] = lockstep.for_folds(design, rows, folds, rng)
    result = lockstep.train(design, trainees, progress, stop_early=bool(stop_early and judges))
    predictor = finished(dataset, design, settings, trainees[-1].rows, result.x[-1])
    if judges and stop_early:
        twins = zip(trainees, result.x, judges, strict=False)
        predictor = _calibrated(predictor, design, settings, list(twins))
    predictor.notes.update(lockstep.notes_on(result), rows=float(dataset.weight))
    return predictor


@serial_blas()
def finished(
    dataset: Dataset, design: Design, settings: Settings, rows: Rows, checkpoint: Checkpoint
) -> Predictor:
    """The network at `checkpoint`, with its posterior and the figures that describe it."""
    model, weights, prior = design.model, checkpoint.weights, checkpoint.prior
    searched = isinstance(settings.weight_decay, str)
    small = model.network.size <= MOST_WEIGHTS_WITH_POSTERIOR
    keep = (searched or small) if settings.uncertainty == "auto" else settings.uncertainty
    facts: dict[str, Any] = {"weight_decay": settings.weight_decay}
    if searched:
        facts["weight_decay"] = network_prior.typical(prior, weights)
    if settings.weight_decay == "relevance":
        facts["weight_decay"] = per_column(dataset, design.features, to_numpy(prior.precisions[0]))
    member = Member(design.features, model.network, to_numpy(weights), facts=facts)
    if not keep:
        return Predictor(dataset.encoding, dataset.target, [member])
    prior = network_prior.proper(prior)
    objective = Objective(model, rows, prior)
    some = rows.subset(sample(np.arange(rows.count), _LOSS_ROWS, np.random.default_rng(0)))
    losses = evidence.output_losses(objective.on(some), weights) * rows.weight / some.weight
    curvature = design.curvature(checkpoint.factors, rows, weights)
    laplace = Laplace.at(objective, weights, curvature, losses=losses)
    value = float(losses.sum()) + float(prior.penalty(weights)[0])
    facts.update(fit_facts(dataset, objective, weights, laplace, value, settings.weight_decay))
    regress = model.likelihood.has_noise
    moderation = float(regress or settings.weight_decay == "evidence")
    member = replace(member, covariance=on_host(laplace.covariance), moderation=moderation)
    if not regress:
        return Predictor(dataset.encoding, dataset.target, [member])
    return Predictor(
        dataset.encoding, dataset.target, [member], Noise(laplace.noise), dataset.territory()
    )


@serial_blas()
def _calibrated(
    predictor: Predictor, design: Design, settings: Settings, twins: list[Any]
) -> Predictor:
    """With the temperature, the moderation and the noise that suit the twins' held-out rows."""
    (member,), likelihood = predictor.members, likelihood_for(predictor.target)
    if not isinstance(settings.weight_decay, str) and not likelihood.has_noise:
        return predictor
    pieces = [_held_out(predictor, design, *twin) for twin in twins]
    outputs, doubts, targets, weights = map(np.concatenate, zip(*pieces, strict=True))
    targets = targets if targets.ndim == 1 else targets.astype(np.float64)
    trials = []
    for moderation in _MODERATIONS if member.covariance is not None else (0.0,):
        if likelihood.has_noise:
            factors = 1 + moderation * doubts
            variance = np.average((outputs - targets) ** 2 / factors, 0, weights) + 1e-12
            shape, scale = noise_shape((outputs - targets) / np.sqrt(variance * factors), weights)
            spreads = np.sqrt(scale * variance * factors)
            losses = np.log(spreads) - shape.log_density((outputs - targets) / spreads)
            noise = predictor.noise and Noise(scale * variance, shape)
            trials.append((float(np.sum(weights @ losses)), moderation, 1.0, noise))
        else:
            logits = moderate(outputs, moderation * doubts)
            (share,) = blend_shares(likelihood, design.base, logits[None], targets, weights)
            tempered = design.base + share * (logits - design.base)
            losses = likelihood.loss(tempered, targets, weights)[0]
            trials.append((float(losses.sum()), moderation, float(share), None))
    _, moderation, share, noise = min(trials, key=lambda trial: trial[0])
    return replace(
        predictor, members=[replace(member, moderation=moderation, share=share)], noise=noise
    )


def _held_out(
    predictor: Predictor, design: Design, trainee: Trainee, checkpoint: Checkpoint, judge: _Judge
) -> list[np.ndarray]:
    """A twin's held-out rows: its outputs, their posterior variances, the targets and weights."""
    assert checkpoint.outputs is not None
    (member,), truth = predictor.members, judge.dataset.truth(judge.rows)
    if member.covariance is None:
        return [checkpoint.outputs.astype(np.float64), np.zeros(checkpoint.outputs.shape), *truth]
    curvature = design.curvature(checkpoint.factors, trainee.rows, checkpoint.weights)
    covariance = on_host(curvature.covariance(network_prior.proper(checkpoint.prior)))
    twin = replace(member, weights=to_numpy(checkpoint.weights), covariance=covariance)
    both = judge.dataset.predict(judge.rows, replace(predictor, members=[twin]).outputs_and_doubts)
    return [*np.hsplit(both.astype(np.float64), 2), *truth]
