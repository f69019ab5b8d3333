"""Held-out rows that tell the truth: copies, groups and the future stay out of training."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from natfit.tables import inputs
from natfit.tables.labels import labels_of
from natfit.training.preparing.dataset import Dataset, sample
from natfit.training.splitting.copies import originals

FOLDS = 5  # The usual trade: each fit sees four fifths of the rows, and there are only five.
# Below so many rows, one held-out fold is too small to stop or to score by, and all are used.
FEW_ROWS = 2000
MOST_HELD_OUT = 100_000  # More rows than this would not make a held-out loss usefully sharper.
_FEW_GROUPS = 5000  # Up to so many are balanced one by one, which takes a Python loop.


@dataclass(frozen=True)
class Fold:
    """Sorted positions of rows."""

    train: np.ndarray
    test: np.ndarray


def tested_rows(folds: list[Fold]) -> np.ndarray:
    """The folds' test rows, end to end."""
    return np.concatenate([fold.test for fold in folds])


def tested_truth(dataset: Dataset, folds: list[Fold]) -> tuple[np.ndarray, np.ndarray]:
    """The targets and weights of `tested_rows`."""
    targets, weights = zip(*(dataset.truth(fold.test) for fold in folds), strict=True)
    return np.concatenate(targets), np.concatenate(weights)


def training_truth(dataset: Dataset, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The targets and weights of the fold's training rows, or of plenty of them."""
    return dataset.truth(training_rows(fold))


def training_rows(fold: Fold) -> np.ndarray:
    return sample(fold.train, 2 * MOST_HELD_OUT, np.random.default_rng(0))


@dataclass(frozen=True)
class Splitter:
    """`groups` and `times` are the user's own, one for each row."""

    dataset: Dataset
    cv: Any = None
    groups: Any = None
    times: Any = None

    def folds(self, count: int, rng: np.random.Generator, *, one: bool = False) -> list[Fold]:
        """`count` folds unless `cv` says otherwise, or `one` of them. Few rows may give none."""
        if isinstance(self.cv, Integral) and (count := int(self.cv)) < 2:
            raise ValueError(f"cv must be at least 2, not {count}")
        if self.cv is not None and not isinstance(self.cv, Integral):
            pairs = list(self._given())
        elif self.times is not None:
            pairs = list(self._forward(count, one))
        else:
            which = self._dealt(count, rng)
            pairs = [(which != fold, which == fold) for fold in range(1 if one else count)]
        folds = [self._fold(train, test, MOST_HELD_OUT // len(pairs), rng) for train, test in pairs]
        folds = [fold for fold in folds if len(fold.test) and len(fold.train)]
        # The last of a user's folds is the newest, if they are in time order.
        return folds[-1:] if one else folds

    def blocks(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """One of `count` blocks for each used row, in order of time if there are `times`.

        Copies and groups share a block, so one block can stand for rows that others never saw.
        """
        if self.times is None:
            return self._dealt(count, rng)
        times = self._codes(self.times, "times")[self.dataset.used]
        cuts = np.quantile(times, np.arange(1, count) / count)
        return np.searchsorted(cuts, times)[self._originals]

    @property
    def records(self) -> int:
        """How many rows there are, with the copies of a record counted once."""
        return int(np.count_nonzero(self._originals == np.arange(len(self.dataset.used))))

    def clusters(self) -> np.ndarray:
        """Each used row's group, numbered from 0 up."""
        codes = self._codes(self.groups, "groups")[self.dataset.used]
        return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]

    def _fold(
        self, train: np.ndarray, test: np.ndarray, most: int, rng: np.random.Generator
    ) -> Fold:
        """From masks over the used rows. A copy goes where its original does."""
        used, classes = self.dataset.used, self._classes
        original = self._originals
        train, test = train[original], test[original] & ~train[original]
        # No model can be judged on a class that it never saw.
        test &= np.bincount(classes[train], minlength=classes.max() + 1)[classes] > 0
        return Fold(used[train], sample(used[test], most, rng))

    @cached_property
    def _originals(self) -> np.ndarray:
        return originals(self.dataset)

    @cached_property
    def _classes(self) -> np.ndarray:
        target, used = self.dataset.target, self.dataset.used
        strata: list[Any] = self.dataset.parts.gather(lambda part: target.strata(part.targets))
        return np.zeros(len(used), np.intp) if strata[0] is None else np.concatenate(strata)[used]

    @cached_property
    def _units(self) -> np.ndarray:
        """For each used row, a number that it shares with the rows that must stay beside it."""
        used, copies = self.dataset.used, self._originals
        if self.groups is None:
            return np.cumsum(copies == np.arange(len(used)))[copies] - 1
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        groups = self._codes(self.groups, "groups")
        size = groups.max() + 1
        links = (np.ones(len(used)), (groups[used], groups[used[copies]]))
        _, components = connected_components(coo_array(links, (size, size)), directed=False)
        return np.unique(components[groups[used]], return_inverse=True)[1]

    def _codes(self, values: Any, name: str) -> np.ndarray:
        values = inputs.companion(values.compute() if inputs.is_dask(values) else values)
        if values.shape != (self.dataset.sizes.sum(),):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {self.dataset.sizes.sum()} rows"
            )
        return labels_of(values, name).codes.astype(np.intp)

    def _dealt(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each used row's fold, with classes and sizes spread evenly."""
        units = self._units
        sizes = np.bincount(units)
        classes = np.empty(len(sizes), np.uint16)
        classes[units] = self._classes
        order = rng.permutation(len(sizes))
        which = np.empty(len(sizes), np.intp)
        if self.groups is None or len(sizes) > _FEW_GROUPS:
            which[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(sizes)) % count
            return which[units]
        filled = np.zeros((classes.max() + 1, count))
        for unit in order[np.argsort(-sizes[order], kind="stable")]:
            which[unit] = np.argmin(filled[classes[unit]] + 1e-9 * filled.sum(axis=0))
            filled[classes[unit], which[unit]] += sizes[unit]
        return which[units]

    def _forward(self, count: int, one: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Train on the past, and test on what came next."""
        times = self._codes(self.times, "times")[self.dataset.used]
        shares = [1 - 1 / count] if one else np.linspace(0.5, 1, count, endpoint=False)
        cuts = np.unique(np.maximum(np.quantile(times, shares, method="higher"), times.min() + 1))
        for start, end in zip(cuts, [*cuts[1:], np.inf], strict=True):
            train, test = times < start, (times >= start) & (times < end)
            if self.groups is not None:
                train &= ~np.isin(self._units, self._units[test])
            yield train, test

    def _given(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        used = self.dataset.used
        if hasattr(self.cv, "get_n_splits"):
            groups = {} if self.groups is None else {"groups": self._units}
            pairs = self.cv.split(np.empty((len(used), 0)), self._classes, **groups)
            positions = np.arange(len(used))
        elif isinstance(self.cv, list | tuple):
            pairs, positions = self.cv, used
        else:
            raise ValueError(
                f"cv must be a number, a splitter or a list of splits, not {self.cv!r}"
            )
        for train, test in pairs:
            yield np.isin(positions, _indices(train)), np.isin(positions, _indices(test))


def _indices(rows: Any) -> np.ndarray:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows
