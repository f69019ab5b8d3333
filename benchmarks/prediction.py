"""`predict_proba` on one row and on a million, beside scikit-learn's."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import natfit
from benchmarks.datasets.synthetic import correlated_classes
from benchmarks.harness import duration, median_seconds, print_header, print_row
from benchmarks.peers.mlp import mlp
from benchmarks.suite import (
    SPEEDUP,
    cell,
    duration_cell,
    fastest_threads,
    print_first_call,
    ratio,
    suite_parser,
)

ROWS, TRAINING_ROWS, COLUMNS = 1_000_000, 10_000, 20
# The number of classes, and the hidden layers.
CASES = {"binary": (2, ()), "softmax": (10, ()), "network": (10, (128, 128))}


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, CASES)
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float64")
    options = parser.parse_args(argv)
    for name in options.only:
        classes, hidden = CASES[name]
        X, y = correlated_classes(ROWS, COLUMNS, classes, np.dtype(options.dtype).type)
        plain, moderated, peer = _fit_models(hidden, X[:TRAINING_ROWS], y[:TRAINING_ROWS])
        if name == options.only[0]:
            print_first_call(partial(plain.predict_proba, X[:1]))
            print_header(
                *("Case", "Rows", "scikit-learn", "weight_decay=1", "Speed-up"),
                *("Moderated default", "Speed-up"),
            )
        for rows in (X[:1], X):
            peer_seconds = None if options.no_peer else _peer_seconds(peer, rows)
            cells = [name, f"{len(rows):,}", duration_cell(peer_seconds)]
            for model in (plain, moderated):
                seconds = _seconds(model, rows)
                cells += [duration(seconds), cell(ratio(peer_seconds, seconds), SPEEDUP)]
            print_row(cells)


def _fit_models(hidden: tuple[int, ...], X: np.ndarray, y: np.ndarray) -> list[Any]:
    """natfit at a numeric weight decay, natfit at its default, and the peer."""
    if hidden:  # Longer training would not change the cost of predicting.
        ours = partial(natfit.NetClassifier, hidden=hidden, epochs=2)
        peer = mlp(hidden, is_regression=False, epochs=2)
    else:
        ours, peer = natfit.LinearClassifier, LogisticRegression()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return [model.fit(X, y) for model in (ours(weight_decay=1), ours(), peer)]


def _seconds(model: Any, rows: np.ndarray) -> float:
    model.predict_proba(rows)
    return median_seconds(partial(model.predict_proba, rows))


def _peer_seconds(peer: Any, rows: np.ndarray) -> float:
    with threadpool_limits(fastest_threads(partial(peer.predict_proba, rows))):
        return _seconds(peer, rows)
