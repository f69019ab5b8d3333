"""Shards that are Dask's partitions. An item is computed at each visit, unless it was kept."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from operator import attrgetter
from typing import Any

from dask.optimization import cull
from dask.sizeof import sizeof
from dask.task_spec import List, Task, TaskRef

from natfit.data.blas import serial_blas
from natfit.data.schedulers import Graph, Node, Scheduler, fresh_name
from natfit.data.shards import Item, Output, Shards
from natfit.kernels.threads import at_most

_FAN_IN = 8  # Results merged by one task: a round figure. More means fewer, but larger, tasks.
_LONGEST_RECORD = 8  # A tuple this long is taken to be data, and left to Dask to size.


class Partitioned(Shards[Item]):
    """`recipe(index)` makes an item within one task, from the keys of `graph`.

    `numbers` name the items in error messages. An item whose number is None is not named.
    """

    # A round figure, since a pass travels and may read from disk. The higher it is, the sooner a
    # fit pays for a better curvature to save passes.
    overhead = 10

    def __init__(
        self,
        scheduler: Scheduler,
        graph: Graph,
        recipe: Callable[[int], Node],
        numbers: Sequence[int | None],
    ) -> None:
        self._scheduler, self._graph, self._numbers = scheduler, graph, numbers
        self._recipe, self._threads = recipe, scheduler.threads(len(numbers))
        self._kept: dict[int, Node] = {}
        self._share_to_keep = 0.0

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Partitioned[Item]":
        """Small items, such as the names of files, for `map` to make large ones from."""
        scheduler = Scheduler.current()
        return cls(scheduler, {}, scheduler.share(items).__getitem__, [None] * len(items))

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def pooled_bytes(self) -> float:
        return self._scheduler.pooled_bytes

    def map(self, function: Callable[..., Output], *each: Sequence[Any]) -> Shards[Output]:
        (shared,) = self._scheduler.share([function])
        columns = [self._scheduler.share(values) for values in each]

        def recipe(index: int) -> Node:
            return self._applied(None, shared, index, *(column[index] for column in columns))

        return Partitioned(self._scheduler, self._graph, recipe, self._numbers)

    def select(self, indices: Sequence[int]) -> Shards[Item]:
        numbers = [self._numbers[index] for index in indices]
        return Partitioned(self._scheduler, self._graph, lambda i: self._item(indices[i]), numbers)

    def keep(self, share: float = 1.0) -> Shards[Item]:
        self._share_to_keep = share
        return self

    def gather(self, function: Callable[[Item], Output]) -> list[Output]:
        return self._visit(function, lambda graph, keys: keys)

    def reduce(
        self, function: Callable[[Item], Output], merge: Callable[[Output, Output], Output]
    ) -> Output:
        return reduce(merge, self._visit(function, partial(_merge_as_tree, merge)))

    def pool(
        self,
        cut: Callable[[Item, Any], Output],
        merge: Callable[[list[Output]], Any],
        picks: Sequence[Any],
    ) -> Shards[Any]:
        chosen = [index for index, pick in enumerate(picks) if pick is not None]
        pieces = self.select(chosen).map(cut, [picks[index] for index in chosen])
        assert isinstance(pieces, Partitioned)
        tasks = pieces._tasks("cut", _Sized.of)
        merged = Task(None, _merge_pieces, merge, List(*map(TaskRef, tasks)))
        return Partitioned(self._scheduler, self._graph | tasks, lambda _: merged, [None])

    def _item(self, index: int) -> Node:
        kept = self._kept.get(index)
        return self._recipe(index) if kept is None else Task(None, attrgetter("item"), kept)

    def _applied(self, key: Any, function: Node, index: int, *arguments: Node) -> Task:
        number, item = self._numbers[index], self._item(index)
        return Task(key, _call, number, self._threads, function, item, *arguments)

    def _tasks(self, purpose: str, function: Callable[[Item], Any]) -> Graph:
        """A task for each item, which makes it and applies `function`."""
        name, (shared,) = fresh_name(purpose), self._scheduler.share([function])
        return {(name, i): self._applied((name, i), shared, i) for i in range(len(self))}

    def _visit(
        self, function: Callable[[Item], Any], finish: Callable[[Graph, list[Any]], list[Any]]
    ) -> list[Any]:
        """One pass. `finish` takes the keys of the results, and gives the keys to fetch."""
        allowance = self._share_to_keep * self._scheduler.room() / len(self)
        if allowance <= 0:
            graph = self._tasks("visit", function)
            return self._run(graph, finish(graph, list(graph)), [])[0]
        # Sizes are known only where the items are made, so each task decides for its own.
        graph = self._tasks("keep", partial(_Sized.if_within, allowance, function))
        keys = list(graph)
        results, sizes = (_take(field, graph, keys) for field in ("result", "size"))
        fetched, kept = self._run(graph, sizes + finish(graph, results), keys)
        self._kept = {index: node for index, node in enumerate(kept) if fetched[index]}
        self._scheduler.reserve(self, sum(fetched[: len(keys)]))
        self._share_to_keep = 0.0
        return fetched[len(keys) :]

    def _run(self, graph: Graph, fetch: list[Any], keep: list[Any]) -> tuple[list[Any], list[Node]]:
        sources = {
            key for task in graph.values() for key in task.dependencies if key in self._graph
        }
        return self._scheduler.run(cull(self._graph, list(sources))[0] | graph, fetch, keep)


@dataclasses.dataclass(frozen=True)
class _Sized:
    """An item whose size Dask can see, to place tasks and to spill by."""

    item: Any
    size: int
    result: Any = None

    @classmethod
    def of(cls, item: Any) -> "_Sized":
        return cls(item, _footprint(item))

    @classmethod
    def if_within(cls, allowance: float, function: Callable[[Any], Any], item: Any) -> "_Sized":
        size, result = _footprint(item), function(item)
        return cls(item, size, result) if size <= allowance else cls(None, 0, result)

    def __sizeof__(self) -> int:
        return self.size


def _footprint(value: Any) -> int:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, list) or (isinstance(value, tuple) and len(value) < _LONGEST_RECORD):
        return sum(map(_footprint, value))
    if hasattr(value, "estimated_size"):
        return value.estimated_size()
    return value.nbytes if hasattr(value, "detach") else sizeof(value)


def _call(number: int | None, threads: int, function: Callable[..., Any], *arguments: Any) -> Any:
    with in_partition(number, threads):
        return function(*arguments)


@contextmanager
def in_partition(number: int | None, threads: int = 1) -> Iterator[None]:
    """Leave the other cores to Dask's other tasks, and say where an error's row is counted from."""
    try:
        with serial_blas(), at_most(threads):
            yield
    except ValueError as error:
        if number is None or not re.search(r"\brow \d|\d rows\b", str(error)):
            raise
        raise ValueError(f"in partition {number}, counting only its rows: {error}") from error


def _merge_pieces(merge: Callable[[list[Any]], Any], pieces: list[_Sized]) -> Any:
    return merge([piece.item for piece in pieces])


def _take(field: str, graph: Graph, keys: list[Any]) -> list[Any]:
    """Add tasks to `graph` that take one field from the values of `keys`."""
    name = fresh_name(field)
    for index, key in enumerate(keys):
        graph[name, index] = Task((name, index), attrgetter(field), TaskRef(key))
    return [(name, index) for index in range(len(keys))]


def _merge_as_tree(merge: Callable[[Any, Any], Any], graph: Graph, keys: list[Any]) -> list[Any]:
    """Add tasks to `graph` that merge neighbours, until few enough are left to fetch."""
    while len(keys) > _FAN_IN:
        name = fresh_name("merge")
        groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
        keys = [(name, index) for index in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            graph[key] = Task(key, reduce, merge, List(*map(TaskRef, group)))
    return keys
