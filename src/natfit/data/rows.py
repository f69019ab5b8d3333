"""Training rows, and the two ways to visit them: all at once, or in shuffled minibatches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from natfit.arrays import Array, double, like, namespace
from natfit.data.shards import Shards, add
from natfit.kernels.threads import map_threads, thread_count
from natfit.model.operators import Operator, stack

State = TypeVar("State")

_DEVICE_ENTRIES = 1 << 27  # A GPU wants few, large products.
_SHARDS_PER_ROUND = 32


class Source(Protocol):
    """Features, held or computed on demand."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def entries(self) -> int: ...

    def take(self, rows: Any) -> Operator: ...


@dataclass(slots=True)
class Batch:
    inputs: Operator
    targets: Array
    weights: Array | None = None
    position: int = 0  # Differs between the batches of one pass, to seed their random numbers.

    def __len__(self) -> int:
        return len(self.targets)

    def weight(self) -> Array:
        return len(self) if self.weights is None else self.weights.sum()


@dataclass(frozen=True)
class Block:
    """Rows that live in one place. `index` picks them out of `inputs`, which folds can share."""

    inputs: Source
    targets: Array
    weights: Array | None = None
    index: np.ndarray | None = None
    position: int = 0

    def __len__(self) -> int:
        return len(self.targets)

    def subset(self, rows: np.ndarray) -> "Block":
        weights = None if self.weights is None else self.weights[rows]
        index = rows if self.index is None else self.index[rows]
        return replace(self, targets=self.targets[rows], weights=weights, index=index)

    def batch(self, rows: np.ndarray | slice) -> Batch:
        inputs = self.inputs.take(rows if self.index is None else self.index[rows])
        weights = None if self.weights is None else self.weights[rows]
        offset = rows.start if isinstance(rows, slice) else 0
        return Batch(inputs, self.targets[rows], weights, self.position + offset)

    def minibatches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        for rows in np.array_split(rng.permutation(len(self)), math.ceil(len(self) / size)):
            yield self.batch(rows)

    def _spans(self, most: int) -> list[list[slice]]:
        """Runs of at most `most` rows, in one group for each thread."""
        if len(self) <= most:
            return [[slice(0, len(self))]]
        threads = thread_count() if isinstance(self.targets, np.ndarray) else 1
        each = math.ceil(len(self) / most / threads)
        step = math.ceil(len(self) / each / threads)
        spans = [slice(start, start + step) for start in range(0, len(self), step)]
        return [spans[start : start + each] for start in range(0, len(spans), each)]

    def sum(self, function: Callable[[Batch], Any], most: int) -> Any:
        def run(spans: list[slice]) -> Any:
            return reduce(add, (function(self.batch(span)) for span in spans))

        return reduce(add, map_threads(run, self._spans(most))) if len(self) else None

    def map(self, function: Callable[[Batch], Any], most: int) -> list[Any]:
        spans = [span for group in self._spans(most) for span in group] if len(self) else []
        return map_threads(lambda span: function(self.batch(span)), spans)


class Rows:
    """Blocks of rows, wherever they live. `template` has the library and precision to work in."""

    def __init__(self, blocks: Shards[Block], template: Array) -> None:
        self.blocks, self.template = blocks, template
        sizes, weights, entries, widths = zip(*blocks.gather(_measure), strict=True)
        self.sizes = np.array(sizes)
        self.count, self.weight, self.width = sum(sizes), sum(weights), widths[0]
        self.entries_per_row = sum(entries) / max(self.count, 1)

    @property
    def sparse(self) -> bool:
        return self.entries_per_row < self.width - 0.5

    def zeros(self, size: int) -> Array:
        return like(np.zeros(size), self.template)

    def subset(self, indices: np.ndarray) -> "Rows":
        """The rows at `indices`, which must be sorted."""
        return Rows(self.blocks.map(Block.subset, localise(indices, self.sizes)), self.template)

    def sum(self, function: Callable[[Batch], Any], most: int) -> Any:
        """Add up `function` over batches of at most `most` rows."""
        return self.blocks.reduce(partial(Block.sum, function=function, most=self._fit(most)), add)

    def concat(self, function: Callable[[Batch], Array], most: int) -> Array:
        """The results of `function` on batches of at most `most` rows, end to end."""
        results = self.blocks.gather(partial(Block.map, function=function, most=self._fit(most)))
        pieces = [piece for block in results for piece in block]
        return namespace(pieces[0]).concat(pieces)

    def _fit(self, most: int) -> int:
        on_device = str(self.template.device) != "cpu"
        return most * (_DEVICE_ENTRIES >> 19) if on_device else most

    def sweep(
        self, visit: Callable[[State, Block], State], state: State, rng: np.random.Generator
    ) -> State:
        """Carry `state` through every row once, in blocks that are each a fair sample."""
        if len(self.blocks) == 1:
            return self.blocks.gather(partial(visit, state))[0]
        for picks in _rounds(self.sizes, rng):
            state = self.blocks.pool(_cut, _merge, picks).gather(partial(visit, state))[0]
        return state


def localise(indices: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Sorted indices into all rows, as indices into each of the blocks of `sizes`."""
    ends = np.cumsum(sizes)
    pieces = np.split(indices, np.searchsorted(indices, ends[:-1]))
    return [piece - start for piece, start in zip(pieces, ends - sizes, strict=True)]


def _measure(block: Block) -> tuple[int, float, float, int]:
    weight = len(block) if block.weights is None else float(double(block.weights).sum())
    held, width = block.inputs.shape
    return len(block), weight, block.inputs.entries * len(block) / max(held, 1), width


def _rounds(sizes: np.ndarray, rng: np.random.Generator) -> Iterator[list[np.ndarray | None]]:
    """For each round, the rows to take from each block. Blocks may be sorted, so rounds mix them."""
    filled = rng.permutation(np.flatnonzero(sizes))
    for mixed in np.array_split(filled, math.ceil(len(filled) / _SHARDS_PER_ROUND)):
        shares = {i: np.array_split(rng.permutation(sizes[i]), len(mixed)) for i in mixed}
        for turn in range(len(mixed)):
            picks = {i: share[turn] for i, share in shares.items() if len(share[turn])}
            if picks:
                yield [picks.get(i) for i in range(len(sizes))]


def _cut(block: Block, rows: np.ndarray) -> Batch:
    return block.batch(rows)


def _merge(batches: list[Batch]) -> Block:
    xp, weighted = namespace(batches[0].targets), batches[0].weights is not None
    return Block(
        stack([batch.inputs for batch in batches]),
        xp.concat([batch.targets for batch in batches]),
        xp.concat([batch.weights for batch in batches]) if weighted else None,
    )
