"""Rows in order of their probability of one class, and what each threshold would catch.

The scores are not scikit-learn's, which takes longer to import than most fits run.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Catch(NamedTuple):
    """What flagging some rows as a class achieves. Each count is a sum of weights."""

    caught: float  # Flagged, and of the class.
    false_alarms: float  # Flagged, and not of it.
    missed: float  # Of the class, and not flagged.
    rows: float

    @classmethod
    def of(cls, is_flagged: np.ndarray, is_hit: np.ndarray, weights: np.ndarray) -> "Catch":
        parts = is_flagged & is_hit, is_flagged & ~is_hit, ~is_flagged & is_hit
        caught, false_alarms, missed = (float(weights[rows].sum()) for rows in parts)
        return cls(caught, false_alarms, missed, float(weights.sum()))

    @property
    def flagged(self) -> float:
        return self.caught + self.false_alarms

    @property
    def hits(self) -> float:
        return self.caught + self.missed

    @property
    def precision(self) -> float:
        return self.caught / (self.flagged or np.nan)

    @property
    def recall(self) -> float:
        return self.caught / (self.hits or np.nan)

    def cost(self, false_alarm: float, miss: float) -> float:
        """The mean over all the rows."""
        return (false_alarm * self.false_alarms + miss * self.missed) / self.rows


@dataclass(frozen=True)
class Ranking:
    """At each distinct chance from the top down, the weight of the class's rows and of others."""

    chances: np.ndarray
    hits: np.ndarray
    others: np.ndarray

    @classmethod
    def of(cls, chances: np.ndarray, is_hit: np.ndarray, weights: np.ndarray) -> "Ranking":
        used = weights > 0
        negated, rank = np.unique(-chances[used], return_inverse=True)
        hits, others = (np.bincount(rank, (weights * rows)[used]) for rows in (is_hit, ~is_hit))
        return cls(-negated.astype(np.float64), hits, others)

    @property
    def flagged_shares(self) -> np.ndarray:
        """Like `precisions` and `recalls`, with each of `chances` as the threshold."""
        flagged = (self.hits + self.others).cumsum()
        return flagged / flagged[-1]

    @property
    def precisions(self) -> np.ndarray:
        return self.hits.cumsum() / (self.hits + self.others).cumsum()

    @property
    def recalls(self) -> np.ndarray:
        caught = self.hits.cumsum()
        return caught / (caught[-1] or np.nan)

    @property
    def auc(self) -> float:
        pairs = self.hits.sum() * self.others.sum()
        return float(self.others @ (self.hits.cumsum() - self.hits / 2) / (pairs or np.nan))

    @property
    def average_precision(self) -> float:
        return float(self.hits @ self.precisions / (self.hits.sum() or np.nan))

    def at(self, threshold: float) -> Catch:
        above = self.chances >= threshold
        sums = self.hits[above].sum(), self.others[above].sum(), self.hits[~above].sum()
        return Catch(*map(float, (*sums, self.hits.sum() + self.others.sum())))

    def gain(self, share: float) -> float:
        """The recall of the top `share` of the rows, if ties are broken at random."""
        return float(np.interp(share, np.r_[0, self.flagged_shares], np.r_[0, self.recalls]))
