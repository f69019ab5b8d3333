"""Predictive distributions of a Dask collection. Whatever is asked of one is a lazy array."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import dask.array as da
import numpy as np

from natfit.estimators.lazy import Method, apply_lazily
from natfit.predictor import Predictor


@dataclass(frozen=True, repr=False)
class _Lazy:
    predictor: Predictor
    X: Any
    device: str

    def _each(self, method: Method, *aligned: Any, numbered: bool = False) -> da.Array:
        return apply_lazily(method, self.predictor, self.X, self.device, aligned, numbered)


class LazyClassDistribution(_Lazy):
    @property
    def probabilities(self) -> da.Array:
        return self._each(Predictor.probabilities)

    def interval(self, level: float = 0.9) -> da.Array:
        return self._each(partial(_class_interval, level))


class LazyRealDistribution(_Lazy):
    @property
    def mean(self) -> da.Array:
        return self._each(Predictor.mean)

    @property
    def std(self) -> da.Array:
        return self._each(partial(_asked, attrgetter("std")))

    def quantile(self, levels: Any) -> da.Array:
        return self._each(partial(_asked, methodcaller("quantile", levels)))

    def interval(self, level: float = 0.9) -> da.Array:
        return self._each(partial(_asked, methodcaller("interval", level)))

    def cdf(self, y: Any) -> da.Array:
        return self._at("cdf", y)

    def log_density(self, y: Any) -> da.Array:
        return self._at("log_density", y)

    def crps(self, y: Any) -> da.Array:
        return self._at("crps", y)

    def sample(self, n: int = 1, random_state: Any = None) -> da.Array:
        seed = int(np.random.default_rng(random_state).integers(2**63))
        return self._each(partial(_sample, n, seed), numbered=True)

    def _at(self, name: str, y: Any) -> da.Array:
        if np.isscalar(y):
            return self._each(partial(_asked, methodcaller(name, y)))
        return self._each(partial(_asked_at, name), y)


def _class_interval(level: float, predictor: Predictor, X: Any, device: str) -> np.ndarray:
    return predictor.with_intervals(X, device).interval(level)


def _asked(question: Any, predictor: Predictor, X: Any, device: str) -> np.ndarray:
    return question(predictor.predictive(X, device))


def _asked_at(name: str, predictor: Predictor, X: Any, device: str, y: Any) -> np.ndarray:
    return _asked(methodcaller(name, y), predictor, X, device)


def _sample(
    n: int, seed: int, predictor: Predictor, X: Any, device: str, partition: int = 0
) -> np.ndarray:
    return predictor.predictive(X, device).sample(n, [seed, partition])
