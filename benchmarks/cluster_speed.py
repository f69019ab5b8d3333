"""Binary logistic regression on a cluster: the time to a small objective gap, against dask-ml."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask_ml.linear_model import LogisticRegression
from distributed import Client, wait

import natfit
from benchmarks.datasets.cache import cached_json
from benchmarks.datasets.synthetic import correlated_classes
from benchmarks.harness import duration, print_header, print_row
from benchmarks.linear_problem import TARGET_GAP, LogisticProblem
from benchmarks.suite import SPEEDUP, timed, timed_median

SOLVERS = ("newton", "admm", "lbfgs", "proximal_grad", "gradient_descent")
ITERATIONS = (2, 3, 4, 5, 6, 8, 16, 32, 64, 128, 256, 512)
PARTITIONS = 8
SEARCH_ROWS = 1_000_000


@dataclass(frozen=True)
class Run:
    iterations: int
    seconds: float
    gap: float


class Race:
    """Rows that are already in the workers' memory, for both libraries."""

    def __init__(self, client: Client, rows: int, like: int) -> None:
        """The columns are scaled so that the prior weighs as little as it would on `like` rows."""
        X, y = correlated_classes(rows, 20)
        X *= (like / rows) ** 0.5
        self.problem = LogisticProblem(f"cluster-{rows}" + f"-like-{like}" * (like != rows), X, y)
        self.data = [persisted(client, array, PARTITIONS) for array in (X, y)]

    def fit(self, model: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return model.fit(*self.data)

    def peer(self, solver: str, first: int, patience: float) -> Run:
        """The fewest iterations that reach the gap, or else the first run to outlast `patience`."""
        for iterations in (count for count in ITERATIONS if count >= first):
            model = LogisticRegression(solver=solver, max_iter=iterations, tol=1e-12)
            _, seconds = timed(partial(self.fit, model))
            run = Run(iterations, seconds, self.problem.gap(model))
            if run.gap <= TARGET_GAP or seconds > patience:
                break
        return run


def persisted(client: Client, array: np.ndarray, partitions: int) -> da.Array:
    workers, chunks = list(client.nthreads()), []
    for index, piece in enumerate(np.array_split(array, partitions)):
        future = client.scatter(piece, workers[index % len(workers)], hash=False)
        chunks.append(da.from_delayed(future, piece.shape, piece.dtype))
    whole = da.concatenate(chunks).persist()
    wait(whole)
    return whole


def _search(client: Client, rows: int) -> list[tuple[str, int, float, float]]:
    """Each solver on fewer rows, for as long as it might still be the best."""
    race, runs, best = Race(client, min(SEARCH_ROWS, rows), rows), [], 5.0
    race.peer(SOLVERS[0], 1, 0)
    for solver in SOLVERS:
        run = race.peer(solver, 1, best)
        best = min(best, run.seconds) if run.gap <= TARGET_GAP else best
        runs.append((solver, run.iterations, run.seconds, run.gap))
    return runs


def print_speed(rows: int, client: Client) -> None:
    runs = cached_json(f"cluster/dask-ml-search-{rows}", partial(_search, client, rows))
    print_header(f"dask-ml on {min(SEARCH_ROWS, rows):,} rows", "Iterations", "Time", "Gap")
    for solver, iterations, seconds, gap in runs:
        print_row([solver, iterations, duration(seconds), f"{gap:.1e}"])
    solver, iterations, *_ = min(runs, key=lambda run: (run[3] > TARGET_GAP, run[2]))
    race, model = Race(client, rows, rows), partial(natfit.LinearClassifier, 1.0, standardize=False)
    few = [
        persisted(client, array[:100_000], PARTITIONS) for array in (race.problem.X, race.problem.y)
    ]
    for warming in (model(), LogisticRegression(solver=solver, max_iter=1)):
        warming.fit(*few)
    print()
    print_header(f"{rows:,} × 20", "Time", "Gap", "Passes of the objective", "dask-ml ÷ natfit")
    peer = race.peer(solver, iterations, 600)
    name = f"dask-ml {solver}, {peer.iterations} iterations"
    print_row([name, duration(peer.seconds), f"{peer.gap:.1e}", "", ""])
    # A distance of d standard errors is a gap of d²/2.
    for tol in (None, round((2 * TARGET_GAP * race.problem.minimum) ** 0.5)):
        fitted, seconds = timed_median(partial(race.fit, model(tol=tol)))
        gap, passes = f"{race.problem.gap(fitted):.1e}", fitted.predictor_.log.passes
        speedup = SPEEDUP.format(peer.seconds / seconds)
        print_row([f"natfit, `tol={tol}`", duration(seconds), gap, passes, speedup])
