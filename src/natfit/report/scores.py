"""Weighted scores. They are not scikit-learn's, which takes longer to import than most fits run."""

from typing import Any

import numpy as np

from natfit.posterior.predictive import ClassPredictive

Scores = dict[str, float]


def score(model: Any, baseline: Any, truth: np.ndarray, weights: np.ndarray) -> list[Scores]:
    """The scores of two predictive distributions. One that these rows leave undefined is NaN."""
    own, plain = (_means(predictive, truth, weights) for predictive in (model, baseline))
    if not isinstance(model, ClassPredictive):
        return [own, plain]
    probabilities = model.probabilities
    totals = np.bincount(truth, weights, probabilities.shape[1])
    if len(totals) == 2:
        rarer = 0 if totals[0] < totals[1] else 1
        tallies = _tallies(probabilities[:, rarer], truth == rarer, weights)
        own.update(auc=_auc(*tallies), average_precision=_average_precision(*tallies))
        plain.update(auc=0.5, average_precision=totals[rarer] / totals.sum())
    else:
        each = (_tallies(probabilities[:, c], truth == c, weights) for c in np.flatnonzero(totals))
        own["auc"], plain["auc"] = float(np.mean([_auc(*tallies) for tallies in each])), 0.5
    return [own, plain]


def best_guess(predictive: Any) -> np.ndarray:
    """The index of each row's likeliest class, or its mean."""
    if isinstance(predictive, ClassPredictive):
        return predictive.probabilities.argmax(axis=1)
    return predictive.mean


def is_covered(predictive: Any, truth: np.ndarray, level: float) -> np.ndarray:
    lower, upper = predictive.interval(level).T
    return (lower <= truth) & (truth <= upper)


def _means(predictive: Any, truth: np.ndarray, weights: np.ndarray) -> Scores:
    counts = weights > 0

    def mean(values: np.ndarray) -> float:
        return float(np.average(values[counts], weights=weights[counts]))

    loss, guess = -mean(predictive.log_density(truth)), best_guess(predictive)
    if isinstance(predictive, ClassPredictive):
        return {"loss": loss, "accuracy": mean(guess == truth)}
    error, variance = mean((guess - truth) ** 2), mean((truth - mean(truth)) ** 2)
    return {
        "loss": loss,
        "rmse": error**0.5,
        "r2": 1 - error / (variance or np.nan),
        "coverage": mean(is_covered(predictive, truth, 0.9)),
    }


def _tallies(chances: np.ndarray, is_hit: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """The weight of the hits, and of the other rows, at each distinct chance from the top down."""
    _, rank = np.unique(-chances, return_inverse=True)
    return [np.bincount(rank, weights * rows) for rows in (is_hit, ~is_hit)]


def _auc(hits: np.ndarray, others: np.ndarray) -> float:
    return float(others @ (hits.cumsum() - hits / 2) / (hits.sum() * others.sum() or np.nan))


def _average_precision(hits: np.ndarray, others: np.ndarray) -> float:
    found = hits > 0
    precisions = hits.cumsum()[found] / (hits + others).cumsum()[found]
    return float(hits[found] @ precisions / (hits.sum() or np.nan))
