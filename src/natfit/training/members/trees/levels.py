"""Features for the levels of a text column or of a cross: which it is, its mean and its count.

A row's mean and count come from its level's rows in other blocks, so never from its own target.
A model keeps only the bin that each level's figure falls in.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from natfit.kernels import engine_bins
from natfit.predictor.binning import Lookups
from natfit.training.members.trees.sample import Sample

FEWEST_ROWS = 5  # Behind any figure that a model keeps, so that it gives no row's target away.
MOST_CROSSED = 3
_PRIOR_ROWS = 10  # A level's mean is drawn toward the overall one, as if by so many more rows.
# Finer bins let the trees tell which block a mean leaves out, and so what its rows' targets were.
# On the benchmarks' tables 15 did better than 63 or 7, and even spacing better than quantiles.
_MEAN_BINS, _WILD = 15, 0.005
_NAMED_LEVELS = 31  # The commonest of a column, which a split can single out.
_FEW_LEVELS = 4  # Splits that single levels out can reach any grouping of so few.
_MANY_LEVELS = 32  # From here on, how common a level is may say something of it.
_LEAST_EVIDENCE = 2.0  # In standard errors. Means that are noise would only be overfitted.
_MOST_OUTPUTS = 8  # To take means of. With more classes, the commonest have them.


@dataclass(frozen=True)
class Grouping:
    """The combinations of some `variables`' bins that occur, and which of them each row has."""

    variables: tuple[int, ...]
    keys: np.ndarray
    of_rows: np.ndarray

    @classmethod
    def of(cls, bins: np.ndarray, variables: tuple[int, ...]) -> "Grouping":
        return cls(variables, *engine_bins.numbered(bins, variables))

    def sums(self, sample: Sample, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of `terms`: for each row from the other blocks, and for each level from them all."""
        blocks = sample.starts, sample.forward
        return engine_bins.out_of_block(self.of_rows, len(self.keys), terms, *blocks)

    def evidence(self, sample: Sample, terms: np.ndarray) -> float:
        """How far the other blocks' means agree with the rows' gradients, in standard errors."""
        agreement = -effects(self.sums(sample, terms)[0], sample.information) * terms[:, 0]
        # Unless only earlier blocks count, each pair of rows appears twice.
        variance = float(agreement @ agreement) * (1 if sample.forward else 2)
        return float(agreement.sum()) / (variance**0.5 + 1e-30)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.of_rows)


def terms_of(derivatives: tuple[np.ndarray, np.ndarray], output: int) -> np.ndarray:
    """What each row adds to its level: its gradient, its information and 1."""
    gradient, fisher = (own[:, output] for own in derivatives)
    return np.stack([gradient, fisher, np.ones_like(fisher)], axis=1, dtype=np.float32)


def effects(sums: np.ndarray, information: float) -> np.ndarray:
    """A shrunken Newton step for each level, or zero for one of too few rows."""
    steps = -sums[:, 0] / (sums[:, 1] + np.float32(_PRIOR_ROWS * information))
    return steps * (sums[:, 2] >= FEWEST_ROWS)


def leading_outputs(sample: Sample) -> list[int]:
    return np.argsort(-sample.at_base[1].sum(axis=0), kind="stable")[:_MOST_OUTPUTS].tolist()


@dataclass(frozen=True)
class Codebook:
    """A feature's code for each level in later predictions, and for a level that is `unknown`."""

    codes: np.ndarray
    unknown: int = 0


# From the rows that are `seen`: a code for each row to train on, and the codebook.
Coded: TypeAlias = tuple[np.ndarray, Codebook]


@dataclass(frozen=True)
class Identity:
    """Tells the commonest levels apart. The others are 0."""

    levels: Grouping
    ordered = False

    @property
    def size(self) -> int:
        return min(len(self.levels.keys), _NAMED_LEVELS) + 1

    def coded(self, sample: Sample, seen: np.ndarray) -> Coded:
        counts = self.levels.counts
        codes = np.zeros(len(counts), np.uint8)
        codes[np.argsort(-counts, kind="stable")[:_NAMED_LEVELS]] = np.arange(1, self.size)
        codes[counts < FEWEST_ROWS] = 0
        return codes[self.levels.of_rows], Codebook(codes)


@dataclass(frozen=True)
class Count:
    """The share of the rows that have the level, in steps of √2."""

    levels: Grouping
    ordered, size = True, 2 * 20

    def coded(self, sample: Sample, seen: np.ndarray) -> Coded:
        terms = np.repeat(seen[:, None], 3, axis=1).astype(np.float32)
        by_row, by_level = (own[:, 2] for own in self.levels.sums(sample, terms))
        before = np.cumulative_sum(seen, include_initial=True)[sample.starts]
        others = before[:-1] if sample.forward else before[-1] - np.diff(before)
        others = np.repeat(np.maximum(others, 1), np.diff(sample.starts))
        scaled = by_row / others * len(sample), by_level / max(before[-1], 1) * len(sample)
        rows, levels = (np.minimum(2 * np.log2(1 + own), self.size - 1) for own in scaled)
        return rows.astype(np.uint8), Codebook(levels.astype(np.uint8))


@dataclass(frozen=True)
class Mean:
    """The level's effect on the output that `terms` are for, cut at `edges`."""

    levels: Grouping
    terms: np.ndarray
    edges: np.ndarray
    ordered = True

    @classmethod
    def of(cls, sample: Sample, levels: Grouping, terms: np.ndarray) -> "Mean":
        """The edges are evenly spaced, over all but the wildest of the levels' effects."""
        each = effects(levels.sums(sample, terms)[1], sample.information)
        low, high = np.quantile(each[levels.of_rows], [_WILD, 1 - _WILD])
        return cls(levels, terms, np.linspace(low, high, _MEAN_BINS + 1)[1:-1])

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    def coded(self, sample: Sample, seen: np.ndarray) -> Coded:
        sums = self.levels.sums(sample, self.terms * seen[:, None])
        rows, levels = (self._cut(effects(own, sample.information)) for own in sums)
        return rows, Codebook(levels, int(self._cut(np.zeros(1))[0]))

    def _cut(self, values: np.ndarray) -> np.ndarray:
        bins, zero = np.empty((1, len(values)), np.int32), np.zeros(1, np.int64)
        edges = np.append(self.edges, np.inf)[None]
        engine_bins.bin_numbers(values.astype(float)[:, None], zero, edges, zero, bins)
        return bins[0].astype(np.uint8)


LevelFeature: TypeAlias = Identity | Count | Mean


def column_features(sample: Sample) -> list[LevelFeature]:
    """Those of the text columns."""
    features: list[LevelFeature] = []
    terms = [terms_of(sample.at_base, output) for output in leading_outputs(sample)]
    for variable in sample.roles.factors.tolist():
        levels = Grouping.of(sample.bins, (variable,))
        features.append(Identity(levels))
        if len(levels.keys) > _FEW_LEVELS:
            telling = (own for own in terms if levels.evidence(sample, own) > _LEAST_EVIDENCE)
            features.extend(Mean.of(sample, levels, own) for own in telling)
        if len(levels.keys) >= _MANY_LEVELS:
            features.append(Count(levels))
    return features


def lookups_of(features: Sequence[tuple[Grouping, Codebook]]) -> Lookups:
    """A level is listed only if its code differs from an unknown one's."""
    variables = np.full((len(features), MOST_CROSSED), -1, np.int64)
    keys, values = [np.empty(0, np.int64)], [np.empty(0, np.uint8)]
    for row, (levels, own) in zip(variables, features, strict=True):
        listed = np.flatnonzero(own.codes != own.unknown)
        listed = listed[np.argsort(levels.keys[listed])]
        row[: len(levels.variables)] = levels.variables
        keys.append(np.append(-1, levels.keys[listed]))
        values.append(np.append(np.uint8(own.unknown), own.codes[listed]))
    starts = np.cumsum([len(own) for own in keys])
    return Lookups(variables, starts, np.concatenate(keys), np.concatenate(values))
