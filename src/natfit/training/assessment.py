"""Predictions for held-out rows, beside those of a model that knows nothing of X."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from natfit.posterior.predictive import ClassPredictive, RealPredictive
from natfit.predictor import Predictor
from natfit.predictor.targets import Classes, Quantity
from natfit.training.dataset import Dataset, sample
from natfit.training.splits import MOST_HELD_OUT, Fold, tested_rows, tested_truth
from natfit.training.targets import likelihood_for


@dataclass(frozen=True)
class HeldOut:
    """`predictive` and `baseline` are for X's `rows`. `predictor` never saw `predictor_rows`.

    The losses are their mean negative log densities, in nats, under the rows' `weights`.
    """

    loss: float
    baseline_loss: float
    rows: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)
    predictive: Any = field(repr=False)
    baseline: Any = field(repr=False)
    predictor: Predictor = field(repr=False)
    predictor_rows: np.ndarray = field(repr=False)

    def traced_to(self, origins: np.ndarray) -> "HeldOut":
        """For the rows that these were shares of."""
        unseen = np.unique(origins[self.predictor_rows])
        return replace(self, rows=origins[self.rows], predictor_rows=unseen)


def of_fits(dataset: Dataset, folds: list[Fold], fits: list[Predictor]) -> HeldOut:
    """From a model for each fold."""
    if fits[0].task == "regress" and fits[0].noise is None:
        raise ValueError("a held-out density needs the posterior: fit with uncertainty=True")
    pairs = zip(folds, fits, strict=True)
    parameters = [dataset.predict(fold.test, fit.parameters) for fold, fit in pairs]
    return assemble(dataset, folds, fits[-1].distribution(np.concatenate(parameters)), fits[-1])


def assemble(dataset: Dataset, folds: list[Fold], predictive: Any, last: Predictor) -> HeldOut:
    """`predictive` is for the folds' test rows, end to end. `last` is the last fold's model."""
    rows = tested_rows(folds)
    sizes = [len(fold.test) for fold in folds]
    guesses = np.repeat([_guess(dataset, fold) for fold in folds], sizes, axis=0)
    if isinstance(dataset.target, Classes):
        baseline: Any = ClassPredictive(guesses, dataset.target.multilabel)
    else:
        mean, std = guesses.T if dataset.target.flat else np.hsplit(guesses, 2)
        baseline = RealPredictive(mean, std)
    targets, weights = tested_truth(dataset, folds)
    loss, baseline_loss = (_loss(dataset, own, targets, weights) for own in (predictive, baseline))
    return HeldOut(loss, baseline_loss, rows, weights, predictive, baseline, last, folds[-1].test)


def base_outputs(dataset: Dataset, fold: Fold) -> np.ndarray:
    """The constant outputs that best fit the fold's training targets."""
    (targets, weights), target = _training_targets(dataset, fold), dataset.target
    if not isinstance(target, Classes):
        return np.average(targets, 0, weights)
    if targets.ndim == 1:
        return np.log(np.bincount(targets, weights, len(target.labels)) / weights.sum() + 1e-12)
    rates = np.clip(np.average(targets, 0, weights), 1e-9, 1 - 1e-9)
    return np.log(rates / (1 - rates) if target.multilabel or len(rates) == 1 else rates)


def _loss(dataset: Dataset, predictive: Any, targets: np.ndarray, weights: np.ndarray) -> float:
    target = dataset.target
    if isinstance(target, Quantity):
        total = -weights @ predictive.log_density(_in_own_units(target, targets))
    else:
        logits = predictive.logits.astype(np.float64)
        targets = targets if targets.ndim == 1 else targets.astype(np.float64)
        total = likelihood_for(target).loss(logits, targets, weights)[0].sum()
    return float(total / weights.sum())


def _in_own_units(target: Quantity, targets: np.ndarray) -> np.ndarray:
    values = targets * target.scale + target.shift
    return np.exp(values) if target.log else values


def _training_targets(dataset: Dataset, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    return dataset.truth(sample(fold.train, 2 * MOST_HELD_OUT, np.random.default_rng(0)))


def _guess(dataset: Dataset, fold: Fold) -> np.ndarray:
    """The logits, or the mean and the deviation, of the fold's training targets."""
    target = dataset.target
    if isinstance(target, Classes):
        return base_outputs(dataset, fold)
    targets, weights = _training_targets(dataset, fold)
    values = _in_own_units(target, targets)
    mean = np.average(values, 0, weights)
    # A constant target has no spread, but its errors must still be divided by something.
    least = 1e-12 * target.scale
    return np.append(mean, np.sqrt(np.average((values - mean) ** 2, 0, weights)) + least)
