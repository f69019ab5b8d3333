"""torch's own ways to fit the GPU suite's models."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.linear_problem import TARGET_GAP
from benchmarks.peers.adamw import AdamWNetwork

ROWS_AT_ONCE = 100_000
HISTORIES = (10, 100)


def settled(call: Callable[[], Any]) -> Any:
    """The result of `call`, once the GPU has finished what it was given."""
    result = call()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result


class DeviceAdamW(AdamWNetwork):
    def __init__(self, place: torch.device, hidden: tuple[int, ...], rate: float, epochs: int):
        super().__init__(hidden, False, rate, epochs)
        self.place = place

    def _train(self, X: torch.Tensor, targets: torch.Tensor, loss: nn.Module) -> None:
        self.network_.to(self.place)
        with self.place:  # So that the rows are shuffled there.
            super()._train(X.to(self.place), targets.to(self.place), loss)
        settled(self.network_.cpu)


class SoftmaxProblem:
    """Summed cross entropy plus ½‖coefficients‖². The intercepts are free."""

    def __init__(self, X: np.ndarray, y: np.ndarray, place: torch.device) -> None:
        self.X, self.place = torch.from_numpy(X), place
        classes, indices = np.unique(y, return_inverse=True)
        self.y, self.shape = torch.from_numpy(indices), (X.shape[1], len(classes))

    def objective(self, coefficients: Any, intercepts: Any) -> float:
        """In double precision."""
        matrix, bias = (
            torch.as_tensor(part).detach().to(self.place, torch.float64)
            for part in (coefficients, intercepts)
        )
        batches = zip(self.X.split(ROWS_AT_ONCE), self.y.split(ROWS_AT_ONCE), strict=True)
        losses = (_loss(X.to(matrix), y.to(self.place), matrix, bias) for X, y in batches)
        return float(sum(losses) + matrix.square().sum() / 2)


def _loss(X: torch.Tensor, y: torch.Tensor, matrix: torch.Tensor, bias: torch.Tensor) -> Any:
    return nn.functional.cross_entropy(torch.addmm(bias, X, matrix), y, reduction="sum")


def lbfgs_seconds(problem: SoftmaxProblem, minimum: float, patience: float) -> tuple[float, float]:
    """The time that the better history length takes to reach the gap, and the gap it reached."""
    runs = [_lbfgs(problem, history, minimum, patience) for history in HISTORIES]
    return min(runs, key=lambda run: (max(run[1], TARGET_GAP), run[0]))


def _lbfgs(
    problem: SoftmaxProblem, history: int, minimum: float, patience: float
) -> tuple[float, float]:
    """The clock stops while the gap is checked."""
    began = time.perf_counter()
    X, y = problem.X.to(problem.place), problem.y.to(problem.place)
    matrix = X.new_zeros(problem.shape, requires_grad=True)
    bias = X.new_zeros(problem.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [matrix, bias],
        max_iter=10,
        max_eval=100,
        history_size=history,
        line_search_fn="strong_wolfe",
        tolerance_grad=0,
        tolerance_change=0,
    )

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        value = (_loss(X, y, matrix, bias) + matrix.square().sum() / 2) / len(X)
        value.backward()
        return value.detach()

    seconds, gap = 0.0, np.inf
    while gap > TARGET_GAP and seconds < patience:
        settled(lambda: optimizer.step(closure))
        seconds += time.perf_counter() - began
        gap = problem.objective(matrix, bias) / minimum - 1
        began = time.perf_counter()
    return seconds, gap
