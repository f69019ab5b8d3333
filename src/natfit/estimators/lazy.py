"""Predictions on a Dask collection, which stay in Dask."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from natfit.data.alignment import align
from natfit.data.partitioned import in_partition
from natfit.data.schedulers import fresh_name
from natfit.data.shards import add
from natfit.explanation import Explanation, explain
from natfit.predictor import Predictor
from natfit.tables import labels
from natfit.tables.formula import ModelFormula
from natfit.tables.statistics import Moments
from natfit.training.preparing.examples import Examples
from natfit.training.preparing.partitions import dask_examples

Method = Callable[..., np.ndarray]


def apply_lazily(
    method: Method,
    predictor: Predictor,
    X: Any,
    device: str,
    aligned: Sequence[Any],
    numbered: bool = False,
) -> da.Array:
    """`method(predictor, X, device, *aligned)` as an array with a chunk for each partition.

    `aligned` is empty, or holds y. A `numbered` method is told which `partition` it has.
    """
    rows = align(X, **dict(zip(["y"], aligned, strict=False)))
    # No rows at all show the result's type and shape, and any fault in the columns.
    meta = method(predictor, _no_rows(X), device, *(_no_targets(predictor) for _ in aligned))
    model, name = fresh_name("model"), fresh_name("predict")
    graph = {**rows.graph, model: DataNode(model, predictor)}
    for number, source in enumerate(rows.keys):
        key = (name, number, *[0] * (meta.ndim - 1))
        own = partial(method, partition=number) if numbered else method
        apply = partial(_apply, own, device, meta, number)
        graph[key] = Task(key, apply, TaskRef(model), TaskRef(source))
    lengths = tuple(rows.lengths or [math.nan] * len(rows.keys))
    return da.Array(graph, name, (lengths, *((size,) for size in meta.shape[1:])), meta=meta)


def explain_lazily(predictor: Predictor, X: Any, background: Any, device: str) -> Explanation:
    outline = explain(predictor, _no_rows(X), background, device)
    lazy = apply_lazily(partial(_contributions, background), predictor, X, device, ())
    return replace(outline, contributions=lazy)


def _contributions(background: Any, predictor: Predictor, X: Any, device: str) -> np.ndarray:
    return explain(predictor, X, background, device).contributions


def _no_rows(X: Any) -> Any:
    return np.empty((0, X.shape[1]), X.dtype) if isinstance(X, da.Array) else X._meta


def _no_targets(predictor: Predictor) -> np.ndarray:
    target = predictor.target
    return np.empty(0 if target.is_single else (0, len(target.base)))


def _apply(
    method: Method,
    device: str,
    meta: np.ndarray,
    number: int,
    predictor: Predictor,
    pieces: tuple[Any, ...],
) -> np.ndarray:
    X, *aligned = pieces
    with in_partition(number):
        return method(predictor, X, device, *aligned).astype(meta.dtype, copy=False)


def score(
    predict: Method,
    predictor: Predictor,
    X: Any,
    y: Any,
    weights: Any,
    formula: ModelFormula | None,
    device: str,
) -> float:
    """Accuracy or R², as scikit-learn defines them, from sums over the partitions."""
    classify = predictor.task == "classify"
    parts = dask_examples(X, y, weights, not classify, formula).keep(0)
    count = partial(_hits, predictor.classes) if classify else _squared_errors
    sums = partial(count, partial(predict, predictor), device)
    if classify:
        hits, total = parts.reduce(sums, add)
        return float(hits / total)
    errors, truth = parts.reduce(sums, add)
    explained = 1 - errors / np.where(truth.varies, truth.deviation, 1)
    return float(np.mean(np.where(truth.varies, explained, errors == 0)))


def _hits(classes: Any, predict: Method, device: str, part: Examples) -> tuple[float, float]:
    weights = _weights(part)
    return weights @ labels.hits(classes, predict(part.X, device), part.y), weights.sum()


def _squared_errors(predict: Method, device: str, part: Examples) -> tuple[np.ndarray, Moments]:
    truth = np.asarray(part.y)
    errors = predict(part.X, device).reshape(truth.shape) - truth
    return _weights(part) @ errors**2, Moments.of(truth, part.weights)


def _weights(part: Examples) -> np.ndarray:
    return np.ones(len(part.y)) if part.weights is None else part.weights
