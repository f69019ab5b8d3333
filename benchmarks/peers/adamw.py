"""A ReLU network trained by torch's fused AdamW, with a learning rate that decays linearly."""

import math
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import nn

BATCH_SIZE = 256


class AdamWNetwork:
    def __init__(
        self, hidden: tuple[int, ...], is_regression: bool, rate: float, epochs: int
    ) -> None:
        self.hidden, self.is_regression = hidden, is_regression
        self.rate, self.epochs = rate, epochs

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        torch.manual_seed(0)
        if self.is_regression:
            self.mean_, self.scale_ = y.mean(), y.std()
            targets = ((y - self.mean_) / self.scale_).astype(X.dtype)[:, None]
            outputs, loss = 1, nn.MSELoss()
        else:
            self.classes_, targets = np.unique(y, return_inverse=True)
            outputs, loss = len(self.classes_), nn.CrossEntropyLoss()
        self.network_ = _relu_network((X.shape[1], *self.hidden, outputs))
        self._train(torch.from_numpy(X), torch.from_numpy(targets), loss)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._outputs(X).numpy()[:, 0] * self.scale_ + self.mean_

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._outputs(X).softmax(dim=1).numpy()

    def _train(self, X: torch.Tensor, targets: torch.Tensor, loss: nn.Module) -> None:
        optimizer = torch.optim.AdamW(self.network_.parameters(), self.rate, fused=True)
        steps = self.epochs * math.ceil(len(X) / BATCH_SIZE)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
        for _ in range(self.epochs):
            for rows in torch.randperm(len(X)).split(BATCH_SIZE):
                optimizer.zero_grad()
                loss(self.network_(X.index_select(0, rows)), targets[rows]).backward()
                optimizer.step()
                schedule.step()

    def _outputs(self, X: np.ndarray) -> torch.Tensor:
        with torch.inference_mode():
            return self.network_(torch.from_numpy(X)).double()


def _relu_network(widths: tuple[int, ...]) -> nn.Module:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
