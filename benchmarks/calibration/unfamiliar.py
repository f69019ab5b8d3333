"""Rows with a new gap, an unseen level or a mistyped cell."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

import natfit
from benchmarks.calibration.claims import Claim, covered

Spoiler = Callable[[pl.DataFrame], pl.DataFrame]

_TRAIN, _TEST = 500, 1000
SPOILERS: dict[str, Spoiler] = {
    "an ordinary row": lambda X: X,
    "a new gap": lambda X: X.with_columns(size=np.nan),
    "gaps in two like columns": lambda X: X.with_columns(size=np.nan, bulk=np.nan),
    "an unseen level": lambda X: X.with_columns(shop=pl.lit("new")),
    "a cell of −999": lambda X: X.with_columns(size=-999.0),
    "a cell ten times too large": lambda X: X.with_columns(pl.col("size") * 10),
}


def table(rng: np.random.Generator, rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Columns, and a signal of which `size` is the largest part."""
    size, age, shop = rng.normal(10, 1, rows), rng.uniform(0, 3, rows), rng.integers(25, size=rows)
    bulk = size + rng.normal(0, 0.5, rows)
    X = pl.DataFrame({"size": size, "bulk": bulk, "age": age, "shop": shop.astype(str)})
    return X, (size - 10) + (bulk - 10) / 2 + np.sin(2 * age) / 2 + rng.normal(size=25)[shop]


@cache
def _fitted(estimator: str, seed: int) -> tuple[Any, pl.DataFrame, np.ndarray]:
    """A model, and new rows with their targets. The cases share it."""
    rng = np.random.default_rng(seed)
    X, signal = table(rng, _TRAIN + _TEST)
    y = signal + rng.normal(0, 0.3, len(X))
    if estimator.endswith("Classifier"):
        y = rng.random(len(X)) < expit(3 * signal)
    return getattr(natfit, estimator)().fit(X[:_TRAIN], y[:_TRAIN]), X[_TRAIN:], y[_TRAIN:]


def coverage(family: str, spoiler: Spoiler, rng: np.random.Generator) -> float:
    model, X, y = _fitted(f"{family}Regressor", rng.integers(2**32))
    with warnings.catch_warnings(action="ignore", category=natfit.UnfamiliarRowsWarning):
        return covered(*model.predict_interval(spoiler(X)).T, y).mean()


def accuracy_when_sure(family: str, spoiler: Spoiler, rng: np.random.Generator) -> float:
    """How often the likelier class is right, in the rows that give it from 85% to 95%."""
    model, X, y = _fitted(f"{family}Classifier", rng.integers(2**32))
    with warnings.catch_warnings(action="ignore", category=natfit.UnfamiliarRowsWarning):
        chances = model.predict_proba(spoiler(X))
    sure = abs(chances.max(axis=1) - 0.9) < 0.05
    return np.mean(chances.argmax(axis=1)[sure] == y[sure]) if sure.any() else np.nan


def _claims(family: str, case: str, trials: int) -> list[Claim]:
    # A mistyped cell may have been a real extreme, so its doubt is meant to be generous.
    most = 1.0 if "cell" in case else 0.93 if "ordinary" in case else 0.98
    measures = {"In 90% interval": coverage, "Right when 90% sure": accuracy_when_sure}
    return [
        Claim(f"{family}, {case}", name, 0.9, (0.85, most), trial, trials)
        for name, measure in measures.items()
        for trial in [partial(measure, family, SPOILERS[case])]
    ]


CLAIMS = [
    claim
    for family, trials in (("Linear", 100), ("Auto", 8))
    for case in SPOILERS
    if family == "Auto" or "cell" not in case  # A linear model takes a far value at its word.
    for claim in _claims(family, case, trials)
]
