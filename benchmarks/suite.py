"""What the model suites share: their options, their timers and their summary lines."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

import natfit
from benchmarks.datasets.split import Split
from benchmarks.harness import duration, median_seconds

T = TypeVar("T")

CORES = os.cpu_count() or 1
THREAD_COUNTS = sorted({1, max(1, CORES // 2), CORES})
NOT_MEASURED = "–"
LOSS, SHARE, SPEEDUP = "{:.5g}", "{:.3f}", "{:.3g}x"
OPTIMIZERS = ("auto", "momentum", "conjugate_gradient", "natural_gradient")


def suite_parser(
    description: str | None, cases: Collection[str], has_peer: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    names = ", ".join(cases)
    parser.add_argument(
        "--only", nargs="+", choices=cases, default=list(cases), metavar="NAME", help=names
    )
    if has_peer:
        parser.add_argument("--no-peer", action="store_true", help="time natfit alone")
    return parser


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def timed_median(call: Callable[[], T]) -> tuple[T, float]:
    """The result of a call and its median seconds. A slow call is made only once."""
    last: dict[str, T] = {}
    seconds = median_seconds(lambda: last.update(result=call()))
    return last["result"], seconds


def loss_and_seconds(
    splits: Iterable[Split], timed_fit: Callable[[Split], tuple[Any, float]]
) -> tuple[float, float]:
    """The mean test loss over the splits, and the seconds that all their fits took."""
    losses, total = [], 0.0
    for split in splits:
        model, seconds = timed_fit(split)
        losses.append(split.test_loss(model))
        total += seconds
    return statistics.fmean(losses), total


def natfit_model(family: str, split: Split, **parameters: Any) -> Any:
    """The classifier or the regressor of a family: "Linear", "Net" or "Auto"."""
    task = "Regressor" if split.is_regression else "Classifier"
    return getattr(natfit, family + task)(**parameters)


def fastest_threads(call: Callable[[], object]) -> int:
    def seconds(threads: int) -> float:
        with threadpool_limits(threads):
            return median_seconds(call, budget=0.1)

    return min(THREAD_COUNTS, key=seconds)


def print_first_call(call: Callable[[], object]) -> None:
    """Warm natfit up, and say how long that took."""
    print(f"natfit's first call: {duration(timed(call)[1])}", end="\n\n", flush=True)


def print_geometric_mean(what: str, values: Iterable[float | None]) -> None:
    """`None` stands for a case that has no ratio. The line counts them."""
    values = list(values)
    known = [value for value in values if value is not None]
    if known:
        print(
            f"\n{what}: {statistics.geometric_mean(known):.3f} in geometric mean, "
            f"from {min(known):.3f} to {max(known):.3f}, on {len(known)} of {len(values)} cases."
        )


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or denominator is None else numerator / denominator


def cell(value: float | None, template: str) -> str:
    return NOT_MEASURED if value is None else template.format(value)


def duration_cell(seconds: float | None) -> str:
    return NOT_MEASURED if seconds is None else duration(seconds)
