"""What one pass over kept partitions costs: one loss and gradient of a linear classifier."""

from unittest import mock

import dask.array as da
import numpy as np
import psutil
from distributed import Client

from benchmarks.harness import duration, median_seconds, print_header, print_row
from natfit.model.network import Network
from natfit.model.prior import Prior
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.tables.features import FeatureMap
from natfit.training import Settings
from natfit.training.preparing.dataset import Dataset
from natfit.training.preparing.gathering import gather_examples

# Partitions, rows in each, columns and classes. With few rows, a pass is all overhead.
SHAPES = ((8, 100, 20, 2), (128, 100, 20, 2), (8, 500_000, 20, 2), (64, 100, 784, 10))
REPEATS = 5


def print_traffic(client: Client) -> None:
    print_header(
        *("Partitions", "Rows in each", "Weights", "Time", "Graphs sent", "Waits", "Tasks"),
        "Bytes on the network",
    )
    for partitions, rows, columns, classes in SHAPES:
        objective = _objective(partitions, rows, columns, classes)
        weights = np.full(objective.model.network.size, 0.01, np.float32)
        objective.evaluate(weights)
        seconds = median_seconds(lambda: objective.evaluate(weights))  # noqa: B023
        *counts, size = _counts(client, objective, weights)
        cells = [partitions, f"{rows:,}", f"{len(weights):,}", duration(seconds)]
        print_row([*cells, *(f"{count:.3g}" for count in counts), f"{size / 1e3:,.0f} kB"])


def _objective(partitions: int, rows: int, columns: int, classes: int) -> Objective:
    rng, count = da.random.default_rng(0), partitions * rows
    X = rng.standard_normal((count, columns), chunks=(rows, columns))
    y = rng.integers(classes, size=count, chunks=rows)
    dataset = Dataset.learn(gather_examples(X, y, None, False), Settings("linear", "classify"))
    features = FeatureMap.standard(dataset.statistics, dataset.weight)
    model = Model(Network(features.width, dataset.outputs), dataset.likelihood)
    held = dataset.rows(features, np.empty(0, np.float32))
    return Objective(model, held, Prior.uniform(model.network, 1.0, held.template))


def _counts(client: Client, objective: Objective, weights: np.ndarray) -> list[float]:
    """Per pass. The bytes are all that crossed the loopback interface, TCP's headers included."""
    with (
        mock.patch.object(client, "get", wraps=client.get) as sent,
        mock.patch.object(client, "gather", wraps=client.gather) as awaited,
    ):
        before = _loopback_bytes()
        for _ in range(REPEATS):
            objective.evaluate(weights)
        size = _loopback_bytes() - before
    tasks = sum(len(call.args[0]) for call in sent.call_args_list)
    return [count / REPEATS for count in (sent.call_count, awaited.call_count, tasks, size)]


def _loopback_bytes() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return sum(own.bytes_sent for name, own in counters.items() if name.startswith("lo"))
