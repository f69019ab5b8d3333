"""One network. Twins that each lack some rows choose when it stops, and calibrate it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from natfit.arrays import empty_on, on_host, to_numpy
from natfit.data.blas import serial_blas
from natfit.data.rows import Rows
from natfit.model.likelihoods import Likelihood, Outcomes, Parametric
from natfit.model.prior import Prior
from natfit.objective.covariance import FactoredCovariance
from natfit.objective.curvature import KroneckerFisher
from natfit.objective.objective import Objective
from natfit.posterior import evidence, network_prior
from natfit.posterior.laplace import Laplace
from natfit.predictor import Calibrator, NetworkMember, Predictor
from natfit.predictor.calibrator import Noise
from natfit.predictor.records import FitStatistics
from natfit.training.calibrating.few_rows import with_held_out_doubt
from natfit.training.calibrating.novelty import with_novelty
from natfit.training.calibrating.odds import with_odds
from natfit.training.calibrating.single import TwinOutputs, calibrated_by
from natfit.training.fitting import lockstep
from natfit.training.fitting.design import NetworkDesign, NetworkSpec
from natfit.training.fitting.lockstep import Checkpoint, Trainee
from natfit.training.fitting.parameters import outcomes_of, with_leverage
from natfit.training.fitting.privacy import without_rows
from natfit.training.fitting.statistics import fit_statistics, per_column
from natfit.training.models.text_scores import as_read_by, text_scored
from natfit.training.preparing.dataset import Dataset, sample, spread_subset
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splitting.folds import FEW_ROWS, FOLDS, MOST_HELD_OUT, Splitter

# At a numeric weight decay, the posterior is kept while it costs little beside the fit itself.
_MOST_WEIGHTS_WITH_POSTERIOR = 100_000
_LOSS_ROWS = 5000  # To estimate the final loss from, which only feeds a rough evidence.
_USUAL_UNITS = 256  # A network with fewer needs more steps, and each costs less.


def spec_of(settings: Settings) -> NetworkSpec:
    names = ("activation", "weight_decay", "optimizer", "epochs", "batch_size")
    effort = min(max(_USUAL_UNITS**0.5 / sum(settings.layers) ** 0.5, 1), 3)
    chosen = {name: getattr(settings, name) for name in names}
    return NetworkSpec(settings.layers, effort=effort, **chosen)


def network_model(
    splitter: Splitter,
    settings: Settings,
    progress: Progress,
    start: Predictor | None = None,
    validation: Dataset | None = None,
) -> Predictor:
    if start is None:
        splitter = text_scored(splitter, settings)
        validation = validation and as_read_by(splitter.dataset.encoding, validation)
    dataset, rng, template = splitter.dataset, settings.rng(), empty_on(settings.device, np.float32)
    design = NetworkDesign.of(dataset, spec_of(settings), start.only_member if start else None)
    rows = dataset.all_rows(design.features, template)
    stop_early = settings.early_stopping
    if stop_early == "auto":
        stop_early = settings.epochs == "auto" or validation is not None
    trainees = [Trainee(design.learner(template, rng), rows.subset(dataset.used))]
    tests: list[np.ndarray] = []
    judged = validation or dataset
    if validation is not None:
        tests = [sample(validation.used, MOST_HELD_OUT, rng)]
        trainees[0].held_out = validation.all_rows(design.features, template).subset(tests[0])
    elif stop_early and start is None:  # A warm start has seen every row that could be held out.
        few = len(dataset.used) < FEW_ROWS
        folds = splitter.folds(FOLDS if few else FOLDS + 1, rng, one=not few)
        tests = [fold.test for fold in folds]
        trainees[:0] = lockstep.for_folds(design, rows, folds, rng)
    result = lockstep.train(design, trainees, progress, stop_early=bool(stop_early and tests))
    with serial_blas():
        final = trainees[-1].rows, result.x[-1]
        dataset, member, calibrator = finished(dataset, design, settings, *final)
        member = without_rows(member, splitter)
        # At a numeric weight decay, a classifier's probabilities are left as they were trained.
        adjustable = isinstance(settings.weight_decay, str) or settings.task == "regress"
        twins = []
        if tests and stop_early and adjustable:
            twins = [
                TwinOutputs.of(_twin(splitter, design, member, own, point), judged, test)
                for own, point, test in zip(trainees, result.x, tests, strict=False)
            ]
            dataset, calibrator = calibrated_by(twins, dataset)
    if member.covariance is None:
        calibrator = replace(calibrator, noise=None)
    log = replace(lockstep.log_of(result), weight=float(dataset.weight))
    predictor = replace(dataset.predictor([member], calibrator), log=log)
    # With rows enough for one fold to serve, the posterior is about right as it is.
    if len(twins) > 1:
        unseen = calibrator.pool(
            [np.vstack([own.outputs for own in twins])], np.vstack([own.base for own in twins])
        )
        determined = member.statistics.effective_parameters if member.statistics else None
        predictor = with_odds(predictor, dataset, np.concatenate(tests), unseen, determined)
    return with_novelty(with_held_out_doubt(predictor, dataset.weight), dataset, bends=True)


class Posterior(NamedTuple):
    curvature: KroneckerFisher
    prior: Prior
    covariance: FactoredCovariance

    @classmethod
    def at(cls, design: NetworkDesign, rows: Rows, point: Checkpoint) -> "Posterior":
        design, prior = design.using(point.likelihood), network_prior.proper(point.prior)
        factors = design.factors(point.factors, rows, point.weights)
        moments = list(zip(factors.inputs, factors.errors, repeat(1)))
        return cls(KroneckerFisher(design.model, moments), prior, factors.covariance(prior))


@serial_blas()
def finished(
    dataset: Dataset,
    design: NetworkDesign,
    settings: Settings,
    rows: Rows,
    point: Checkpoint,
    posterior_at: Callable[[NetworkDesign, Rows, Checkpoint], Posterior] = Posterior.at,
) -> tuple[Dataset, NetworkMember, Calibrator]:
    """The network at `point` with its posterior, and the calibration that the posterior implies.

    The dataset comes back with the likelihood's own parameters fitted to that network.
    """
    design, likelihood, outcomes = design.using(point.likelihood), point.likelihood, None
    model, weights = design.model, point.weights
    if isinstance(likelihood, Parametric):
        outcomes = outcomes_of(model, rows, weights, _LOSS_ROWS)
    searched = isinstance(settings.weight_decay, str)
    decay = network_prior.typical(point.prior, weights) if searched else settings.weight_decay
    if settings.weight_decay == "relevance":
        decay = per_column(dataset, design.features, to_numpy(point.prior.precisions[0]))
    member = NetworkMember(design.features, model.network, to_numpy(weights))
    small = model.network.size <= _MOST_WEIGHTS_WITH_POSTERIOR
    if not ((searched or small) if settings.uncertainty == "auto" else settings.uncertainty):
        member = replace(member, statistics=FitStatistics(decay))
        return _refitted(dataset, likelihood, outcomes, 0), member, Calibrator()
    curvature, prior, covariance = posterior_at(design, rows, point)
    objective = Objective(model, rows, prior)
    some = spread_subset(rows, _LOSS_ROWS)
    losses = evidence.output_losses(objective.on(some), weights) * rows.weight / some.weight
    laplace = Laplace.at(objective, weights, curvature, covariance, losses)
    value = float(losses.sum()) + float(prior.penalty(weights)[0])
    dataset = _refitted(dataset, likelihood, outcomes, laplace.determined)
    if isinstance(dataset.likelihood, Parametric):
        objective.use_likelihood(dataset.likelihood)
        laplace = replace(laplace, noise=np.array([dataset.likelihood.noise_variance]))
    statistics = fit_statistics(dataset, objective, weights, laplace, value, decay, outcomes)
    member = replace(member, covariance=on_host(laplace.covariance), statistics=statistics)
    noise = Noise(laplace.noise) if dataset.stated.has_noise else None
    moderation = float(settings.task == "regress" or settings.weight_decay == "evidence")
    return dataset, member, Calibrator(moderation=moderation, noise=noise)


def _refitted(
    dataset: Dataset, likelihood: Likelihood, outcomes: Outcomes | None, determined: float
) -> Dataset:
    if isinstance(likelihood, Parametric) and outcomes is not None:
        likelihood = likelihood.fitted(with_leverage(outcomes, determined), 0.1)[0]
    return dataset.with_likelihood(likelihood)


def _twin(
    splitter: Splitter,
    design: NetworkDesign,
    member: NetworkMember,
    trainee: Trainee,
    point: Checkpoint,
) -> NetworkMember:
    """With a posterior of the same form as `member`'s, so that one calibration suits both."""
    twin = replace(member, weights=to_numpy(point.weights))
    if member.covariance is None:
        return twin
    covariance = on_host(Posterior.at(design, trainee.rows, point).covariance)
    return without_rows(replace(twin, covariance=covariance), splitter)
