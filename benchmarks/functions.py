"""Entropy, divergences, softmax and losses, against the fastest peer for each case."""

import argparse
import json
import math
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.functions_cases import DTYPES, FUNCTIONS, ODD_SHAPES, SHAPES, Case, all_cases
from benchmarks.functions_peers import PEERS, Call
from benchmarks.functions_versions import print_comparison
from benchmarks.harness import duration, median_seconds, print_header, print_row
from natfit.kernels.threads import at_most, map_threads, thread_count

LEAST_SHOWN = 10
COLUMNS = (
    "Function",
    "Shape",
    "Type",
    "Axis",
    "natfit",
    "Fastest peer",
    "Its time",
    "Speed-up",
    "Over the floor",
)
COMPILERS = ("jax.jit", "torch.compile")
ROUNDS = 3
SMALL = 10**5  # Elements. Below this, one thread may be a peer's best.


class Result(NamedTuple):
    case: Case
    seconds: float
    floor: float
    peers: dict[str, float]

    @property
    def speed_up(self) -> float:
        return min(self.peers.values(), default=math.nan) / self.seconds

    def cells(self) -> list[object]:
        peer = min(self.peers, key=self.peers.__getitem__, default="")
        theirs = duration(self.peers[peer]) if peer else ""
        ratios = f"{self.speed_up:.2f}x", f"{self.seconds / self.floor:.2f}x"
        return [*self.case, duration(self.seconds), peer, theirs, *ratios]


def main(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    if options.start_up:
        return print_start_up()
    if options.logits:
        from benchmarks.functions_logits import print_logits

        return print_logits()
    if options.summarise:
        rows = map(json.loads, options.summarise.read_text().splitlines())
        return print_summary(
            list({tuple(row[0]): Result(Case(*row[0]), *row[1:]) for row in rows}.values())
        )
    wanted = (options.function, options.shape, options.dtype, options.axis)
    cases = [it for it in all_cases() if all(a in b for a, b in zip(it, wanted, strict=True))]
    if options.every:
        cases = [it for it in cases if it.is_in_mean][:: options.every]
    cases = cases[slice(*options.span)]
    if options.against:
        return print_comparison(cases, options.against, options.budget)
    print_header(*COLUMNS)
    results = []
    for case in cases:
        results.append(measure(case, options.peer, options.budget))
        print_row(results[-1].cells())
        if options.record:
            with options.record.open("a") as file:
                print(json.dumps(results[-1]), file=file)
    if options.peer:
        print_summary(results)
    return None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benchmark functions", description=__doc__)
    for name, choices in (("function", FUNCTIONS), ("dtype", DTYPES), ("peer", PEERS)):
        parser.add_argument(f"--{name}", nargs="*", choices=list(choices), default=list(choices))
    parser.add_argument("--shape", nargs="*", choices=[*SHAPES, *ODD_SHAPES], default=list(SHAPES))
    parser.add_argument("--every", type=int, help="only every so many of the cases in the mean")
    parser.add_argument("--span", nargs=2, type=int, default=[None], help="only this slice of them")
    parser.add_argument("--axis", nargs="+", type=int, choices=(-1, 0), default=(-1, 0))
    parser.add_argument("--budget", type=float, default=0.02, help="seconds for each turn")
    parser.add_argument("--record", type=Path, help="append the results to this file")
    parser.add_argument("--summarise", type=Path, help="only summarise a recorded file")
    parser.add_argument("--start-up", action="store_true", help="only time a fresh process")
    parser.add_argument("--logits", action="store_true", help="only time a model's logits")
    parser.add_argument("--against", type=Path, help="only compare with the natfit in this folder")
    return parser


def measure(case: Case, peers: list[str], budget: float) -> Result:
    """Screen the peers, then time natfit, the contenders and the floor in turns."""
    function, inputs = FUNCTIONS[case.function], case.inputs()
    ours = partial(function.call, *inputs, **({"axis": 0} if case.axis == 0 else {}))
    expected = _arrays(ours())
    screened: dict[str, float] = {}
    timers: dict[str, Callable[[], float]] = {}
    for peer in sorted(peers, key=list(PEERS).index):
        call = PEERS[peer](case.function, inputs, case.axis)
        start = time.perf_counter()
        answer = call()
        screened[peer] = time.perf_counter() - start
        _compare(expected[-1], _arrays(answer)[-1], f"{peer} on {case}")
        del answer
        small_torch = peer == "torch" and inputs[-1].size < SMALL
        timers[peer] = partial(_best_threads if small_torch else _time, call, budget)
        # A slow first call is final, unless it included compiling.
        if peer in COMPILERS or screened[peer] < max(4 * min(screened.values()), budget):
            screened[peer] = timers[peer]()
    timers = {it: timers[it] for it in screened if screened[it] < 1.5 * min(screened.values())}
    timers["natfit"] = partial(_time, ours, budget)
    timers["floor"] = partial(_floor, inputs, expected, budget / 2)
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(it[name] for it in rounds) for name in timers}
    return Result(case, medians.pop("natfit"), medians.pop("floor"), screened | medians)


def _time(call: Call, budget: float) -> float:
    """The median over a turn. Calls too short for the clock are timed by the hundred."""
    time.sleep(0.01)  # The last library's threads may still be spinning.
    if (seconds := median_seconds(call, budget)) > 1e-5:
        return seconds

    def hundred() -> None:
        for _ in range(100):
            call()

    return median_seconds(hundred, budget / 2) / 100


def _best_threads(call: Call, budget: float) -> float:
    import torch

    threads, with_all = torch.get_num_threads(), _time(call, budget)
    torch.set_num_threads(1)
    with_one = _time(call, budget)
    torch.set_num_threads(threads)
    return min(with_all, with_one)


def _floor(inputs: list[np.ndarray], outputs: list[np.ndarray], budget: float) -> float:
    """The time to read the inputs and write fresh outputs, on one thread or on all."""
    sources = [x.reshape(-1).view(np.int32) for x in inputs]
    sizes = [x.nbytes // 4 for x in outputs if x.ndim]
    threads = {1, thread_count()}
    return min(median_seconds(partial(_traffic, sources, sizes, it), budget) for it in threads)


def _traffic(sources: list[np.ndarray], sizes: list[int], threads: int) -> None:
    """Copy an input to each output of its size, fill the other outputs, and scan what is left."""
    work: list[Call] = []
    unread = list(sources)
    for size in sizes:
        fresh = _cut(np.empty(size, np.int32), threads)
        if unread[0].size == size:
            work += map(partial, repeat(np.copyto), fresh, _cut(unread.pop(0), threads))
        else:
            work += [partial(part.fill, 1) for part in fresh]
    work += [part.max for source in unread for part in _cut(source, threads)]
    with at_most(threads):
        map_threads(operator.call, work)


def _cut(array: np.ndarray, parts: int) -> list[np.ndarray]:
    return np.array_split(array, parts) if parts > 1 and array.size >= parts else [array]


def _arrays(result: Any) -> list[np.ndarray]:
    return [np.asarray(it) for it in (result if isinstance(result, tuple) else (result,))]


def _compare(ours: np.ndarray, theirs: np.ndarray, what: str) -> None:
    """Guards against timing different sums. It is loose, since peers' long float32 sums drift."""
    sample = np.linspace(0, ours.size - 1, 1000).astype(int)
    ours, theirs = ours.flat[sample], theirs.flat[sample]
    if not np.allclose(theirs, ours, rtol=0.1, atol=1e-4 * np.abs(ours).max()):
        print(f"{what} disagrees with natfit", file=sys.stderr)


def print_summary(results: list[Result]) -> None:
    print()
    print_header("Function", "Cases", "Geometric mean", "Least", "Greatest", "1×10")
    groups = {name: [it for it in results if it.case.function == name] for name in FUNCTIONS}
    for name, group in (
        groups | {"In the mean": [it for it in results if it.case.is_in_mean]}
    ).items():
        if group:
            ratios = [it.speed_up for it in group]
            tiny = min((it.speed_up for it in group if it.case.shape == "1x10"), default=None)
            figures = (statistics.geometric_mean(ratios), min(ratios), max(ratios), tiny)
            print_row([name, len(group), *(f"{x:.2f}x" if x else "" for x in figures)])
    print("\nThe cases with the least speed-up:\n")
    print_header(*COLUMNS)
    for result in sorted(results, key=lambda it: it.speed_up)[:LEAST_SHOWN]:
        print_row(result.cells())


def print_start_up() -> None:
    """From starting Python to the first result, with an empty cache and then with a full one."""
    print_header("First call", "Compiling", "Cached")
    for call in (
        "softmax([1.0, 2.0])",
        "js_divergence([1.0, 2.0], [2.0, 0.0], from_logits=True)",
        "softmax_jacobian([1.0, 2.0])",
        "softmax([0.0] * 1_000_000)",
    ):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", f"import natfit; natfit.{call}"]
            start = partial(
                subprocess.run, command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            began = time.perf_counter()
            start()
            print_row(
                [
                    f"`{call}`",
                    duration(time.perf_counter() - began),
                    duration(median_seconds(start, 1)),
                ]
            )
