"""Finds each peer solver's best setting: the fewest iterations and the fastest thread count."""

import math
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.datasets.cache import cached_json
from benchmarks.harness import duration
from benchmarks.linear_problem import TARGET_GAP, LogisticProblem
from benchmarks.peers.logistic import SOLVERS, ScikitLearn
from benchmarks.suite import CORES, fastest_threads

# A solver that finishes within this many seconds is always tuned in full, and always retimed.
CHEAP = 3.0
# The search's clock is rough, so a solver this much slower than the best still counts as a rival.
MARGIN = 1.25
# The seconds that a solver gets while no other has finished.
PATIENCE = 100.0
# Rounding varies from run to run, so a peer that comes this close gets the benefit of the doubt.
CLOSE_ENOUGH = 1.05 * TARGET_GAP


@dataclass(frozen=True)
class Setting:
    iterations: int = 0
    threads: int = CORES
    search_seconds: float = math.inf  # Ranks the solvers. It is never reported.
    failure: str | None = None
    gap_left: float = math.inf  # Where a solver that ran out of time had got to.


def best_settings(problem: LogisticProblem) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for name, solver in SOLVERS.items():
        search = partial(_search, solver, problem, _time_limit(settings))
        settings[name] = Setting(**cached_json(f"linear/{problem.name}/{name}", search))
    return settings


def rivals(settings: dict[str, Setting]) -> list[str]:
    """The solvers worth timing. If none finished, the one that came closest gives a bound."""
    limit = _time_limit(settings)
    finished = [name for name, setting in settings.items() if setting.search_seconds <= limit]
    return finished or [min(settings, key=lambda name: settings[name].gap_left)]


def _time_limit(settings: dict[str, Setting]) -> float:
    """The seconds beyond which a solver is clearly not the fastest."""
    best = min((setting.search_seconds for setting in settings.values()), default=math.inf)
    return PATIENCE if best == math.inf else max(CHEAP, MARGIN * best)


def _search(solver: ScikitLearn, problem: LogisticProblem, limit: float) -> dict[str, Any]:
    if obstacle := solver.obstacle(problem):
        return asdict(Setting(failure=obstacle))
    threads = CORES
    if solver.trial_iterations:
        threads = fastest_threads(partial(solver.fit, problem, solver.trial_iterations))
    with threadpool_limits(threads):
        progress = _Progress.follow(solver, problem, limit)
    if progress.gap > CLOSE_ENOUGH:
        failure = f"gap still {progress.gap:.1e} after {duration(progress.seconds)} of search"
        return asdict(Setting(progress.iterations, threads, failure=failure, gap_left=progress.gap))
    iterations = progress.iterations
    if progress.seconds < CHEAP:
        iterations = _fewest_iterations(solver, problem, iterations)
        threads = fastest_threads(partial(solver.fit, problem, iterations))
    return asdict(Setting(iterations, threads, progress.seconds))


def _fewest_iterations(solver: ScikitLearn, problem: LogisticProblem, estimate: int) -> int:
    """Rounding makes an uninterrupted fit differ a little from the one that was followed."""

    def reaches(iterations: int) -> bool:
        return problem.gap(solver.fit(problem, iterations)) <= TARGET_GAP

    while estimate > 1 and reaches(estimate - 1):
        estimate -= 1
    return next((count for count in range(estimate, 2 * estimate) if reaches(count)), estimate)


class _Finished(Exception):
    pass


class _Progress:
    """Watches a solver until it reaches the gap or cannot do so in time. Watching is not timed."""

    def __init__(self, problem: LogisticProblem, limit: float) -> None:
        self.problem, self.limit = problem, limit
        self.iterations, self.seconds, self.gap = 0, 0.0, math.inf
        self.resumed = time.perf_counter()

    @classmethod
    def follow(cls, solver: ScikitLearn, problem: LogisticProblem, limit: float) -> "_Progress":
        progress = cls(problem, limit)
        with suppress(_Finished):
            solver.trace(problem, progress.observe)
        return progress

    def observe(self, model: Any) -> None:
        step_seconds = time.perf_counter() - self.resumed
        self.iterations += 1
        self.seconds += step_seconds
        is_late = self.seconds + step_seconds > self.limit
        # Measuring the gap costs as much as a cheap iteration, so do it less while far away.
        is_far = self.gap > 2 * TARGET_GAP and self.iterations > 30
        if is_late or not is_far or self.iterations % 10 == 0:
            self.gap = self.problem.gap(model)
        if is_late or self.gap <= CLOSE_ENOUGH:
            raise _Finished
        self.resumed = time.perf_counter()
