"""The functions against another copy of natfit, such as a release. Each has its own process."""

import os
import statistics
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.functions_cases import FUNCTIONS, Case
from benchmarks.harness import duration, median_seconds, print_header, print_row

ROUNDS = 3


def print_comparison(cases: list[Case], source: Path, budget: float) -> None:
    """`source` is the folder that holds the other `natfit` package."""
    by_shape = defaultdict(list)
    print_header("Function", "Shape", "Type", "Axis", "This copy", "The other", "Time ratio")
    with _timer(budget) as ours, _timer(budget, PYTHONPATH=str(source)) as theirs:
        for case in cases:
            rounds = [[_ask(timer, case) for timer in (ours, theirs)] for _ in range(ROUNDS)]
            now, before = map(statistics.median, zip(*rounds, strict=True))
            by_shape[case.shape].append(now / before)
            print_row([*case, duration(now), duration(before), f"{now / before:.3f}"])
    print()
    print_header("Shape", "Cases", "Time ratio, in geometric mean", "Least", "Greatest")
    for shape, ratios in by_shape.items():
        figures = statistics.geometric_mean(ratios), min(ratios), max(ratios)
        print_row([shape, len(ratios), *(f"{it:.2f}" for it in figures)])


def _timer(budget: float, **variables: str) -> subprocess.Popen[str]:
    command, pipe = [sys.executable, "-m", __name__, str(budget)], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | variables)


def _ask(timer: subprocess.Popen[str], case: Case) -> float:
    print(*case, file=timer.stdin, flush=True)
    return float(timer.stdout.readline())


def _serve(budget: float) -> None:
    for *names, axis in map(str.split, sys.stdin):
        case = Case(*names, int(axis))
        options = {"axis": 0} if case.axis == 0 else {}
        call = partial(FUNCTIONS[case.function].call, *case.inputs(), **options)
        call()
        print(median_seconds(call, budget), flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
