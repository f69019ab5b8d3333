"""How a fit scales: its peak memory beyond the array, and its time on ten times the rows.

Memory is read from Linux's /proc, in a fresh process for each fit.
"""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import natfit
from benchmarks.datasets.synthetic import correlated_classes
from benchmarks.harness import duration, print_header, print_row, process_bytes
from benchmarks.suite import print_first_call, suite_parser, timed, timed_median

COLUMNS, CLASSES = 100, 10
MEGABYTE = 1e6
ALLOWANCE = 300 * MEGABYTE  # On top of half the array's size.
CASES = {
    f"{family}-{dtype.__name__}": (family, dtype)
    for family, dtype in product(("linear", "network"), (np.float32, np.float64))
}


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, CASES, has_peer=False)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))
    options = parser.parse_args(argv)
    # This also leaves the compiled kernels on disk for the fresh processes.
    print_first_call(partial(_warm_up, options.only))
    for measure in options.measure:
        MEASURES[measure](options.only, options.rows)
        print()


def _default_model(family: str) -> Any:
    """A network's memory does not grow after its first epochs, so it is spared the rest."""
    return natfit.LinearClassifier() if family == "linear" else natfit.NetClassifier(epochs=2)


def _fit_in_fixed_passes(family: str, X: np.ndarray, y: np.ndarray) -> Any:
    if family == "linear":
        model = natfit.LinearClassifier(weight_decay=1, max_iter=5, tol=1e-12)
    else:
        model = natfit.NetClassifier(hidden=(128, 128), epochs=2, early_stopping=False)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y)


def _warm_up(cases: list[str]) -> None:
    for family, dtype in map(CASES.__getitem__, cases):
        _default_model(family).fit(*correlated_classes(2000, COLUMNS, CLASSES, dtype))


def _print_memory(cases: list[str], rows: int) -> None:
    print_header("Case", "Array", "Added by the fit", "With Python and imports", "Allowed")
    for name in cases:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
            array, before, peak = fresh_process.submit(_memory_of_fit, name, rows).result()
        sizes = (array, peak - before, peak - array, array / 2 + ALLOWANCE)
        print_row((name, *(f"{size / MEGABYTE:,.0f} MB" for size in sizes)))


def _memory_of_fit(name: str, rows: int) -> tuple[int, int, int]:
    """The bytes of the array, of the process before the fit, and of the process at its peak."""
    family, dtype = CASES[name]
    X, y = correlated_classes(rows, COLUMNS, CLASSES, dtype)
    model = _default_model(family)
    before = process_bytes("VmRSS")
    model.fit(X, y)
    return X.nbytes, before, process_bytes("VmHWM")


def _print_growth(cases: list[str], rows: int) -> None:
    print_header("Case", f"{rows // 10:,} rows", f"{rows:,} rows", "Iterations", "Ratio of times")
    for name in cases:
        family, dtype = CASES[name]
        X, y = correlated_classes(rows, COLUMNS, CLASSES, dtype)
        (small, few_seconds), (large, many_seconds) = (
            timed_median(partial(_fit_in_fixed_passes, family, X[:count], y[:count]))
            for count in (rows // 10, rows)
        )
        iterations = f"{np.max(small.n_iter_)} and {np.max(large.n_iter_)}"
        times = (duration(few_seconds), duration(many_seconds))
        print_row((name, *times, iterations, f"{many_seconds / few_seconds:.1f}"))


def _print_auto(cases: list[str], rows: int) -> None:
    """The default model, whose plan of training follows the number of rows."""
    counts = (rows // 100, rows // 10, rows)
    print_header("Labels", *(f"{count:,} rows" for count in counts), "Peak memory so far")
    X, straight = correlated_classes(rows, 20)
    natfit.AutoClassifier().fit(X[:200], straight[:200])
    for labels, y in (("Linear", straight), ("Bending", _bending_labels(X))):
        fits = (partial(natfit.AutoClassifier().fit, X[:count], y[:count]) for count in counts)
        times = [duration(timed(fit)[1]) for fit in fits]
        print_row((labels, *times, f"{process_bytes('VmHWM') / MEGABYTE:,.0f} MB"))


def _bending_labels(X: np.ndarray) -> np.ndarray:
    """From a wave, a product and a step, so that several kinds of member have work to do."""
    a, b, c, d, e = (X[:, :5] / X[:, :5].std(axis=0)).T
    log_odds = 2 * np.sin(2 * (a + b)) + c * d + 2 * (e > 0.5)
    return log_odds > np.random.default_rng(0).logistic(size=len(X))


MEASURES = {"memory": _print_memory, "time": _print_growth, "auto": _print_auto}
