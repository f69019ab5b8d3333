"""Probabilities of classes, the predictions that a decision makes of them, and their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np

from natfit import kernels
from natfit.arrays import to_numpy
from natfit.distributions.base import Distribution, Scores, tails, weighted_mean
from natfit.distributions.decision import Decision
from natfit.distributions.ranking import Catch, Ranking


@dataclass(frozen=True)
class ClassDistribution(Distribution):
    """The predicted probabilities of the classes. `predict_distribution` returns one."""

    logits: np.ndarray  # One column for two classes, and one for each label if `multilabel`.
    multilabel: bool = False
    # It returns the mean and the variance of each class's log odds, as (rows, classes, 2). They
    # cost a posterior variance for each class, so they wait until an interval is asked for.
    odds: Callable[[], np.ndarray] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.logits)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """A row of probabilities for each row, as `predict_proba` gives them."""
        if self.multilabel:
            return kernels.sigmoid(self.logits)
        if self.logits.shape[1] > 1:
            return kernels.softmax(self.logits)
        # Each class from its own logit, since 1 − p would lose a tiny tail.
        both = np.empty((len(self), 2), self.logits.dtype)
        both[:, 0], both[:, 1] = -self.logits[:, 0], self.logits[:, 0]
        return kernels.sigmoid(both)

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        logits = self.logits
        if self.multilabel:
            return -np.logaddexp(0, -logits)
        if logits.shape[1] == 1:
            logits = np.concatenate([np.zeros_like(logits), logits], axis=1)
        return kernels.log_softmax(logits)

    @property
    def log_odds(self) -> np.ndarray:
        """Of each class against all the others."""
        if self.multilabel:
            return self.logits
        logs = self.log_probabilities.astype(np.float64)
        leading = np.arange(logs.shape[1]) == logs.argmax(axis=1, keepdims=True)
        # The leader's 1 − p could round to zero, so its rivals are added up instead.
        rivals = np.logaddexp.reduce(np.where(leading, -np.inf, logs), axis=1, keepdims=True)
        return logs - np.where(leading, rivals, np.log1p(-np.exp(np.where(leading, -1, logs))))

    def interval(self, level: float = 0.9) -> np.ndarray:
        """Ends that hold each true probability with chance `level`, as (rows, classes, 2)."""
        deviations = np.array([NormalDist().inv_cdf(tail) for tail in tails(level)])
        ends = kernels.sigmoid(self._odds[..., :1] + np.sqrt(self._odds[..., 1:]) * deviations)
        # A probability is the mean of a skewed posterior, which a narrow interval could miss.
        stated = self.probabilities
        return np.stack([np.minimum(ends[..., 0], stated), np.maximum(ends[..., 1], stated)], -1)

    @cached_property
    def _odds(self) -> np.ndarray:
        if self.odds is None:
            raise ValueError("an interval needs the posterior: fit with uncertainty=True")
        return self.odds()

    @property
    def likeliest(self) -> np.ndarray:
        """The index of each row's likeliest class, or a 0 or a 1 for each of several labels."""
        if self.multilabel:
            return (self.logits > 0).astype(np.int64)
        if self.logits.shape[1] == 1:
            return (self.logits[:, 0] > 0).astype(np.intp)
        return self.logits.argmax(axis=1)

    def predicted(self, decision: Decision) -> np.ndarray:
        """Each row's class, by its index. Below a threshold, it is the likeliest of the others."""
        if decision.threshold is None or decision.positive is None:
            return self.likeliest
        rivals = self.log_probabilities.copy()
        rivals[:, decision.positive] = -np.inf
        is_flagged = self.probabilities[:, decision.positive] >= np.float64(decision.threshold)
        return np.where(is_flagged, decision.positive, rivals.argmax(axis=1))

    def log_density(self, y: Any) -> np.ndarray:
        """`y` holds the index of each row's class, or a row of probabilities for each row."""
        logs, y = self.log_probabilities.astype(np.float64), to_numpy(y)
        if y.ndim == 1:
            return logs[np.arange(len(y)), y]
        if self.multilabel:
            return (logs - (1 - y) * self.logits).sum(axis=1)
        return (y * logs).sum(axis=1)

    def followed_by(self, others: Sequence[Any]) -> "ClassDistribution":
        parts = [self, *others]
        logits = np.concatenate([part.logits for part in parts])
        return replace(self, logits=logits, odds=partial(_joined_odds, parts))

    def scores(
        self,
        truth: np.ndarray,
        weights: np.ndarray,
        baseline: bool = False,
        decision: Decision | None = None,
    ) -> Scores:
        """Where there is a class of interest, all but the loss and the accuracy are of it."""
        scores = {"loss": self.loss(truth, weights)}
        if truth.ndim > 1:
            return scores
        chances = np.zeros_like(self.probabilities) if baseline else self.probabilities
        totals = np.bincount(truth, weights, chances.shape[1])
        decision = (decision or Decision()).or_rarer(totals)
        predicted, positive = self.predicted(decision), decision.positive
        scores["accuracy"] = weighted_mean(predicted == truth, weights)
        if positive is None:
            each = (Ranking.of(chances[:, c], truth == c, weights) for c in np.flatnonzero(totals))
            return scores | {"auc": float(np.mean([own.auc for own in each]))}
        ranking = Ranking.of(chances[:, positive], truth == positive, weights)
        catch = Catch.of(predicted == positive, truth == positive, weights)
        scores |= {"auc": ranking.auc, "average_precision": ranking.average_precision}
        scores |= {"precision": catch.precision, "recall": catch.recall}
        return scores | ({"cost": catch.cost(*decision.costs)} if decision.costs else {})


def _joined_odds(parts: Sequence[ClassDistribution]) -> np.ndarray:
    return np.concatenate([part._odds for part in parts])
