"""`explain` against the shap package, on a blend of 20 columns with a background of 100 rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap
from sklearn.datasets import make_friedman1

import natfit
from benchmarks.datasets.tables import load_table
from benchmarks.harness import duration, print_header, print_row
from benchmarks.suite import SPEEDUP, suite_parser, timed

COLUMNS, BACKGROUND_ROWS, TRAINING_ROWS = 20, 100, 3000
FEW_COLUMNS = 6  # For the comparison of exact values.


def _friedman() -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(4100, COLUMNS, noise=1, random_state=0)


def _table(name: str) -> tuple[np.ndarray, np.ndarray]:
    frame, target = load_table(name)
    order = np.random.default_rng(0).permutation(len(frame))
    return frame.to_numpy(float)[order, :COLUMNS], target[order]


CASES = {
    "friedman": _friedman,
    **{name: partial(_table, name) for name in ("spambase", "satimage")},
}


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, CASES, has_peer=False)
    parser.add_argument("--rows", type=int, default=1000, help="to time natfit on")
    parser.add_argument("--peer-rows", type=int, default=24, help="for shap, whose time is scaled")
    options = parser.parse_args(argv)
    print_header(
        *("Case", "natfit", "Error", "shap", "Error", "Speed-up at equal error"),
        "Largest difference from shap's exact values",
    )
    for name in options.only:
        X, y = CASES[name]()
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
    """Two runs of shap show its error. The rest of natfit's difference from them is natfit's.

    Each is a root mean square, as a share of the contributions'. Errors fall as the root of the
    time, which gives the speed-up at equal error.
    """
    background, new = X[:BACKGROUND_ROWS], X[TRAINING_ROWS:][:rows]

    def permuted(seed: int, count: int = peer_rows, evaluations: int = 500) -> np.ndarray:
        explainer = shap.PermutationExplainer(predict, background, seed=seed)
        return explainer(new[:count], max_evals=evaluations, silent=True).values

    def apart(first: np.ndarray, second: np.ndarray) -> float:
        return np.linalg.norm(first - second) / np.linalg.norm(first)

    model.explain(new[:2], background), permuted(0, 1, 2 * COLUMNS + 1)
    explanation, seconds = timed(partial(model.explain, new, background))
    theirs, peer_seconds = timed(partial(permuted, 0))
    ours, peer_seconds = explanation.contributions[:peer_rows], peer_seconds * len(new) / peer_rows
    again = permuted(1)
    peer_error = apart(theirs, again) / 2**0.5
    error = (apart(ours, (theirs + again) / 2) ** 2 - peer_error**2 / 2) ** 0.5
    return [
        *(duration(seconds), f"{error:.2%}", duration(peer_seconds), f"{peer_error:.2%}"),
        SPEEDUP.format(peer_seconds / seconds * (peer_error / error) ** 2),
    ]


def _exact(X: np.ndarray, y: np.ndarray) -> str:
    X = X[:, :FEW_COLUMNS]
    model, predict = fitted(X[:500], y[:500])
    background, new = X[:BACKGROUND_ROWS], X[-5:]
    theirs = shap.ExactExplainer(predict, background)(new, silent=True).values
    return f"{abs(model.explain(new, background).contributions - theirs).max():.0e}"
