"""Dealing the rows of partitions, which may be sorted, into rounds that are each a fair sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# Larger rounds, from more partitions, mix the rows better, and take more memory and transfers. All
# are round figures.
ROUND_BYTES = 32 << 20
FEWEST_ROUND_ROWS = 4096
_PARTITIONS_PER_ROUND = 32
_MOST_ROUNDS_PER_TRIP = 1024  # It matters only where memory sets no limit.


@dataclass(frozen=True)
class Share:
    """A partition's part in `rounds`, of `total` rounds. A seed is cheaper to send than rows."""

    seed: int = 0
    rounds: range = range(1)
    total: int = 1

    def rows(self, size: int) -> list[np.ndarray]:
        order = np.random.default_rng(self.seed).permutation(size)
        return [np.sort(order[turn :: self.total]) for turn in self.rounds]


@dataclass(frozen=True)
class Mixer:
    """Plans the rounds. Memory sets how many are fetched in one trip, but never what they hold."""

    sizes: np.ndarray
    round_rows: int
    rounds_per_trip: int

    @classmethod
    def of(cls, sizes: np.ndarray, row_bytes: float, trip_bytes: float) -> "Mixer":
        row_bytes += 16  # A target and a weight.
        rows = max(int(ROUND_BYTES / row_bytes), FEWEST_ROUND_ROWS)
        rounds = np.clip(trip_bytes / (rows * row_bytes), 1, _MOST_ROUNDS_PER_TRIP)
        return cls(sizes, rows, int(rounds))

    def trips(self, rng: np.random.Generator, epochs: int) -> Iterator[list[Share | None]]:
        """For each trip, every partition's share, if it has one."""
        for _ in range(epochs):
            for group in self._groups(rng):
                total = math.ceil(self.sizes[group].sum() / self.round_rows)
                seeds = dict(zip(group, rng.integers(2**63, size=len(group)).tolist(), strict=True))
                for first in range(0, total, self.rounds_per_trip):
                    rounds = range(first, min(first + self.rounds_per_trip, total))
                    shares = {index: Share(seed, rounds, total) for index, seed in seeds.items()}
                    yield [shares.get(index) for index in range(len(self.sizes))]

    def _groups(self, rng: np.random.Generator) -> list[list[int]]:
        """Neighbours go to different groups, so that each group spans the whole order."""
        filled = np.flatnonzero(self.sizes)
        count = math.ceil(len(filled) / _PARTITIONS_PER_ROUND)
        runs = [rng.permutation(filled[at : at + count]) for at in range(0, len(filled), count)]
        return [np.concatenate(runs)[group::count].tolist() for group in range(count)]
