"""Which mixtures of a row and the background to predict, and the Shapley values that follow.

A coalition is the set of players (columns) that keep the row's own cells. The others take theirs
from one background row. A plan lists such pairs, and is the same for every row, so a row's
explanation does not depend on its batch.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Up to here every coalition is tried. That costs about as much as sampling does, with the saved
# background, and twice as much for each further player.
_MOST_ENUMERATED = 8
# Random orders of the players, over all the background rows. The error falls as its square root.
_ORDERS = 128
# With very many players, each matters less and an order costs more, so fewer orders are taken.
_MOST_STEPS = 1 << 13


@dataclass(frozen=True)
class Coalitions(ABC):
    players: int
    references: int  # The background's rows.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def at(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of those mixtures, its background row and whether each player is kept."""

    @abstractmethod
    def shapley(self, mixed: np.ndarray, own: np.ndarray, empty: np.ndarray) -> np.ndarray:
        """As (rows, players, outputs), from the predictions for the mixtures of each row, for the
        rows themselves, and for the background."""


class AllCoalitions(Coalitions):
    """Exact. A coalition's number has a bit for each player."""

    def __len__(self) -> int:
        return max(2**self.players - 2, 0) * self.references

    def at(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coalitions, references = np.divmod(indices, self.references)
        return references, self._members(coalitions + 1)

    def shapley(self, mixed: np.ndarray, own: np.ndarray, empty: np.ndarray) -> np.ndarray:
        shape = len(own), len(self) // self.references, self.references, own.shape[1]
        gains = mixed.reshape(shape).mean(axis=2) - empty.mean(axis=0)
        whole = (own - empty.mean(axis=0))[:, None] / max(self.players, 1)
        return self._factors @ gains + whole

    def _members(self, coalitions: np.ndarray) -> np.ndarray:
        return (coalitions[:, None] >> np.arange(self.players) & 1).astype(bool)

    @cached_property
    def _factors(self) -> np.ndarray:
        """Each coalition's value counts for its members, and against the other players."""
        count, members = self.players, self._members(np.arange(1, 2**self.players - 1)).T
        chances = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
        sizes = members.sum(axis=0)
        return np.where(members, chances[sizes - 1], -chances[sizes])


class PairedOrders(Coalitions):
    """The players join one at a time, in a random order and then in its reverse.

    Such a pair is exact for effects of one column and of two. What error remains comes from higher
    interactions, and each background row has orders of its own, so that their errors average out.
    """

    def __len__(self) -> int:
        return len(self._ranks) * 2 * (self.players - 1)

    def at(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        orders, reverse, steps = np.unravel_index(indices, (len(self._ranks), 2, self.players - 1))
        kept = (self._ranks[orders] <= steps[:, None]) != reverse[:, None].astype(bool)
        return orders % self.references, kept

    def shapley(self, mixed: np.ndarray, own: np.ndarray, empty: np.ndarray) -> np.ndarray:
        count = len(self._ranks)
        paths = mixed.reshape(len(own), count, 2, self.players - 1, -1)
        whole = (own[:, None] - empty[np.arange(count) % self.references])[:, :, None]
        # How far a coalition is ahead of its complement, from no player to all of them.
        leads = np.concatenate([-whole, paths[:, :, 0] - paths[:, :, 1], whole], axis=2)
        gains = np.take_along_axis(np.diff(leads, axis=2), self._ranks[None, :, :, None], axis=2)
        return gains.mean(axis=1) / 2

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each player's place in each order."""
        each = max(round(min(_ORDERS, _MOST_STEPS / self.players) / self.references), 1)
        places = np.tile(np.arange(self.players, dtype=np.int32), (each * self.references, 1))
        return np.random.default_rng(0).permuted(places, axis=1)


def coalitions_for(players: int, references: int) -> Coalitions:
    return (AllCoalitions if players <= _MOST_ENUMERATED else PairedOrders)(players, references)
