"""A classifier's 90% intervals hold the true probabilities."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks.calibration.claims import Claim, covered
from natfit import AutoClassifier, LinearClassifier, NetClassifier

# The logits of every class but the first, from eight columns and random slopes.
TRUTHS = {
    "linear": lambda X, slopes: [0.6 * X @ slopes],
    "weak": lambda X, slopes: [0.3 * X[:, 0] - 1.5],
    "smooth": lambda X, slopes: [2 * np.sin(1.5 * X[:, 0]) + X[:, 1] * X[:, 2]],
    "steps": lambda X, slopes: [2.0 * (X[:, 0] > 0) - 1.5 * (X[:, 1] > 0.5) * (X[:, 2] > 0) - 0.5],
    "four classes": lambda X, slopes: [0.4 * X @ slopes, X[:, 0] ** 2 - 1, np.tanh(2 * X[:, 1])],
}
_TEST_ROWS = 500


def trial(model: Any, truth: str, rows: int, rng: np.random.Generator) -> float:
    X, slopes = rng.normal(size=(rows + _TEST_ROWS, 8)), rng.normal(size=8)
    logits = np.column_stack([np.zeros(len(X)), *TRUTHS[truth](X, slopes)])
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    ends = model().fit(X[:rows], y[:rows]).predict_distribution(X[rows:]).interval(0.9)
    return covered(ends[..., 0], ends[..., 1], softmax(logits[rows:], axis=1)).mean()


CLAIMS = [
    Claim(
        f"{model.__name__}, {truth} truth, {rows:,} rows",
        "90% interval holds the probability",
        0.9,
        allowed,
        partial(trial, model, truth, rows),
        trials,
    )
    for model, truths, allowed, trials in (
        (LinearClassifier, ["linear", "weak"], (0.85, 0.95), 200),
        (NetClassifier, list(TRUTHS), (0.8, 1.0), 20),
        (AutoClassifier, list(TRUTHS), (0.8, 1.0), 10),
    )
    for truth in truths
    for rows in (300, 3000)
]
