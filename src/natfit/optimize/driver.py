"""The one loop: it owns stopping, the history, progress and the reason for the stop."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NotRequired, TypedDict


class Stop(Enum):
    CONVERGED = "converged: the optimum is within the tolerance"
    ROUNDING = "converged as far as rounding allows"
    HELD_OUT = "the held-out loss stopped improving"
    FINISHED = "finished the planned epochs"
    LIMIT = "reached max_iter before the tolerance; raise max_iter, or loosen tol"
    TIME = "used up the time budget"
    STUCK = "no step lowers the value; check the gradient, and that there is a minimum"


@dataclass(slots=True)
class Step:
    """Where a rule has got to. `distance` is compared with the tolerance."""

    x: Any
    value: float
    distance: float = math.inf
    validation: float | None = None
    stop: Stop | None = None


class HistoryRecord(TypedDict):
    """Where a fit stood after one step, or after one round of epochs."""

    step: int
    seconds: float
    objective: float
    validation: NotRequired[float]  # The held-out loss, where rows are held out.
    rows: NotRequired[float]  # The weight of the rows so far, where they come as a stream.


@dataclass(frozen=True)
class Result:
    """The outcome of a minimisation. `history` has a record for the start and for each step."""

    x: Any
    fun: float
    nit: int
    stop: Stop
    history: list[HistoryRecord]

    @property
    def success(self) -> bool:
        return self.stop not in (Stop.LIMIT, Stop.STUCK)

    @property
    def message(self) -> str:
        return self.stop.value

    def __repr__(self) -> str:
        fields = ("x", "fun", "nit", "success", "message")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in fields)})"


@dataclass(frozen=True)
class Stopping:
    """`patience` is how many steps to wait for a better held-out loss."""

    steps: int
    tol: float = -1.0
    patience: int | None = None
    deadline: float = math.inf  # On the clock of `time.perf_counter`.


def drive(
    steps: Iterable[Step], stopping: Stopping, watch: Callable[[int, Step], None] | None = None
) -> Result:
    """Follow `steps` to a stop. With held-out losses, the result is the step that had the best."""
    history: list[HistoryRecord] = []
    began, stop = time.perf_counter(), Stop.STUCK
    kept_at, kept = 0, None
    for index, step in enumerate(steps):
        now = time.perf_counter()
        history.append({"step": index, "seconds": now - began, "objective": step.value})
        if step.validation is not None:
            history[-1]["validation"] = step.validation
        if kept is None or stopping.patience is None or _improves(step, kept):
            kept_at, kept = index, step
        if watch is not None:
            watch(index, step)
        if reason := _reason(stopping, step, index, kept_at, now):
            stop = reason
            break
    assert kept is not None, "every rule yields its starting point"
    return Result(kept.x, kept.value, kept_at, stop, history)


def _improves(step: Step, best: Step) -> bool:
    return step.validation is None or best.validation is None or step.validation < best.validation


def _reason(stopping: Stopping, step: Step, index: int, best: int, now: float) -> Stop | None:
    if step.distance <= stopping.tol:
        return Stop.CONVERGED
    if step.stop is not None:
        return step.stop
    if stopping.patience is not None and index - best >= stopping.patience:
        return Stop.HELD_OUT
    if index >= stopping.steps:
        return Stop.LIMIT if stopping.tol >= 0 else Stop.FINISHED
    return Stop.TIME if index > 0 and now > stopping.deadline else None
