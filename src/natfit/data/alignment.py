"""X and what goes with each of its rows, cut into the same partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any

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


@dataclass(frozen=True)
class Aligned:
    """Each of `keys` gives a tuple: some rows of X, then the same rows of each companion."""

    graph: Graph
    keys: list[Any]
    lengths: list[int] | None  # None where they are unknown until the partitions are made.


def align(X: Any, **companions: Any) -> Aligned:
    """A companion is a Dask collection, something in memory, or one value for every row."""
    if not isinstance(X, da.Array | dd.DataFrame) or X.ndim != 2:
        raise ValueError("a Dask X must be a frame, or an array of rows and columns")
    # Frames are joined before Dask optimises them, or it might cut or shuffle each its own way.
    joined = {name: other for name, other in companions.items() if _can_join(X, other)}
    graph, keys = _partitions(_join(X, *joined.values()) if joined else X)
    heads = [Task(None, getitem, TaskRef(key), 0) if joined else TaskRef(key) for key in keys]
    columns, lengths = [heads], _known_lengths(X)
    for name, other in companions.items():
        if name in joined:
            position = 1 + list(joined).index(name)
            columns.append([Task(None, getitem, TaskRef(key), position) for key in keys])
        elif other is None or np.isscalar(other):
            columns.append([DataNode(None, other)] * len(keys))
        else:
            lengths = lengths or _measure(X, graph, heads)
            columns.append(_cut(name, other, lengths, graph))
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


def _measure(collection: Any, graph: Graph, pieces: Sequence[Node]) -> list[int]:
    name = fresh_name("length")
    tasks = {(name, index): Task((name, index), _rows, piece) for index, piece in enumerate(pieces)}
    get = dask.base.get_scheduler(collections=[collection])
    return list(get(graph | tasks, list(tasks)))


def _rows(piece: Any) -> int:
    return piece.shape[0]


def _cut(name: str, values: Any, lengths: list[int], graph: Graph) -> list[Node]:
    """`values` in pieces of `lengths`. The tasks that the pieces need are added to `graph`."""
    spans = list(pairwise(accumulate(lengths, initial=0)))
    if not dask.is_dask_collection(values):
        values = _sliceable(values)
        _check_rows(name, len(values), sum(lengths))
        return [DataNode(None, _slice(values, *span)) for span in spans]
    own, keys = _partitions(values)
    graph.update(own)
    pieces = list(map(TaskRef, keys))
    held = _known_lengths(values) or _measure(values, own, pieces)
    _check_rows(name, sum(held), sum(lengths))
    if held == lengths:
        return pieces
    ends = np.cumsum(held)
    return [_stretch(pieces, ends, *span) for span in spans]


def _stretch(pieces: list[Node], ends: np.ndarray, start: int, stop: int) -> Node:
    """The rows from `start` to `stop`, of pieces that end at `ends`."""
    first = min(int(np.searchsorted(ends, start, "right")), len(ends) - 1)
    last = max(int(np.searchsorted(ends, stop, "left")), first)
    offset = int(ends[first - 1]) if first else 0
    whole = Task(None, _concatenate, List(*pieces[first : last + 1]))
    return Task(None, _slice, whole, start - offset, stop - offset)


def _sliceable(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return pd.Series(values) if np.ndim(values) == 1 else np.asarray(values)
    return values if is_into_series(values) or is_into_dataframe(values) else to_numpy(values)


def _slice(values: Any, start: int, stop: int) -> Any:
    return (values.iloc if isinstance(values, _PANDAS) else values)[start:stop]


def _concatenate(pieces: list[Any]) -> Any:
    return pd.concat(pieces) if isinstance(pieces[0], _PANDAS) else np.concatenate(pieces)


def _check_rows(name: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise ValueError(f"X has {wanted} rows, but {name} has {found}")
