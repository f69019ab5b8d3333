"""Timing and printing, shared by every suite."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path


def median_seconds(call: Callable[[], object], budget: float = 0.3) -> float:
    """The median time of `call`, repeated for about `budget` seconds. Warm it up first."""
    times: list[float] = []
    spent = 0.0
    while spent < budget or (len(times) < 3 and spent < 10 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return statistics.median(times)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} µs"


def print_header(*names: str) -> None:
    print_row(names)
    print("|" + "---|" * len(names))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def process_bytes(field: str) -> int:
    """This process's memory: "VmRSS" now, or "VmHWM" at its peak."""
    # getrusage would report the parent's peak, which a new process inherits.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])


def describe_machine() -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
