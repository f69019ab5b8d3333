"""Poisson, gamma and Tweedie regression: the time to come within 1e-4 of the minimum."""

import time
import warnings
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

import natfit
from benchmarks.datasets.cache import cached_json
from benchmarks.glm_problem import POWERS, GLMProblem, dense, with_levels
from benchmarks.harness import duration, print_header, print_row
from benchmarks.linear import TOLERANCES
from benchmarks.linear_problem import TARGET_GAP
from benchmarks.peers.logistic import UNREACHABLE_TOL
from benchmarks.suite import (
    NOT_MEASURED,
    SPEEDUP,
    THREAD_COUNTS,
    cell,
    print_first_call,
    print_geometric_mean,
    ratio,
    suite_parser,
    timed_median,
)

CASES: dict[str, Callable[[], GLMProblem]] = {
    f"{family}-{name}": partial(make, family)
    for name, make in (("levels", with_levels), ("dense", dense))
    for family in POWERS
}
SOLVERS = ("glum irls-ls", "scikit-learn newton-cholesky", "scikit-learn lbfgs", "glum lbfgs")
GIVE_UP = 3  # A solver that misses the gap in this many times the best one's time is not timed.


def main(argv: list[str]) -> None:
    options = suite_parser(__doc__, CASES).parse_args(argv)
    print_first_call(partial(_fit, dense("poisson")))
    print_header("Case", "Solver", "Setting", "Time", "Gap", "Best peer ÷ natfit")
    speedups = [_compare(CASES[name](), not options.no_peer) for name in options.only]
    titles = ("Speed-up over the best peer", "At the default tol", "With no error bars")
    for title, own in zip(titles, zip(*speedups, strict=True), strict=True):
        print_geometric_mean(title, own)


def _compare(problem: GLMProblem, with_peers: bool) -> list[float | None]:
    """Print a row for each solver. Return natfit's speed-ups, with the loosest tol's first."""
    peer, speedups = _time_peers(problem) if with_peers else None, []

    def gap(model: Any) -> float:
        return problem.gap(model, problem.table)

    index = bisect_left(TOLERANCES, True, key=lambda tol: gap(_fit(problem, tol=tol)) <= TARGET_GAP)
    loosest = {"tol": (*TOLERANCES, None)[index]}
    # The peers give no standard errors or intervals. The last row shows what natfit's cost.
    for settings in (loosest, {}, loosest | {"uncertainty": False}):
        model, seconds = timed_median(partial(_fit, problem, **settings))
        speedups.append(ratio(peer, seconds) if gap(model) <= TARGET_GAP else None)
        cells = (duration(seconds), f"{gap(model):.1e}", cell(speedups[-1], SPEEDUP))
        described = ", ".join(f"{name}={value}" for name, value in settings.items())
        print_row((problem.name, "natfit", described or "default tol", *cells))
    return speedups


def _fit(problem: GLMProblem, **settings: Any) -> Any:
    loss = {1: "poisson", 2: "gamma"}.get(problem.power) or natfit.Tweedie(problem.power)
    model = natfit.LinearRegressor(1, loss=loss, standardize=False, **settings)
    return model.fit(problem.table, problem.y)


def _time_peers(problem: GLMProblem) -> float:
    times = []
    for solver, iterations in cached_json(
        f"glms/{problem.name}", partial(_search, problem)
    ).items():
        if iterations is None:
            print_row((problem.name, solver, "given up: clearly slower", *[NOT_MEASURED] * 3))
            continue
        trials = []
        for threads in THREAD_COUNTS:
            with threadpool_limits(threads):
                _fit_peer(problem, solver, 1)
                (model, X), seconds = timed_median(partial(_fit_peer, problem, solver, iterations))
            trials.append((seconds, threads))
        times.append(min(trials)[0])
        setting = f"max_iter={iterations}, threads={min(trials)[1]}"
        gap = f"{problem.gap(model, X):.1e}"
        print_row((problem.name, solver, setting, duration(times[-1]), gap, NOT_MEASURED))
    return min(times)


def _search(problem: GLMProblem) -> dict[str, int | None]:
    """The fewest iterations with which each solver reaches the gap."""
    found: dict[str, int | None] = {}
    best = float("inf")
    for solver in SOLVERS:
        seconds: dict[int, float] = {}
        reaches, enough = partial(_reaches, problem, solver, seconds), 1
        _fit_peer(problem, solver, 1)
        while not (reached := reaches(enough)) and seconds[enough] < GIVE_UP * best:
            enough *= 2
        found[solver] = None
        if reached:
            found[solver] = fewest = bisect_left(range(enough), True, enough // 2 + 1, key=reaches)
            best = min(best, seconds[fewest])
    return found


def _reaches(problem: GLMProblem, solver: str, seconds: dict[int, float], iterations: int) -> bool:
    began = time.process_time()
    fitted = _fit_peer(problem, solver, iterations)
    seconds[iterations] = time.process_time() - began
    return problem.gap(*fitted) <= TARGET_GAP


def _fit_peer(problem: GLMProblem, solver: str, iterations: int) -> tuple[Any, Any]:
    """The model, and the form of X that suits it. scikit-learn's one-hot columns come ready."""
    library, method = solver.split()
    common = {"alpha": 1 / len(problem.y), "solver": method, "max_iter": iterations, "link": "log"}
    if library == "glum":
        from glum import GeneralizedLinearRegressor, TweedieDistribution

        family = {1: "poisson", 2: "gamma"}.get(problem.power) or TweedieDistribution(problem.power)
        own = {"family": family, "l1_ratio": 0, "gradient_tol": UNREACHABLE_TOL}
        model, X = GeneralizedLinearRegressor(**own, **common), problem.table
    else:
        from sklearn.linear_model import TweedieRegressor

        model = TweedieRegressor(power=problem.power, tol=UNREACHABLE_TOL, **common)
        X = problem.matrix
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, problem.y), X
