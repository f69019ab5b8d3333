"""Predictions for held-out rows, beside those of a model that knows nothing of X."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.posterior.predictive import ClassPredictive, RealPredictive
from natfit.predictor import Predictor
from natfit.predictor.targets import Classes
from natfit.training.dataset import Dataset, sample
from natfit.training.splits import MOST_HELD_OUT, Fold


@dataclass(frozen=True)
class HeldOut:
    """`predictive` and `baseline` are for X's `rows`. `predictor` never saw `predictor_rows`."""

    rows: np.ndarray
    predictive: Any
    baseline: Any
    predictor: Predictor
    predictor_rows: np.ndarray


def of_fits(dataset: Dataset, folds: list[Fold], fits: list[Predictor]) -> HeldOut:
    """From a model for each fold."""
    if fits[0].task == "regress" and fits[0].noise is None:
        raise ValueError("a held-out density needs the posterior: fit with uncertainty=True")
    pairs = zip(folds, fits, strict=True)
    parameters = [dataset.predict(fold.test, fit.parameters) for fold, fit in pairs]
    return assemble(dataset, folds, fits[-1].distribution(np.concatenate(parameters)), fits[-1])


def assemble(dataset: Dataset, folds: list[Fold], predictive: Any, last: Predictor) -> HeldOut:
    """`predictive` is for the folds' test rows, end to end. `last` is the last fold's model."""
    rows = np.concatenate([fold.test for fold in folds])
    guesses = np.concatenate(
        [np.tile(_guess(dataset, fold), (len(fold.test), 1)) for fold in folds]
    )
    if isinstance(dataset.target, Classes):
        baseline: Any = ClassPredictive(guesses, dataset.target.multilabel)
    else:
        mean, std = guesses.T if dataset.target.flat else np.hsplit(guesses, 2)
        baseline = RealPredictive(mean, std)
    return HeldOut(rows, predictive, baseline, last, folds[-1].test)


def base_outputs(dataset: Dataset, fold: Fold) -> np.ndarray:
    """The constant outputs that best fit the fold's training targets."""
    (targets, weights), target = _training_targets(dataset, fold), dataset.target
    if not isinstance(target, Classes):
        return np.average(targets, 0, weights)
    if targets.ndim == 1:
        return np.log(np.bincount(targets, weights, len(target.labels)) / weights.sum() + 1e-12)
    rates = np.clip(np.average(targets, 0, weights), 1e-9, 1 - 1e-9)
    return np.log(rates / (1 - rates) if target.multilabel or len(rates) == 1 else rates)


def _training_targets(dataset: Dataset, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    return dataset.truth(sample(fold.train, 2 * MOST_HELD_OUT, np.random.default_rng(0)))


def _guess(dataset: Dataset, fold: Fold) -> np.ndarray:
    """The logits, or the mean and the deviation, of the fold's training targets."""
    target = dataset.target
    if isinstance(target, Classes):
        return base_outputs(dataset, fold)
    targets, weights = _training_targets(dataset, fold)
    values = targets * target.scale + target.shift
    values = np.exp(values) if target.log else values
    mean = np.average(values, 0, weights)
    return np.append(mean, np.sqrt(np.average((values - mean) ** 2, 0, weights)) + 1e-300)
