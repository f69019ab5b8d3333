"""Held-out scores, beside the same model's on new rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.calibration.claims import Claim
from natfit import AutoClassifier, LinearClassifier, LinearRegressor

_ROWS, _NEW_ROWS = 300, 5000


def _flatters(kind: Any, copies: int, rng: np.random.Generator) -> bool:
    """Whether the held-out loss is two standard errors below the loss on new rows."""
    X = rng.normal(size=(_ROWS + _NEW_ROWS, 10))
    y = X[:, 0] + rng.normal(size=len(X))
    y = y if kind is LinearRegressor else (rng.random(len(X)) < expit(2 * y)).astype(int)
    model, seen = kind(), np.tile(np.arange(_ROWS), copies)
    held_out = model.fit_and_assess(X[seen], y[seen])
    error = held_out.predictive.log_density(held_out.truth).std() / _ROWS**0.5
    new = -model.predict_distribution(X[_ROWS:]).log_density(y[_ROWS:]).mean()
    return held_out.loss < new - 2 * error


def _claims_skill(grouped: bool, rng: np.random.Generator) -> bool:
    """The labels are random. In groups, a model could learn them by heart."""
    person = np.arange(_ROWS) // (6 if grouped else 1)
    X = rng.normal(size=(_ROWS, 20))[person] + rng.normal(size=(_ROWS, 20)) / 10
    y = rng.integers(2, size=_ROWS)[person]
    held_out = LinearClassifier().fit_and_assess(X, y, groups=person if grouped else None)
    return "clearly beats" in held_out.verdict()


def _claim(design: str, measure: str, trial: Any, trials: int = 200) -> Claim:
    return Claim(design, measure, 0.025, (0.0, 0.06), trial, trials)


_TOO_LOW, _BEATS = "The loss is 2 standard errors too low", 'The verdict is "clearly beats"'
CLAIMS = [
    _claim("LinearRegressor", _TOO_LOW, partial(_flatters, LinearRegressor, 1)),
    _claim("LinearClassifier", _TOO_LOW, partial(_flatters, LinearClassifier, 1)),
    _claim("LinearClassifier, every row twice", _TOO_LOW, partial(_flatters, LinearClassifier, 2)),
    _claim("AutoClassifier", _TOO_LOW, partial(_flatters, AutoClassifier, 1), 20),
    _claim("Random labels", _BEATS, partial(_claims_skill, False)),
    _claim("Random labels for groups of six rows", _BEATS, partial(_claims_skill, True)),
]
