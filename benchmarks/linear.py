"""Logistic and softmax regression: the time to come within 1e-4 of the objective's minimum."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import natfit
from benchmarks.datasets.fashion_mnist import fashion_mnist
from benchmarks.datasets.split import numeric_encoder
from benchmarks.datasets.synthetic import correlated_classes
from benchmarks.datasets.tables import SMALL_TABLES, load_table
from benchmarks.datasets.wordnet import wordnet_embeddings, wordnet_tfidf
from benchmarks.harness import duration, print_header, print_row
from benchmarks.linear_problem import TARGET_GAP, LogisticProblem
from benchmarks.linear_search import Setting, best_settings, rivals
from benchmarks.peers.logistic import SOLVERS
from benchmarks.suite import (
    NOT_MEASURED,
    OPTIMIZERS,
    SPEEDUP,
    cell,
    print_first_call,
    print_geometric_mean,
    ratio,
    suite_parser,
    timed_median,
)

# From loose to tight. The objective ends about tol²/2 above its minimum.
TOLERANCES = (30, 20, 14, 10, 7, 5, 3.5, 2.5, 1.8, 1.3, 1, 0.7, 0.5, 0.35, 0.25, 0.15, 0.1, 0.03)


def _whole_table(name: str) -> tuple[np.ndarray, np.ndarray]:
    X, y = load_table(name)
    return np.ascontiguousarray(numeric_encoder().fit_transform(X)), y


def _fashion_training_rows() -> tuple[np.ndarray, np.ndarray]:
    split = fashion_mnist()
    return split.X_train, split.y_train


CASES: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {
    **{name: partial(_whole_table, name) for name in ("letter", "satimage", "spambase", "splice")},
    "fashion": _fashion_training_rows,
    "embeddings": wordnet_embeddings,
    "text": wordnet_tfidf,
    "million": partial(correlated_classes, 1_000_000, 20),
}
SMALL_CASES = {name: partial(_whole_table, name) for name in SMALL_TABLES}


def main(argv: list[str]) -> None:
    cases = CASES | SMALL_CASES
    parser = suite_parser(__doc__, cases)
    parser.set_defaults(only=list(CASES))
    parser.add_argument("--small", action="store_true", help="ten everyday tables instead")
    parser.add_argument("--optimizers", action="store_true", help="each named optimiser, untuned")
    options = parser.parse_args(argv)
    print_first_call(partial(_fit, LogisticProblem("letter", *CASES["letter"]())))
    names = SMALL_CASES if options.small else options.only
    problems = (LogisticProblem(name, *cases[name]()) for name in names)
    if options.optimizers:
        print_header("Case", "Optimiser", "Time", "Gap")
        for problem in problems:
            _print_optimizers(problem)
        return
    print_header("Case", "Solver", "Setting", "Time", "Gap", "Best peer ÷ natfit")
    speedups = [_compare(problem, with_peers=not options.no_peer) for problem in problems]
    print_geometric_mean("Speed-up over the best peer", speedups)


def _fit(problem: LogisticProblem, **parameters: Any) -> Any:
    model = natfit.LinearClassifier(weight_decay=1, standardize=False, **parameters)
    return model.fit(problem.X, problem.y)


def _compare(problem: LogisticProblem, with_peers: bool) -> float | None:
    """Print a row for each solver, and return natfit's speed-up at its loosest tolerance."""
    peer_seconds = _time_peers(problem) if with_peers else None
    loosest = _loosest_tolerance(problem)  # The search also warms natfit up.
    speedup = _time_natfit(problem, peer_seconds, **loosest)
    _time_natfit(problem, peer_seconds)
    return speedup


def _loosest_tolerance(problem: LogisticProblem) -> dict[str, float]:
    """`tol` as a keyword, or no keyword if only the default may be tight enough."""
    index = bisect_left(
        TOLERANCES, True, key=lambda tol: problem.gap(_fit(problem, tol=tol)) <= TARGET_GAP
    )
    return {"tol": TOLERANCES[index]} if index < len(TOLERANCES) else {}


def _time_natfit(
    problem: LogisticProblem, peer_seconds: float | None, **parameters: float
) -> float | None:
    model, seconds = timed_median(partial(_fit, problem, **parameters))
    gap = problem.gap(model)
    speedup = ratio(peer_seconds, seconds) if gap <= TARGET_GAP else None
    setting = f"tol={parameters['tol']}" if parameters else "default tol"
    cells = (setting, duration(seconds), _gap_cell(gap), cell(speedup, SPEEDUP))
    print_row((problem.name, "natfit", *cells))
    return speedup


def _time_peers(problem: LogisticProblem) -> float:
    """Print a row for each peer solver, and return the fastest one's seconds."""
    settings = best_settings(problem)
    times = []
    for name, setting in settings.items():
        if name in rivals(settings):
            times.append(_time_peer(problem, name, setting))
        else:
            reason = setting.failure or "clearly slower than the best peer"
            print_row((problem.name, name, f"given up: {reason}", *[NOT_MEASURED] * 3))
    return min(times)


def _time_peer(problem: LogisticProblem, name: str, setting: Setting) -> float:
    """A peer that misses the gap keeps its time, so natfit's speed-up is never overstated."""
    fit = partial(SOLVERS[name].fit, problem)
    with threadpool_limits(setting.threads):
        fit(1)
        model, seconds = timed_median(partial(fit, setting.iterations))
    described = f"max_iter={setting.iterations}, threads={setting.threads}"
    if setting.failure:
        described += "; stopped short, so the speed-ups are lower bounds"
    cells = (described, duration(seconds), _gap_cell(problem.gap(model)), NOT_MEASURED)
    print_row((problem.name, name, *cells))
    return seconds


def _print_optimizers(problem: LogisticProblem) -> None:
    for optimizer in OPTIMIZERS:
        model, seconds = timed_median(partial(_fit, problem, optimizer=optimizer))
        print_row((problem.name, optimizer, duration(seconds), _gap_cell(problem.gap(model))))


def _gap_cell(gap: float) -> str:
    return f"{gap:.1e}" if gap <= TARGET_GAP else f"{gap:.2e} (not converged)"
