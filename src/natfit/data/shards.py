"""A collection that is worked on where it lives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

from natfit.arrays import Array, namespace

Item = TypeVar("Item")
Output = TypeVar("Output")


class Shards(ABC, Generic[Item]):
    """Items in a fixed order. Functions go to the items, and must not change them."""

    # The cost of a pass, with its transfers and reading, as a multiple of its arithmetic.
    overhead = 1

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, function: Callable[..., Output], *each: Sequence[Any]) -> "Shards[Output]":
        """Results that stay beside their items. `each` holds further arguments, one per item."""

    @abstractmethod
    def select(self, indices: Sequence[int]) -> "Shards[Item]": ...

    def keep(self, share: float = 1.0) -> "Shards[Item]":
        """Say that the items will be visited often, and may take `share` of the spare memory."""
        return self

    @property
    def pooled_bytes(self) -> float:
        """How large an item that `pool` makes may be."""
        return math.inf

    def first(self, function: Callable[[Item], Output]) -> Output:
        return self.select([0]).gather(function)[0]

    @abstractmethod
    def gather(self, function: Callable[[Item], Output]) -> list[Output]:
        """Results, brought here. They should be small."""

    def reduce(
        self, function: Callable[[Item], Output], merge: Callable[[Output, Output], Output]
    ) -> Output:
        """The results, merged in order."""
        return reduce(merge, self.gather(function))

    @abstractmethod
    def pool(
        self,
        cut: Callable[[Item, Any], Output],
        merge: Callable[[list[Output]], Any],
        picks: Sequence[Any],
    ) -> "Shards[Any]":
        """One item, merged from the pieces cut from each item whose pick is not None."""


class InMemory(Shards[Item]):
    def __init__(self, items: Iterable[Item]) -> None:
        self.items = list(items)

    def __len__(self) -> int:
        return len(self.items)

    def map(self, function: Callable[..., Output], *each: Sequence[Any]) -> Shards[Output]:
        return InMemory(function(*arguments) for arguments in zip(self.items, *each, strict=True))

    def select(self, indices: Sequence[int]) -> Shards[Item]:
        return InMemory(self.items[index] for index in indices)

    def gather(self, function: Callable[[Item], Output]) -> list[Output]:
        return [function(item) for item in self.items]

    def pool(
        self,
        cut: Callable[[Item, Any], Output],
        merge: Callable[[list[Output]], Any],
        picks: Sequence[Any],
    ) -> Shards[Any]:
        pairs = zip(self.items, picks, strict=True)
        return InMemory([merge([cut(item, pick) for item, pick in pairs if pick is not None])])


@dataclass(frozen=True)
class Stacked:
    """Rows that add up by being put end to end."""

    pieces: list[Array]

    def __add__(self, other: "Stacked") -> "Stacked":
        return Stacked(self.pieces + other.pieces)

    @property
    def array(self) -> Array:
        return namespace(self.pieces[0]).concat(self.pieces)


def add(left: Any, right: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples or lists of them. None is zero."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple | list):
        return type(left)(map(add, left, right))
    return left + right
