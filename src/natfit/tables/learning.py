"""Learning an encoding from the training rows, which may be held in parts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from natfit.data.shards import Shards, add
from natfit.kernels.threads import map_threads
from natfit.tables import inputs
from natfit.tables.columns import Column
from natfit.tables.encoding import Encoding, FrameEncoding, MatrixEncoding, repays_threads
from natfit.tables.inputs import Frame
from natfit.tables.survey import Declared, Survey, settle
from natfit.tables.terms import TERMS, Gather, Term

Weighted: TypeAlias = tuple[Any, np.ndarray | None]  # Some rows of X, and their weights.
Declarations: TypeAlias = dict[int, Declared]  # By the columns' positions.


def learn_encoding(
    parts: Shards[Weighted], categorical: Any, text: Any, open_ended: bool = False
) -> Encoding:
    """The encoding of an X that is held in parts, each already normalised.

    If `open_ended`, more rows will come, and may use the sparse columns and the declared categories
    that these do not.
    """
    kind, width, names = parts.first(_outline)
    declared = declared_columns(categorical, text, names, width)
    if kind == "sparse":
        for parameter in declared.values():
            raise ValueError(f"{parameter}= needs an array or a frame, not a sparse matrix")
        filled, total = parts.reduce(_fill, add)
        mostly, used = filled > total / 2, (filled > 0) | open_ended
        return MatrixEncoding(width, np.flatnonzero(mostly), np.flatnonzero(used & ~mostly))
    if kind == "numbers" and not declared:
        return MatrixEncoding(width)
    labels = names or [f"x{position}" for position in range(width)]
    columns, left_out = learn_columns(parts, labels, declared, open_ended)
    terms, numbered = _proposed_terms(columns, parts), kind == "frame" and names is None
    return FrameEncoding(columns, terms, names is not None, left_out, numbered)


def learn_columns(
    parts: Shards[Weighted], names: Sequence[str], declared: Declarations, open_ended: bool = False
) -> tuple[tuple[Column, ...], tuple[tuple[str, str], ...]]:
    """The columns, and the name of each that is left out with the reason."""
    return settle(parts.reduce(partial(_survey, declared), add), names, open_ended)


def gathering(columns: Sequence[Column], parts: Shards[Weighted]) -> Gather:
    places = {column.name: place for place, column in enumerate(columns)}

    def gather(function: Callable[..., Any], *own: Column) -> list[Any]:
        positions = [places[column.name] for column in own]
        return parts.gather(lambda part: function(part[1], *inputs.vectors(part[0], positions)))

    return gather


def _proposed_terms(columns: Sequence[Column], parts: Shards[Weighted]) -> tuple[Term, ...]:
    """What each registered kind of term proposes, in the order of the columns."""
    places = {column.name: place for place, column in enumerate(columns)}
    gather = gathering(columns, parts)
    terms = [term for kind in TERMS.values() for term in kind.proposals(columns, gather)]
    return tuple(sorted(terms, key=lambda term: places[term.columns[0].name]))


def _outline(part: Weighted) -> tuple[str, int, list[str] | None]:
    X = part[0]
    if isinstance(X, Frame):
        return "frame", X.shape[1], None if X.is_numbered else X.names
    kind = "sparse" if inputs.is_sparse(X) else "numbers" if X.dtype.kind in "biuf" else "columns"
    return kind, X.shape[1], None


def declared_columns(
    categorical: Any, text: Any, names: list[str] | None, width: int
) -> Declarations:
    levels = _named("categorical", categorical, names, width)
    words = _named("text", text, names, width)
    if both := levels & words:
        name = repr(names[min(both)]) if names else min(both)
        raise ValueError(f"column {name} cannot be in both categorical= and text=")
    declared: Declarations = dict.fromkeys(levels, "categorical")
    return declared | dict.fromkeys(words, "text")


def _named(parameter: str, given: Any, names: list[str] | None, width: int) -> set[int]:
    """The positions of some columns, from names, positions or a mask."""
    if given is None:
        return set()
    keys = [given] if isinstance(given, str | int) else list(given)
    if len(keys) == width and all(isinstance(key, bool | np.bool_) for key in keys):
        return set(np.flatnonzero(keys).tolist())
    positions = set()
    for key in keys:
        is_position = isinstance(key, int | np.integer) and -width <= key < width
        if is_position:
            if names and str(key) in names and names[int(key)] != str(key):
                raise ValueError(
                    f"{parameter} names {key}, which is one column's name and another's position. "
                    f"Write the name as text, such as '{key}'"
                )
            positions.add(int(key) % width)
        elif names is not None and str(key) in names:
            positions.add(names.index(str(key)))
        else:
            raise ValueError(f"{parameter} names {key!r}, which is not a column of X")
    return positions


def _survey(declared: Declarations, part: Weighted) -> list[Survey]:
    X, weights = part
    surveys = [Survey(kinds={"number"})] * X.shape[1]
    unsettled = sorted({*declared, *_not_plainly_numbers(X)})
    vectors = dict(zip(unsettled, inputs.vectors(X, unsettled), strict=True))
    each = map_threads if repays_threads(X) else map
    found = each(lambda at: Survey.of(vectors[at], weights, declared.get(at)), unsettled)
    for position, own in zip(unsettled, found, strict=True):
        surveys[position] = own
    return surveys


def _not_plainly_numbers(X: Any) -> Sequence[int]:
    """One row settles a wide frame of numbers, far sooner than a visit to each column would."""
    # An Arrow dictionary of numbers would pass for numbers, but holds levels.
    if isinstance(X, Frame) and X.library != "pyarrow":
        first = inputs.matrix(inputs.take(X, np.arange(1)))
        if first is not None:
            return np.flatnonzero(np.isnan(first[0])).tolist()
    return range(X.shape[1])


def _fill(part: Weighted) -> tuple[np.ndarray, float]:
    """The weight of the rows in which each column is not zero, and of all rows."""
    X, weights = part
    weights = np.ones(X.shape[0]) if weights is None else weights
    entries = np.repeat(weights, np.diff(X.indptr)) * (X.data != 0)
    return np.bincount(X.indices, entries, X.shape[1]), weights.sum()
