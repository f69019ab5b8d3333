"""Dask: agreement with the fit in memory, passes, memory, speed against dask-ml, and traffic."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import natfit
from benchmarks.cluster_speed import persisted, print_speed
from benchmarks.cluster_traffic import print_traffic
from benchmarks.datasets.fashion_mnist import fashion_mnist
from benchmarks.datasets.synthetic import correlated_classes
from benchmarks.harness import print_header, print_row
from benchmarks.suite import CORES, LOSS, SHARE, suite_parser

CASES = ("agreement", "sorted", "memory", "passes", "speed", "traffic")
# At tol=2 the objective is within 1e-4 of its minimum, as in the linear suite.
PASS_SETTINGS = (
    {"weight_decay": 1, "standardize": False, "tol": 2},
    {"weight_decay": 1, "standardize": False},
    {"weight_decay": 1, "standardize": True},
    {"weight_decay": "evidence", "standardize": False},
    {"weight_decay": "evidence", "standardize": True},
)


def main(argv: list[str]) -> None:
    parser = suite_parser(__doc__, CASES, has_peer=False)
    parser.add_argument("--rows", type=int, default=10_000_000, help="in the race with dask-ml")
    options = parser.parse_args(argv)
    on_cluster = {
        "agreement": _print_agreement,
        "sorted": _print_sorted,
        "speed": partial(print_speed, options.rows),
        "traffic": print_traffic,
    }
    for case in options.only:
        if case in on_cluster:
            with _cluster() as client:
                on_cluster[case](client)
        else:
            {"memory": _print_memory, "passes": _print_passes}[case]()
        print()


@contextmanager
def _cluster(**options: Any) -> Iterator[Client]:
    """A worker process of one thread for each core."""
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=CORES, threads_per_worker=1, **loopback, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _print_agreement(client: Client) -> None:
    X, y = correlated_classes(100_000, 20, classes=3)
    order = np.argsort(y, kind="stable")
    chunks = (0, 1, 30_000, 9_999, 0, 25_000, 35_000)
    lazy = da.from_array(X[order], chunks=(chunks, -1)), da.from_array(y[order], chunks=(chunks,))
    expected, killed = natfit.LinearClassifier(tol=1e-8).fit(X, y), []

    def kill_once(fraction: float, description: str) -> None:
        if fraction > 0.1 and not killed:
            holdings = client.has_what()
            worker = max(holdings, key=lambda address: len(holdings[address]))
            killed.append(os.kill(client.run(os.getpid)[worker], signal.SIGKILL))

    print_header("Largest relative difference", "Estimates", "Standard errors", "Log evidence")
    for name, watch in (("Undisturbed", False), ("A worker killed", kill_once)):
        model = natfit.LinearClassifier(tol=1e-8, verbose=watch).fit(*lazy)
        pairs = [(model.summary()[c], expected.summary()[c]) for c in ("estimate", "std_error")]
        pairs.append((model.log_evidence_, expected.log_evidence_))
        print_row([name, *(f"{np.max(abs(np.divide(a, b) - 1)):.1e}" for a, b in pairs)])
    assert killed


def _print_sorted(client: Client) -> None:
    split = fashion_mnist()
    order = np.argsort(split.y_train, kind="stable")
    X, y = split.X_train[order], split.y_train[order]
    lazy = [persisted(client, array, 20) for array in (X, y)]
    print_header("Fashion-MNIST, 256-128, 5 epochs", "Test loss", "÷ in memory")
    losses = []
    for name, data in (("In memory", (X, y)), ("20 partitions, each of one class", lazy)):
        model = natfit.NetClassifier((256, 128), epochs=5).fit(*data)
        losses.append(split.test_loss(model))
        share = SHARE.format(losses[-1] / losses[0])
        print_row([name, LOSS.format(losses[-1]), share])


def _print_memory() -> None:
    """Each chunk is a fresh copy of the same rows, so that making it costs less than fitting."""
    limit, (X, y) = 800e6, correlated_classes(50_000, 50)
    count = int(np.ceil(4 * CORES * limit / X.nbytes))
    lazy = [
        da.concatenate([da.from_array(a, chunks=-1)] * count).map_blocks(np.copy) for a in (X, y)
    ]
    with _cluster(memory_limit=limit) as client:
        workers = client.run(os.getpid)
        model = natfit.LinearClassifier(1.0).fit(*lazy)
        restarted = len(set(client.run(os.getpid).values()) - set(workers.values()))
        peak = max(client.run(_peak_bytes).values())
    print_header("Data", "Workers' limit", "A worker's peak", "Restarts", "Stop")
    sizes = (f"{size / 1e9:.2f} GB" for size in (lazy[0].nbytes, CORES * limit, peak))
    print_row([*sizes, restarted, model.stop_reason_])


def _peak_bytes() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _print_passes() -> None:
    """Every graph that goes to the scheduler counts as a pass, whatever it is for."""
    split = fashion_mnist()
    X = da.from_array(split.X_train, chunks=(15_000, -1), name=False)
    print_header("Fashion-MNIST", "Passes in all", "Of them, the objective's", "Stop")
    for settings in PASS_SETTINGS:
        counted: list[int] = []
        with dask.config.set(scheduler=partial(_counting_get, counted)):
            model = natfit.LinearClassifier(**settings).fit(X, split.y_train)
        name = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        own = model.predictor_.log.passes
        print_row([f"`{name}`", len(counted), own, model.stop_reason_])


def _counting_get(sizes: list[int], graph: Any, keys: Any) -> Any:
    sizes.append(len(graph))
    return dask.threaded.get(graph, keys)
