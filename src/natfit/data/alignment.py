"""X and what goes with each of its rows, cut into the same partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.api import are_co_aligned
from dask.task_spec import DataNode, List, Task, TaskRef
from narwhals.dependencies import is_into_dataframe, is_into_series

from natfit.arrays import to_numpy
from natfit.data.schedulers import Graph, Node, fresh_name

_PANDAS = (pd.Series, pd.DataFrame)
_WRAP = 2**64  # Where sums of hashes start again from zero.


@dataclass(frozen=True)
class Aligned:
    """Each of `keys` gives a tuple: some rows of X, then the same rows of each companion."""

    graph: Graph
    keys: list[Any]
    lengths: list[int] | None  # None where they are unknown until the partitions are made.


class IndexOrder(NamedTuple):
    """Sums of a pandas index's hashes, of which only `by_position` depends on their order."""

    plain: int
    by_position: int


def align(X: Any, **companions: Any) -> Aligned:
    """A companion is a Dask collection, something in memory, or one value for every row."""
    if not isinstance(X, da.Array | dd.DataFrame) or X.ndim != 2:
        raise ValueError("a Dask X must be a frame, or an array of rows and columns")
    # Frames are joined before Dask optimises them, or it might cut or shuffle each its own way.
    joined = {name: other for name, other in companions.items() if _can_join(X, other)}
    graph, keys = _partitions(_join(X, *joined.values()) if joined else X)
    heads = [Task(None, getitem, TaskRef(key), 0) if joined else TaskRef(key) for key in keys]
    columns, lengths, order = [heads], _known_lengths(X), None
    for name, other in companions.items():
        if name in joined:
            position = 1 + list(joined).index(name)
            columns.append([Task(None, getitem, TaskRef(key), position) for key in keys])
        elif other is None or np.isscalar(other):
            columns.append([DataNode(None, other)] * len(keys))
        else:
            if not lengths:
                lengths, order = _measure(X, graph, heads)
            columns.append(_cut(name, other, lengths, order, graph))
    name = fresh_name("rows")
    for index, row in enumerate(zip(*columns, strict=True)):
        graph[name, index] = Task((name, index), _together, *row)
    return Aligned(graph, [(name, index) for index in range(len(keys))], lengths)


def _can_join(X: Any, other: Any) -> bool:
    frames = isinstance(X, dd.DataFrame) and isinstance(other, dd.DataFrame | dd.Series)
    return frames and are_co_aligned(X.expr, other.expr)


def _join(*frames: Any) -> Any:
    options = {"enforce_metadata": False, "align_dataframes": False}
    return dd.map_partitions(_together, *frames, meta=frames[0]._meta, **options)


def _together(*pieces: Any) -> tuple[Any, ...]:
    return pieces


def _partitions(collection: Any) -> tuple[Graph, list[Any]]:
    """An optimised graph, and the keys in it of whole rows."""
    if isinstance(collection, da.Array) and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    pieces = collection.to_delayed()
    pieces = pieces.ravel().tolist() if isinstance(pieces, np.ndarray) else pieces
    return dict(pieces[0].dask), [piece.key for piece in pieces]


def _known_lengths(collection: Any) -> list[int] | None:
    known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return list(collection.chunks[0]) if known else None


def _measure(
    collection: Any, graph: Graph, pieces: Sequence[Node]
) -> tuple[list[int], IndexOrder | None]:
    name = fresh_name("length")
    tasks = {(name, i): Task((name, i), _outline, piece) for i, piece in enumerate(pieces)}
    get = dask.base.get_scheduler(collections=[collection])
    lengths, orders = zip(*get(graph | tasks, list(tasks)), strict=True)
    if None in orders:
        return list(lengths), None
    starts = accumulate(lengths, initial=0)
    by_position = sum(o.by_position + at * o.plain for o, at in zip(orders, starts, strict=False))
    return list(lengths), IndexOrder(sum(o.plain for o in orders) % _WRAP, by_position % _WRAP)


def _outline(piece: Any) -> tuple[int, IndexOrder | None]:
    if not isinstance(piece, _PANDAS):
        return len(piece) if is_into_series(piece) else piece.shape[0], None
    hashes = pd.util.hash_pandas_object(piece.index).to_numpy()
    positions = np.arange(len(hashes), dtype=np.uint64)
    return len(piece), IndexOrder(int(hashes.sum()), int((hashes * positions).sum()))


def _cut(
    name: str, values: Any, lengths: list[int], order: IndexOrder | None, graph: Graph
) -> list[Node]:
    """`values` in pieces of `lengths`. The tasks that the pieces need are added to `graph`."""
    spans = list(pairwise(accumulate(lengths, initial=0)))
    if not dask.is_dask_collection(values):
        values = _sliceable(values)
        rows, own_order = _outline(values)
        _check_rows(name, rows, sum(lengths))
        _check_order(name, own_order, order)
        return [DataNode(None, _slice(values, *span)) for span in spans]
    own, keys = _partitions(values)
    graph.update(own)
    pieces, held, own_order = list(map(TaskRef, keys)), _known_lengths(values), None
    if not held:
        held, own_order = _measure(values, own, pieces)
    _check_rows(name, sum(held), sum(lengths))
    _check_order(name, own_order, order)
    if held == lengths:
        return pieces
    ends = np.cumsum(held)
    return [_stretch(pieces, ends, *span) for span in spans]


def _stretch(pieces: list[Node], ends: np.ndarray, start: int, stop: int) -> Node:
    """The rows from `start` to `stop`, of pieces that end at `ends`."""
    first = min(int(np.searchsorted(ends, start, "right")), len(ends) - 1)
    last = max(int(np.searchsorted(ends, stop, "left")), first)
    offset = int(ends[first - 1]) if first else 0
    whole = Task(None, concatenate, List(*pieces[first : last + 1]))
    return Task(None, _slice, whole, start - offset, stop - offset)


def _sliceable(values: Any) -> Any:
    if isinstance(values, list | tuple):
        # pandas keeps a gap among text a gap. Its index would mean nothing, so it is dropped.
        return pd.Series(values).to_numpy() if np.ndim(values) == 1 else np.asarray(values)
    return values if is_into_series(values) or is_into_dataframe(values) else to_numpy(values)


def _slice(values: Any, start: int, stop: int) -> Any:
    return (values.iloc if isinstance(values, _PANDAS) else values)[start:stop]


def concatenate(pieces: list[Any]) -> Any:
    return pd.concat(pieces) if isinstance(pieces[0], _PANDAS) else np.concatenate(pieces)


def _check_order(name: str, found: IndexOrder | None, wanted: IndexOrder | None) -> None:
    if found and wanted and found.plain == wanted.plain and found != wanted:
        raise ValueError(
            f"X and {name} have the same index in different orders, as they do after Dask has "
            f"sorted one of them. Take {name} from the same Dask frame as X"
        )


def _check_rows(name: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise ValueError(f"X has {wanted} rows, but {name} has {found}")
