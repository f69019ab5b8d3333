"""`explain` against the shap package, on a blend of 20 columns with a background of 100 rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap

import natfit
from benchmarks.datasets.tables import load_table
from benchmarks.harness import duration, print_header, print_row
from benchmarks.suite import SPEEDUP, suite_parser, timed

COLUMNS, BACKGROUND_ROWS, TRAINING_ROWS = 20, 100, 3000
FEW_COLUMNS = 6  # For the comparison of exact values.
DEFAULT_ORDERS = 12  # What shap's default of 500 evaluations allows on 20 columns.
# The errors are measured against shap with so many orders, less the error that is left in that.
REFERENCE_ORDERS = 48


def _friedman(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import make_friedman1

    return make_friedman1(4100, COLUMNS, noise=1, random_state=0)


def _table(name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    frame, target = load_table(name)
    order = rng.permutation(len(frame))
    return frame.to_numpy(float)[order, :COLUMNS], target[order]


CASES = {
    "friedman": _friedman,
    **{name: partial(_table, name) for name in ("spambase", "satimage")},
}


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, CASES, has_peer=False)
    parser.add_argument("--rows", type=int, default=1000, help="to time natfit on")
    parser.add_argument("--peer-rows", type=int, default=20, help="for shap, whose time is scaled")
    options = parser.parse_args(argv)
    print_header(
        *("Case", "natfit", "Error", "shap", "Error", "Speed-up at equal error"),
        "Largest difference from shap's exact values",
    )
    for name in options.only:
        X, y = CASES[name](np.random.default_rng(0))
        print_row([name, *compare(*fitted(X, y), X, options.rows, options.peer_rows), _exact(X, y)])


def fitted(X: np.ndarray, y: np.ndarray) -> tuple[Any, Callable[[np.ndarray], np.ndarray]]:
    if y.dtype.kind == "f":
        model = natfit.AutoRegressor(target_transform=None).fit(
            X[:TRAINING_ROWS], y[:TRAINING_ROWS]
        )
        return model, model.predict
    model = natfit.AutoClassifier().fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
    return model, model.decision_function


def compare(model: Any, predict: Any, X: np.ndarray, rows: int, peer_rows: int) -> list[str]:
    """Errors are root mean squares, as shares of the contributions'. Each falls as one over the
    root of the time, which gives the speed-up at equal error."""
    background, new = X[:BACKGROUND_ROWS], X[TRAINING_ROWS:][:rows]

    def permuted(orders: int, seed: int, count: int = peer_rows) -> np.ndarray:
        explainer = shap.PermutationExplainer(predict, background, seed=seed)
        return explainer(new[:count], max_evals=orders * (2 * COLUMNS + 1), silent=True).values

    model.explain(new[:1], background), permuted(1, 0, 1)
    explanation, seconds = timed(partial(model.explain, new, background))
    theirs, peer_seconds = timed(partial(permuted, DEFAULT_ORDERS, 0))
    peer_seconds *= rows / peer_rows
    reference = permuted(REFERENCE_ORDERS, 1)
    ours, peer = (
        np.mean((own - reference) ** 2) / np.mean(reference**2)
        for own in (explanation.contributions[:peer_rows], theirs)
    )
    left = peer * DEFAULT_ORDERS / (DEFAULT_ORDERS + REFERENCE_ORDERS)
    ours, peer = ours - left, peer - left
    cells = [duration(seconds), f"{ours**0.5:.2%}", duration(peer_seconds), f"{peer**0.5:.2%}"]
    return [*cells, SPEEDUP.format(peer_seconds * peer / (seconds * ours))]


def _exact(X: np.ndarray, y: np.ndarray) -> str:
    X = X[:, :FEW_COLUMNS]
    model, predict = fitted(X[:500], y[:500])
    background, new = X[:BACKGROUND_ROWS], X[-5:]
    theirs = shap.ExactExplainer(predict, background)(new, silent=True).values
    return f"{abs(model.explain(new, background).contributions - theirs).max():.0e}"
