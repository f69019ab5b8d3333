"""The rows that trees learn from, binned and brought into this process's memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from natfit.model.likelihoods import Likelihood
from natfit.predictor.binning import Variables
from natfit.training.fitting.crossfit import CrossFit
from natfit.training.preparing.dataset import Dataset, sample
from natfit.training.splitting.folds import Fold, tested_rows

# Limits on the sample, for the sake of memory and of Dask's traffic.
_MOST_ROWS, _MOST_BINS = 500_000, 1 << 25
_FINE_EDGES = 220  # With room for gaps at either end, a number's bin then fits in a byte.
_COARSE_EDGES = 7  # For a number in a cross, whose cells must each hold many rows.
_FEW_VALUES = 64  # A number with no more than this, such as a month or a year, is crossed as it is.
_MOST_SPARSE = 256  # Sparse features that are no column's levels. The commonest are used.
# A row's level means leave out its own block. With more blocks they are nearer to the means that
# predictions use, but begin to tell the trees whose target is missing from them.
_BLOCKS = 8


@dataclass(frozen=True)
class VariableRoles:
    """Which of the variables the trees split directly, which are text, and which may be crossed."""

    direct: np.ndarray
    factors: np.ndarray
    crossable: np.ndarray


@dataclass(frozen=True)
class Sample:
    """The rows are in order of their blocks, which begin at `starts`.

    If `forward`, the blocks are in order of time.
    """

    variables: Variables
    roles: VariableRoles
    likelihood: Likelihood
    positions: np.ndarray
    bins: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    base: np.ndarray  # For each row, with its offset.
    starts: np.ndarray
    forward: bool

    @classmethod
    def of(cls, crossfit: CrossFit) -> "Sample":
        dataset, rng = crossfit.dataset, crossfit.rng
        variables, roles = variables_of(dataset)
        most = min(_MOST_ROWS, _MOST_BINS // (len(variables.sizes) + 4 * dataset.outputs))
        rows = np.union1d(sample(dataset.used, most, rng), tested_rows(crossfit.folds))
        blocks = crossfit.splitter.blocks(_BLOCKS, rng)[np.searchsorted(dataset.used, rows)]
        order = np.argsort(blocks, kind="stable")
        targets, weights = (own[order] for own in dataset.truth(rows))
        base = np.broadcast_to(dataset.base_at(rows), (len(rows), dataset.outputs))
        return cls(
            variables,
            roles,
            dataset.likelihood,
            rows[order],
            np.concatenate(dataset.on_rows(rows, variables.bins), axis=1).take(order, axis=1),
            targets if targets.ndim == 1 else targets.astype(np.float32),
            weights.astype(np.float32),
            base[order].astype(np.float32),
            np.searchsorted(blocks[order], np.arange(_BLOCKS + 1)),
            crossfit.splitter.times is not None,
        )

    def __len__(self) -> int:
        return len(self.positions)

    def local(self, fold: Fold) -> Fold:
        """The fold's rows as places in the sample. The test rows keep their order."""
        by_position = np.argsort(self.positions)
        test = by_position[np.searchsorted(self.positions, fold.test, sorter=by_position)]
        return Fold(np.flatnonzero(np.isin(self.positions, fold.train)), test)

    def derivatives(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Fisher matrix's diagonal at each row's `outputs`."""
        gradient = self.likelihood.loss(outputs, targets, weights)[1]
        return gradient, self.likelihood.fisher(outputs, weights).diagonal

    @cached_property
    def at_base(self) -> tuple[np.ndarray, np.ndarray]:
        return self.derivatives(self.base, self.targets, self.weights)

    @cached_property
    def information(self) -> float:
        """What one row tells of one output, before anything is learnt."""
        return float(self.at_base[1].mean(dtype=float))


def variables_of(dataset: Dataset) -> tuple[Variables, VariableRoles]:
    """A number with gaps is binned twice, so that a split can send them either way."""
    numbers, cuts = dataset.statistics.numbers, list[tuple[int, np.ndarray, int]]()
    direct, crossable = [], []
    for source, column in enumerate(dataset.ordered_sample.T):
        has_gaps, values = bool(numbers.gaps[source]), column[~np.isnan(column)]
        if not (numbers.varies[source] or (has_gaps and numbers.weight[source] > 0)):
            continue
        ends = numbers.low[source], numbers.high[source]
        edges = _edges(values, ends, _FINE_EDGES)
        # Histograms merge neighbouring bins, so gaps keep some empty ones between them and values.
        room = np.full(has_gaps * (1 + len(edges) // 14), -np.inf)
        for gap in (0, len(edges) + 2 * len(room))[: 1 + has_gaps]:
            direct.append(len(cuts))
            cuts.append((source, np.append(room, edges), gap))
        if len(edges) >= _FEW_VALUES:
            cuts.append((source, np.append(-np.inf, _edges(values, ends, _COARSE_EDGES)), 0))
        crossable.append(len(cuts) - 1)
    table = np.full((len(cuts), max([1, *(len(own) for _, own, _ in cuts)])), np.inf)
    for row, (_, edges, _) in zip(table, cuts, strict=True):
        row[: len(edges)] = edges
    sizes = [max(len(edges), gap) + 1 for _, edges, gap in cuts]
    terms, filled = dataset.encoding.factors(), dataset.statistics.filled
    places, others = np.full((len(terms), 2), -1, np.int32), np.flatnonzero(terms < 0)
    for feature in others[np.argsort(-filled[others], kind="stable")[:_MOST_SPARSE]]:
        places[feature] = len(sizes), 1
        direct.append(len(sizes))
        sizes.append(2)
    factors = []
    for term in np.unique(terms[terms >= 0]):
        levels = np.flatnonzero(terms == term)
        places[levels, 0], places[levels, 1] = len(sizes), 1 + np.arange(len(levels))
        factors.append(len(sizes))
        sizes.append(len(levels) + 1)
    sources, gaps = (np.array([cut[part] for cut in cuts], np.int64) for part in (0, 2))
    roles = VariableRoles(
        *(np.array(own, np.int64) for own in (direct, factors, crossable + factors))
    )
    return Variables(sources, table, gaps, places, np.array(sizes, np.int64)), roles


def _edges(ordered: np.ndarray, ends: tuple[float, float], most: int) -> np.ndarray:
    """Halfway between distinct values, at the quantiles if there are too many.

    The column's `ends` count too, since `ordered` is a sample, and may miss a rare value.
    """
    distinct = np.unique(np.append(ordered, ends))
    below = np.arange(len(distinct) - 1)
    if len(below) > most:
        quantiles = ordered[np.arange(1, most + 1) * len(ordered) // (most + 1)]
        below = np.unique(np.minimum(np.searchsorted(distinct, quantiles), below[-1]))
    return distinct[below] / 2 + distinct[below + 1] / 2
