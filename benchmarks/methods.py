"""Every estimator method, on each kind of input and at three sizes, beside its peer.

Each cell has natfit's time and its speed-up. The models are on their defaults.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from scipy import optimize, sparse, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import natfit
from benchmarks.datasets.synthetic import correlated_classes
from benchmarks.harness import duration, median_seconds, print_header, print_row
from benchmarks.suite import SPEEDUP, THREAD_COUNTS, suite_parser, timed

SIZES = (200, 20_000, 200_000)
COLUMNS, WORDS, WORDS_IN_A_ROW, LEVELS = 20, 20_000, 30, (3, 12, 50, 300)
BLEND_ROWS = 2000  # The quality suite times a blend's fit. Here it only predicts.
BUDGET = 0.04
SETTLING = 0.2  # After the last peer's call, BLAS's idle threads spin on the cores for a while.

Call = Callable[[], object]
Contest = tuple[str, Call, Call]  # The method, natfit's call and the peer's.


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, CASES)
    parser.add_argument("--rows", nargs="+", type=int, default=SIZES)
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore", ConvergenceWarning)
    print_header("Case", "Method", *(f"{rows:,} rows" for rows in options.rows))
    for name in options.only:
        cells: dict[str, list[str]] = {}
        for rows in options.rows:
            for method, ours, peer in CASES[name](rows):
                cells.setdefault(method, []).append(_cell(ours, None if options.no_peer else peer))
        for method, own in cells.items():
            print_row([name, method, *own])


def _cell(ours: Call, peer: Call | None) -> str:
    """natfit's time, and its speed-up over the peer at the peer's best thread count."""
    time.sleep(SETTLING)
    ours()
    seconds = median_seconds(ours, BUDGET)
    if peer is None:
        return duration(seconds)
    best = timed(peer)[1]
    for threads in THREAD_COUNTS:
        with threadpool_limits(threads):
            best = min(best, median_seconds(peer, BUDGET))
    return f"{duration(seconds)}, {SPEEDUP.format(best / seconds)}"


def _same(ours: Any, peer: Any, method: str, *arguments: Any) -> Contest:
    return method, *(partial(getattr(model, method), *arguments) for model in (ours, peer))


def _classifying(peer: Any, X: Any, y: Any, *methods: str) -> Iterator[Contest]:
    ours = natfit.LinearClassifier()
    yield _same(ours, peer, "fit", X, y)
    peer.fit(X, y)
    for method in methods:
        yield _same(ours, peer, method, *((X, y) if method == "score" else (X,)))


def _array(rows: int) -> Iterator[Contest]:
    """Two classes and 20 columns, beside `LogisticRegression` and statsmodels' `Logit`."""
    X, y = _numbers(rows)
    methods = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")
    yield from _classifying(LogisticRegression(), X, y, *methods)
    X = np.ascontiguousarray(X[:, :5])  # Few enough for 200 rows not to be separable.
    yield (
        "fit at λ = 0, summary",
        lambda: repr(natfit.LinearClassifier(0).fit(X, y).summary()),
        lambda: repr(sm.Logit(y, sm.add_constant(X)).fit(disp=False).summary()),
    )


def _regression(rows: int) -> Iterator[Contest]:
    """Beside `BayesianRidge`, with SciPy's normal distribution on its mean and deviation."""
    X, classes = _numbers(rows)
    y = classes + np.random.default_rng(0).normal(size=rows)
    ours, peer = natfit.LinearRegressor(), BayesianRidge().fit(X, y)
    yield _same(ours, peer, "fit", X, y)
    yield _same(ours, peer, "predict", X)
    yield _same(ours, peer, "score", X, y)
    moments = partial(peer.predict, X, return_std=True)
    yield "predict, return_std", partial(ours.predict, X, return_std=True), moments
    interval, density = partial(stats.norm.interval, 0.9), partial(stats.norm.logpdf, y)
    yield "predict_interval", partial(ours.predict_interval, X), lambda: interval(*moments())
    yield "log_density", partial(ours.log_density, X, y), lambda: density(*moments())


def _minimize(size: int) -> Iterator[Contest]:
    """A convex chain of so many variables, beside SciPy's L-BFGS-B, to the same gradient."""
    targets, start = np.random.default_rng(0).normal(size=size), np.zeros(size)

    def chain(x: np.ndarray) -> tuple[float, np.ndarray]:
        misses, steps = x - targets, np.diff(x)
        lengths = np.sqrt(1 + misses * misses)
        pulls = np.diff(steps, prepend=0, append=0)
        return lengths.sum() + steps @ steps, misses / lengths - 2 * pulls

    options = {"gtol": 1e-4, "ftol": 0}
    peer = partial(optimize.minimize, chain, start, jac=True, method="L-BFGS-B", options=options)
    yield "minimize", partial(natfit.minimize, chain, start, tol=1e-4), peer


def _sparse(rows: int) -> Iterator[Contest]:
    """Word counts by Zipf's law, beside `LogisticRegression` and joblib."""
    rng = np.random.default_rng(0)
    words = (WORDS ** rng.random(rows * WORDS_IN_A_ROW)).astype(np.int32)
    places = (np.arange(len(words), dtype=np.int32) // WORDS_IN_A_ROW, words)
    X = sparse.csr_array((np.ones(len(words), np.int64), places), (rows, WORDS))
    scores = X @ rng.normal(size=WORDS) / 3
    y = scores + rng.logistic(size=rows) > np.median(scores)
    ours, peer = natfit.LinearClassifier(), LogisticRegression()
    yield _same(ours, peer, "fit", X, y)
    peer.fit(X, y)
    yield _same(ours, peer, "predict", X)
    yield _same(ours, peer, "predict_proba", X)
    yield "coef_", lambda: ours.coef_, lambda: peer.coef_
    yield from _files(ours, peer)


def _frame(library: Any, rows: int) -> Iterator[Contest]:
    """Six numbers, four text columns and text labels, beside a one-hot pipeline."""
    (X, y), rng = _numbers(rows), np.random.default_rng(0)
    numbers = {f"x{at}": X[:, at] for at in range(6)}
    text = {
        f"t{count}": [f"level {code}" for code in rng.integers(count, size=rows).tolist()]
        for count in LEVELS
    }
    encoder = make_column_transformer(
        (StandardScaler(), list(numbers)), (OneHotEncoder(handle_unknown="ignore"), list(text))
    )
    frame, labels = library.DataFrame(numbers | text), np.where(y, "yes", "no").tolist()
    peer = make_pipeline(encoder, LogisticRegression())
    yield from _classifying(peer, frame, library.Series(labels), "predict_proba", "score")


def _network(rows: int) -> Iterator[Contest]:
    """64-64 units and one epoch, beside `MLPClassifier`."""
    X, y = _numbers(rows)
    ours, peer = natfit.NetClassifier((64, 64), epochs=1), MLPClassifier((64, 64), max_iter=1)
    streams = (partial(clone(model).partial_fit, X, y, classes=[0, 1]) for model in (ours, peer))
    yield "partial_fit", *streams
    yield _same(ours, peer, "fit", X, y)
    yield _same(ours, peer.fit(X[:200], y[:200]), "predict_proba", X)


def _blend(rows: int) -> Iterator[Contest]:
    """`AutoClassifier`, beside `HistGradientBoostingClassifier` and joblib."""
    yield _same(*_blend_and_booster(), "predict_proba", _numbers(rows)[0])
    yield from _files(*_blend_and_booster())


@cache
def _blend_and_booster() -> tuple[Any, Any]:
    X, y = _numbers(BLEND_ROWS)
    y = y ^ (X[:, 0] > 0)  # On linear labels the blend would keep no network, and seem too fast.
    return natfit.AutoClassifier().fit(X, y), HistGradientBoostingClassifier().fit(X, y)


def _files(ours: Any, peer: Any) -> Iterator[Contest]:
    with TemporaryDirectory() as folder:
        own, other = Path(folder, "model.natfit"), Path(folder, "model.joblib")
        yield "save", partial(ours.save, own), partial(joblib.dump, peer, other)
        yield "load", partial(natfit.load, own), partial(joblib.load, other)


@cache
def _numbers(rows: int) -> tuple[np.ndarray, np.ndarray]:
    return correlated_classes(rows, COLUMNS, 2, np.float64)


CASES: dict[str, Callable[[int], Iterator[Contest]]] = {
    "array": _array,
    "regression": _regression,
    "sparse": _sparse,
    "pandas": partial(_frame, pd),
    "polars": partial(_frame, pl),
    "network": _network,
    "blend": _blend,
    "function": _minimize,
}
