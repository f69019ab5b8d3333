"""The peers of natfit's networks, each at its best setting: the loss to reach, and their time."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.datasets.cache import cached_json
from benchmarks.datasets.split import Split
from benchmarks.peers.adamw import AdamWNetwork
from benchmarks.peers.mlp import mlp
from benchmarks.suite import fastest_threads, timed_median

RATES = (1e-3, 3e-3, 1e-2, 3e-2)
EPOCHS = (2, 5, 12, 40)
SLACK = 1.02


@dataclass(frozen=True)
class NetworkCase:
    name: str
    split: Split
    hidden: tuple[int, ...]


@dataclass(frozen=True)
class PeerRun:
    setting: str
    target_loss: float
    threads: int
    model: Callable[..., Any]  # Takes `epochs`, to shorten the run.

    def loss_and_seconds(self, split: Split) -> tuple[float, float]:
        with threadpool_limits(self.threads):
            _fit_one_epoch(split, self.model)
            model, seconds = timed_median(lambda: split.fit(self.model()))
        return split.test_loss(model), seconds


def tuned_adamw(case: NetworkCase) -> PeerRun:
    """The quickest run of the grid that comes within 2% of the grid's best test loss."""
    losses = {run: grid_loss(case, *run) for run in product(RATES, EPOCHS)}
    target = SLACK * min(losses.values())
    qualifying = [run for run, loss in losses.items() if loss <= target]
    rate, epochs = min(qualifying, key=lambda run: (run[1], losses[run]))
    model = partial(AdamWNetwork, case.hidden, case.split.is_regression, rate, epochs=epochs)
    threads = _best_threads(case, "adamw", model)
    return PeerRun(f"rate={rate}, epochs={epochs}, threads={threads}", target, threads, model)


def early_stopped_mlp(case: NetworkCase) -> PeerRun:
    model = partial(mlp, case.hidden, case.split.is_regression)
    threads = _best_threads(case, "mlp", model)
    target = _cached_loss(case, "mlp", model, threads)
    return PeerRun(f"threads={threads}", target, threads, model)


def grid_loss(case: NetworkCase, rate: float, epochs: int) -> float:
    model = partial(AdamWNetwork, case.hidden, case.split.is_regression, rate, epochs)
    return _cached_loss(case, f"adamw-{rate}-{epochs}", model, threads=1)


def _cached_loss(case: NetworkCase, run: str, model: Callable[[], Any], threads: int) -> float:
    def train() -> float:
        with threadpool_limits(threads):
            return case.split.test_loss(case.split.fit(model()))

    return cached_json(f"networks/{case.name}/{run}-loss", train)


def _best_threads(case: NetworkCase, peer: str, model: Callable[..., Any]) -> int:
    search = partial(fastest_threads, partial(_fit_one_epoch, case.split, model))
    return cached_json(f"networks/{case.name}/{peer}-threads", search)


def _fit_one_epoch(split: Split, model: Callable[..., Any]) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        split.fit(model(epochs=1))


PEERS = {"AdamW": tuned_adamw, "MLP": early_stopped_mlp}
