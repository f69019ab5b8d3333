"""Training rows, and the two ways to visit them: all at once, or in shuffled minibatches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from natfit.arrays import Array, double, namespace
from natfit.data.mixing import Mixer, Share
from natfit.data.shards import Shards, add
from natfit.kernels.threads import map_threads, thread_count
from natfit.model.operators import Dense, Operator, Sparse, stack

State = TypeVar("State")
Inputs = TypeVar("Inputs", covariant=True)

_DEVICE_FACTOR = 64  # On the rows in a batch. A GPU wants few, large products.
_FEW_ENTRIES = 1 << 18  # Of sparse rows. A subset of so few is copied once, and not in each pass.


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
class Block(Generic[Inputs]):
    """Rows that live in one place. Their `inputs` are a table, or the features made from one.

    `index` picks the rows out of features that several folds share.
    """

    inputs: Inputs
    targets: Array
    weights: Array | None = None
    index: Array | None = None
    position: int = 0

    def __len__(self) -> int:
        return len(self.targets)

    def subset(self, rows: np.ndarray) -> "Block[Inputs]":
        weights = None if self.weights is None else self.weights[rows]
        index = rows if self.index is None else self.index[rows]
        if isinstance(self.inputs, Dense):
            # On a GPU, an index left behind would be sent over again for every batch.
            index = namespace(self.targets).asarray(index, device=self.targets.device)
        return replace(self, targets=self.targets[rows], weights=weights, index=index)

    def batch(self: "Block[Source]", rows: np.ndarray | slice) -> Batch:
        inputs = self.inputs.take(rows if self.index is None else self.index[rows])
        weights = None if self.weights is None else self.weights[rows]
        offset = rows.start if isinstance(rows, slice) else 0
        return Batch(inputs, self.targets[rows], weights, self.position + offset)

    def minibatches(self: "Block[Source]", size: int, rng: np.random.Generator) -> Iterator[Batch]:
        shuffled, count = self.subset(rng.permutation(len(self))), math.ceil(len(self) / size)
        each, longer = divmod(len(self), count)
        starts = (index * each + min(index, longer) for index in range(count + 1))
        return (shuffled.batch(slice(*span)) for span in pairwise(starts))

    def _spans(self, most: int) -> list[list[slice]]:
        """Runs of at most `most` rows, in one group for each thread."""
        threads = thread_count() if isinstance(self.targets, np.ndarray) else 1
        each = math.ceil(len(self) / most / threads)
        step = math.ceil(len(self) / each / threads)
        spans = [slice(start, start + step) for start in range(0, len(self), step)]
        return [spans[start : start + each] for start in range(0, len(spans), each)]

    def sum(self: "Block[Source]", function: Callable[[Batch], Any], most: int) -> Any:
        def run(spans: list[slice]) -> Any:
            return reduce(add, (function(self.batch(span)) for span in spans))

        if (count := len(self)) <= most:
            return function(self.batch(slice(0, count))) if count else None
        return reduce(add, map_threads(run, self._spans(most)))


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

    def subset(self, indices: np.ndarray) -> "Rows":
        """The rows at `indices`, which must be sorted."""
        return Rows(self.blocks.map(_picked, masks(indices, self.sizes)), self.template)

    def sum(self, function: Callable[[Batch], Any], most: int) -> Any:
        """Add up `function` over batches of at most `most` rows."""
        most *= _DEVICE_FACTOR if str(self.template.device) != "cpu" else 1
        return self.blocks.reduce(partial(Block.sum, function=function, most=most), add)

    def sweep(
        self,
        visit: Callable[[State, Block], State],
        state: State,
        rng: np.random.Generator,
        epochs: int = 1,
    ) -> State:
        """Carry `state` through every row `epochs` times, in blocks that are each a fair sample."""
        if len(self.blocks) == 1 or self.count <= self._mixer.round_rows:
            return self._one_round.gather(partial(_carry, visit, state, epochs))[0]
        # The state may take `rng` on its travels, and leave this copy behind.
        for shares in self._mixer.trips(np.random.default_rng(rng.integers(2**63)), epochs):
            pooled = self.blocks.pool(_cut, _merge, shares)
            (state,) = pooled.gather(partial(_carry, visit, state, 1))
        return state

    @cached_property
    def _mixer(self) -> Mixer:
        entry_bytes = self.template.dtype.itemsize + 4 * self.sparse
        return Mixer.of(self.sizes, self.entries_per_row * entry_bytes, self.blocks.pooled_bytes)

    @cached_property
    def _one_round(self) -> Shards[list[Block]]:
        if len(self.blocks) == 1:
            return self.blocks.map(lambda block: [block])
        shares = [Share() if size else None for size in self.sizes]
        return self.blocks.pool(_cut, _merge, shares).keep()


def localise(indices: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Sorted indices into all rows, as indices into each of the blocks of `sizes`."""
    if len(sizes) == 1:
        return [indices]
    ends = np.cumsum(sizes)
    pieces = np.split(indices, np.searchsorted(indices, ends[:-1]))
    return [piece - start for piece, start in zip(pieces, ends - sizes, strict=True)]


def masks(indices: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """`localise` at a bit for each row, which is the cheaper way to send most of the rows."""
    chosen = np.zeros(sizes.sum(), bool)
    chosen[indices] = True
    return [np.packbits(piece) for piece in np.split(chosen, np.cumsum(sizes)[:-1])]


def unpack(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(mask).view(bool))


def _measure(block: Block) -> tuple[int, float, float, int]:
    weight = len(block) if block.weights is None else float(double(block.weights).sum())
    held, width = block.inputs.shape
    return len(block), weight, block.inputs.entries * len(block) / max(held, 1), width


def _picked(block: Block, mask: np.ndarray) -> Block:
    picked = block.subset(unpack(mask))
    if isinstance(block.inputs, Sparse) and block.inputs.entries <= _FEW_ENTRIES:
        return replace(picked, inputs=block.inputs.take(picked.index), index=None)
    return picked


def _cut(block: Block, share: Share) -> list[Batch]:
    return [block.batch(rows) for rows in share.rows(len(block))]


def _merge(shares: list[list[Batch]]) -> list[Block]:
    """A block for each round, from each partition's batches for those rounds."""
    return [_join(batches) for batches in zip(*shares, strict=True)]


def _join(batches: Sequence[Batch]) -> Block:
    xp, weighted = namespace(batches[0].targets), batches[0].weights is not None
    return Block(
        stack([batch.inputs for batch in batches]),
        xp.concat([batch.targets for batch in batches]),
        xp.concat([batch.weights for batch in batches]) if weighted else None,
    )


def _carry(
    visit: Callable[[State, Block], State], state: State, times: int, blocks: list[Block]
) -> State:
    return reduce(visit, blocks * times, state)
