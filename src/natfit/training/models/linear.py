"""A linear model, with as much of its posterior as may be kept."""

from dataclasses import replace

import numpy as np

from natfit.arrays import to_numpy
from natfit.data.blas import serial_blas
from natfit.objective.covariance import ExactCovariance
from natfit.objective.level_covariance import LevelCovariance
from natfit.posterior.term_priors import TermDecay
from natfit.predictor import Calibrator, NetworkMember, Predictor
from natfit.predictor.calibrator import Noise
from natfit.training.calibrating.few_rows import with_held_out_doubt, with_linear_doubt
from natfit.training.calibrating.moderation import moderation_for
from natfit.training.calibrating.novelty import with_novelty
from natfit.training.calibrating.odds import with_least_odds
from natfit.training.calibrating.single import TwinOutputs, calibrated_by
from natfit.training.fitting.linear import LinearFit
from natfit.training.fitting.privacy import is_wide, lone_features, without_rows
from natfit.training.inferring import inference_for
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.settings import Settings
from natfit.training.splitting.folds import Splitter


@serial_blas()
def linear_model(
    splitter: Splitter, settings: Settings, progress: Progress, start: Predictor | None = None
) -> Predictor:
    """`start` is a fit to similar rows. The objective is convex, so it only saves time."""
    fit = LinearFit.of(splitter, settings, progress, start.only_member if start else None)
    whole = fit.member()
    source = (fit.laplace.curvature, fit.solver.objective.prior) if fit.laplace else None
    member = without_rows(whole, splitter, source)
    if settings.store_rows:
        member = replace(whole, holds_rows=member.covariance is not whole.covariance)
    elif settings.is_flat and isinstance(member.covariance, ExactCovariance | LevelCovariance):
        # Classical standard errors need every term, even one that a single row has.
        fixed = fit.decay.shared if isinstance(fit.decay, TermDecay) else True
        lone = lone_features(splitter.dataset, member.features) & fixed
        member = replace(member, holds_rows=bool(lone.any()))
    member = replace(member, inference=inference_for(fit, member))
    dataset, calibrator = _calibrated(fit, whole, member)
    predictor = replace(dataset.predictor([member], calibrator), log=fit.log)
    if isinstance(member.covariance, ExactCovariance | LevelCovariance):
        predictor = with_linear_doubt(predictor, fit)
    else:
        predictor = with_held_out_doubt(predictor, dataset.weight)
    if fit.laplace is not None:
        determined = fit.laplace.determined if fit.by_evidence else np.inf
        predictor = with_least_odds(predictor, dataset, determined)
    return with_novelty(predictor, dataset, bends=False)


def _calibrated(
    fit: LinearFit, whole: NetworkMember, kept: NetworkMember
) -> tuple[Dataset, Calibrator]:
    dataset, laplace = fit.splitter.dataset, fit.laplace
    if laplace is None or kept.covariance is None:
        return dataset, Calibrator()
    if not dataset.stated.has_noise:
        # A λ that the user or held-out rows chose is meant for the probabilities as they are.
        moderated = fit.by_evidence or fit.settings.task == "regress"
        moderation = moderation_for(dataset, whole, kept, laplace) if moderated else 0.0
        return dataset, Calibrator(moderation=moderation)
    if isinstance(kept.covariance, ExactCovariance | LevelCovariance):
        return dataset, Calibrator(moderation=1.0, noise=Noise(laplace.noise))
    # A diagonal covariance can be far from the truth, and held-out rows show how far.
    bounded = np.isfinite(kept.covariance.input_variances()[0]).all()
    twin = kept if bounded else replace(kept, covariance=None)
    if not is_wide(fit.splitter, kept.features) or not (folds := fit.folds()):
        return dataset, Calibrator(moderation=float(bounded), noise=Noise(laplace.noise))
    twins = [
        TwinOutputs.of(replace(twin, weights=to_numpy(own.fit(fit.decay))), dataset, own.fold.test)
        for own in fit.fold_fits(folds)
    ]
    return calibrated_by(twins, dataset)
