"""Learning the kernel by the evidence: its metric, its roughness and the noise beside it.

The evidence of all the rows costs their number cubed. That of a small block estimates its gradient,
so stochastic ascent on blocks takes the same time for any table. Blocks of near neighbours show
the fine scales, and random blocks the broad ones.
"""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, logit

from natfit.predictor.gaussian_process import squared_distances
from natfit.training.members.gaussian_process.coordinates import Coordinates

# Chosen by the blend's held-out loss on the quality benchmark's tables. Larger blocks show finer
# scales, at a cost of their size cubed. More steps sharpen the metric, and overfit a small table.
_BLOCK_PER_ROOT_ROW, _LARGEST_BLOCK = 3.5, 176
_STEPS_PER_ROOT_ROW, _MOST_STEPS = 3, 120
_RATE = 0.1
_MOMENTUM, _MEMORY = 0.7, 0.95  # Adam's two decay rates, low because the run is short.
_MIXING_RATE = 0.45  # A factor on the steps of a whole row of the mixing matrix.
_MOST_MIXED = 100  # Coordinates. With more, the matrix takes most of the time and gains little.
_STEPS_PER_SEARCH = 10  # Before the points that neighbours are found among are moved.
_MOST_SEARCHED = 1 << 20  # Numbers in those points.
_MOST_OUTPUTS = 4  # That count as independent evidence, since a row's classes are far from that.
_AMPLITUDE_MEMORY = 0.8  # All blocks share one amplitude, which is a running mean of theirs.

_FIRST_NOISE, _FIRST_POWER, _FIRST_SPREAD = 0.1, 1.3, 0.5
# The priors' standard deviations, about those first values.
_SIZE_STD, _NOISE_STD, _POWER_STD, _COLUMN_STD, _INPUT_STD, _MIXING_STD = (
    1.8,
    3.0,
    1.0,
    1.5,
    1.0,
    1.0,
)


class Observations(NamedTuple):
    """A Gaussian regression: each row's `responses` have noise in inverse to its `precisions`."""

    inputs: np.ndarray
    responses: np.ndarray
    precisions: np.ndarray

    def take(self, rows: np.ndarray) -> "Observations":
        return Observations(*(own[rows] for own in self))


@dataclass(frozen=True)
class Metric:
    """A kernel's parameters, as one vector that is zero at their first values.

    In order: the logarithms of the overall size and of the noise, the logit of half the power, the
    logarithms of each column's and each input's length, and the mixing matrix less the identity.
    """

    coordinates: Coordinates
    unit: float  # The overall size at first.
    least_noise: float
    parameters: np.ndarray

    @classmethod
    def first(cls, coordinates: Coordinates, inputs: np.ndarray, least_noise: float) -> "Metric":
        variance = float((inputs @ coordinates.summing(coordinates.lengths)).var(axis=0).sum())
        unit = _FIRST_SPREAD / math.sqrt(variance or 1)
        return cls(coordinates, unit, least_noise, np.zeros(sum(_sizes(coordinates))))

    @staticmethod
    def mean(metrics: list["Metric"]) -> "Metric":
        return replace(metrics[0], parameters=np.mean([own.parameters for own in metrics], axis=0))

    @property
    def noise(self) -> float:
        """Its variance, as a share of the signal's."""
        return _FIRST_NOISE * math.exp(self.parameters[1]) + self.least_noise

    @property
    def power(self) -> float:
        return 2 * float(expit(self.parameters[2] + logit(_FIRST_POWER / 2)))

    @cached_property
    def lengths(self) -> np.ndarray:
        own = self.coordinates
        size, _, _, columns, inputs, _ = self._parts
        return self.unit * own.lengths * np.exp(size + columns[own.columns] + inputs)

    @cached_property
    def mixing(self) -> np.ndarray | None:
        count, entries = self.coordinates.count, self._parts[-1]
        if not len(entries):
            return None
        return (np.eye(count) + entries.reshape(count, count)).astype(np.float32)

    @property
    def projection(self) -> np.ndarray:
        summing = self.coordinates.summing(self.lengths)
        return summing if self.mixing is None else summing @ self.mixing

    @cached_property
    def _parts(self) -> list[np.ndarray]:
        return np.split(self.parameters, np.cumsum(_sizes(self.coordinates))[:-1])

    def evidence_gradient(
        self, block: Observations, amplitude: float | None
    ) -> tuple[np.ndarray, float]:
        """The gradient of the block's log evidence for one output, and the signal's variance.

        That variance moves from `amplitude` toward the block's own best.
        """
        own, power, size = self.coordinates, self.power, len(block.inputs)
        unmixed = block.inputs @ own.summing(self.lengths)
        points = (unmixed if self.mixing is None else unmixed @ self.mixing).astype(np.float64)
        squares = squared_distances(points, points)
        logs = np.log(squares)
        exponents = np.exp(power / 2 * logs)
        covariance = np.exp(-exponents)
        inverse = _inverse(covariance + np.diag(self.noise / block.precisions))
        solved = inverse @ block.responses
        best = float(np.vdot(solved, block.responses)) / size + 1e-30
        amplitude = best if amplitude is None else best + _AMPLITUDE_MEMORY * (amplitude - best)

        # Back through each line above, from twice the derivative by the covariance.
        slopes = (solved / amplitude) @ solved.T - inverse
        by_noise = (
            (self.noise - self.least_noise) / 2 * (slopes.diagonal() / block.precisions).sum()
        )
        slopes *= covariance
        slopes *= exponents
        by_power = -np.vdot(slopes, logs) / 4 * power * (1 - power / 2)
        slopes /= squares
        by_points = power * (slopes @ points - slopes.sum(axis=1)[:, None] * points)
        by_unmixed, by_mixing = by_points.astype(np.float32), np.empty(0)
        if self.mixing is not None:
            by_unmixed, by_mixing = by_unmixed @ self.mixing.T, (unmixed.T @ by_unmixed).ravel()
        by_inputs = np.einsum("ij,ij->j", block.inputs, by_unmixed[:, own.axes]) * self.lengths
        by_columns = np.bincount(own.columns, by_inputs)
        overall = [by_inputs.sum(), by_noise, by_power]
        return np.concatenate([overall, by_columns, by_inputs, by_mixing]), amplitude


def learned(
    metric: Metric, rows: Observations, rng: np.random.Generator, deadline: float
) -> Metric:
    """The metric after an ascent by Adam, on the log evidence plus the log prior."""
    coordinates, (count, outputs) = metric.coordinates, rows.responses.shape
    sizes, root = _sizes(coordinates), math.sqrt(coordinates.count)
    stds = _SIZE_STD, _NOISE_STD, _POWER_STD, _COLUMN_STD, _INPUT_STD, _MIXING_STD / root
    precisions = np.repeat(stds, sizes) ** -2
    rates = _RATE * np.repeat([1, 1, 1, 1, 1, _MIXING_RATE / root], sizes)
    size = min(round(_BLOCK_PER_ROOT_ROW * count**0.5), _LARGEST_BLOCK, count)
    steps = min(round(_STEPS_PER_ROOT_ROW * count**0.5), _MOST_STEPS)
    scale = count / max(size, 1) * min(max(outputs - 1, 1), _MOST_OUTPUTS)
    mean, square, amplitude = 0 * rates, 0 * rates, None
    for step in range(steps):
        if time.perf_counter() > deadline:
            break
        if step % _STEPS_PER_SEARCH == 0:
            searched = rng.permutation(count)[: _MOST_SEARCHED // rows.inputs.shape[1] + size]
            points = rows.inputs[searched] @ metric.projection
            lengths = np.vecdot(points, points)
        if step % 2:
            nearness = lengths - points @ (2 * points[rng.integers(len(points))])
            block = searched[np.argpartition(nearness, size - 1)[:size]]
        else:
            block = rng.choice(count, size, replace=False)
        gradient, amplitude = metric.evidence_gradient(rows.take(block), amplitude)
        gradient = scale * gradient - precisions * metric.parameters
        mean += (1 - _MOMENTUM) * (gradient - mean)
        square += (1 - _MEMORY) * (gradient**2 - square)
        pace = min(1, 2 * (1 - step / steps))
        pace *= math.sqrt(1 - _MEMORY ** (step + 1)) / (1 - _MOMENTUM ** (step + 1))
        move = pace * rates * mean / (np.sqrt(square) + 1e-9)
        metric = replace(metric, parameters=metric.parameters + move)
    return metric


def _sizes(coordinates: Coordinates) -> list[int]:
    mixed = coordinates.count**2 if coordinates.count <= _MOST_MIXED else 0
    return [1, 1, 1, int(coordinates.columns.max()) + 1, len(coordinates.inputs), mixed]


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix, which is overwritten."""
    root, _ = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    root, _ = lapack.dtrtri(root, lower=True, overwrite_c=True)
    return root.T @ root
