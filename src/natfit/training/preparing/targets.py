"""From the user's y and weights to what a likelihood takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from natfit.data.shards import Shards, add
from natfit.model.likelihoods import Gaussian, Likelihood
from natfit.model.likelihoods.choice import named, usual_for
from natfit.model.targets import Classes, Quantity, Target
from natfit.tables.labels import Labels
from natfit.tables.labels import positions as class_positions
from natfit.tables.statistics import Moments
from natfit.training.preparing.examples import Examples
from natfit.training.settings import Settings

MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Weighting:
    """A factor on every row's weight, and one for each class."""

    factor: float = 1.0
    by_class: np.ndarray | None = None


def learn_target(
    parts: Shards[Examples], settings: Settings, soft: np.ndarray | None, declared: Any = None
) -> tuple[Target, Likelihood, Weighting]:
    """`soft` names the columns of a y of probabilities. `declared` lists classes yet to come."""
    if settings.task == "regress":
        likelihood = named(settings.loss, Gaussian())
        log = settings.family == "auto" and settings.target_transform == "log"
        if log and likelihood != Gaussian():
            raise ValueError(f"target_transform='log' does not go with loss={likelihood.name!r}")
        _, factor, pieces = _tally(parts, settings, partial(_moments, likelihood, log))
        quantity = _quantity(likelihood, pieces, settings.fit_intercept)
        _check_single(likelihood, pieces[0][0].mean.size == 1)
        return replace(quantity, log=log), likelihood.started(quantity), Weighting(factor)
    classes, weighting = _classes(parts, settings, soft, declared)
    likelihood = named(settings.loss, usual_for(classes))
    _check_single(likelihood, soft is None and classes.is_single)
    likelihood = likelihood.started(classes)
    return replace(classes, base=likelihood.base_outputs(classes)), likelihood, weighting


def _check_single(likelihood: Likelihood, single: bool) -> None:
    if not (single or likelihood.several_targets):
        raise ValueError(
            f"loss={likelihood.name!r} takes one value for each row, and y has several"
        )


def _classes(
    parts: Shards[Examples], settings: Settings, soft: np.ndarray | None, declared: Any
) -> tuple[Classes, Weighting]:
    total, factor, pieces = _tally(parts, settings, partial(_part_totals, soft is not None))
    labels, totals, multilabel = _class_totals(pieces, soft, settings.family)
    if declared is not None and not multilabel:
        # Half a row for each, so that a class that has not come yet is not ruled out.
        known = np.unique(declared)
        totals = 0.5 + np.bincount(_positions(known, labels), totals, len(known))
        labels = known
    if multilabel:
        if settings.class_weight is not None:
            raise ValueError("class_weight needs one class for each row, but y has several labels")
        rates = (factor * totals + 0.5) / (factor * total + 1)
        return Classes(labels, np.log(rates / (1 - rates)), True), Weighting(factor)
    by_class = _class_weights(settings.class_weight, labels, totals)
    totals = totals if by_class is None else totals * by_class
    _check_classes(labels, totals)
    logs = np.log(totals)
    base = logs[1:] - logs[0] if len(labels) == 2 else logs - logs.mean()
    present, declared_order = set(labels.tolist()), parts.first(_declared_order)
    order = tuple(label for label in declared_order if label in present)
    return Classes(labels, base, order=order or None), Weighting(factor, by_class)


def _declared_order(part: Examples) -> list[Any]:
    return (part.y.order if isinstance(part.y, Labels) else None) or []


def weighting_for(
    parts: Shards[Examples], settings: Settings, target: Target, declared: Any = None
) -> Weighting:
    """The weighting of further rows for a model that exists, whose target they must match."""
    factor = _tally(parts, settings, lambda part: None)[1]
    if isinstance(target, Quantity) or target.multilabel:
        return Weighting(factor)
    if declared is not None and not np.array_equal(np.unique(declared), np.sort(target.labels)):
        raise ValueError(f"classes cannot change from {target.labels.tolist()}, which came first")
    if settings.class_weight is None:
        return Weighting(factor)
    pieces = parts.gather(partial(_part_totals, False))
    labels, totals, _ = _class_totals(pieces, None, settings.family)
    totals = np.bincount(_positions(target.labels, labels), totals, len(target.labels))
    return Weighting(factor, _class_weights(settings.class_weight, target.labels, totals))


def encode(
    target: Target, likelihood: Likelihood, weighting: Weighting, part: Examples
) -> tuple[np.ndarray, np.ndarray | None]:
    """Targets and weights. The targets are class indices for softmax, and otherwise a matrix."""
    y, weights = part.y, part.weights
    _check_form(target, y)
    if weights is not None:
        weights = weights * weighting.factor
    if isinstance(target, Quantity):
        assert isinstance(y, np.ndarray)
        _check_support(likelihood, y, weights)
        return ((_logarithm(part) if target.log else y) - target.shift) / target.scale, weights
    by_class = weighting.by_class
    if isinstance(y, Labels):
        present = np.bincount(y.codes, weights, len(y.values)) > 0
        positions = np.zeros(len(y.values), np.int64)
        positions[present] = _positions(target.labels, y.values[present])
        indices = positions[y.codes]
        if by_class is not None:
            weights = by_class[indices] * (1 if weights is None else weights)
        binary = len(target.labels) == 2
        return (indices[:, None].astype(np.float32) if binary else indices), weights
    if target.multilabel:
        return y, weights
    y = y / y.sum(axis=1, keepdims=True)
    if by_class is not None:
        factors = y @ by_class
        y, weights = y * by_class / factors[:, None], factors * (1 if weights is None else weights)
    return (y[:, 1:] if len(target.labels) == 2 else y), weights


def _tally(
    parts: Shards[Examples], settings: Settings, summarise: Callable[[Examples], Any]
) -> tuple[float, float, Sequence[Any]]:
    """In one pass: the total weight, the factor that rescales it, and each part's summary."""
    results = parts.gather(lambda part: (_weight_and_count(part), summarise(part)))
    counts, summaries = zip(*results, strict=True)
    total, used = reduce(add, counts)
    if total == 0:
        raise ValueError("every sample weight is zero")
    return total, used / total if settings.weight_kind == "relative" else 1.0, summaries


def _weight_and_count(part: Examples) -> tuple[float, int]:
    if part.weights is None:
        return len(part.y), len(part.y)
    return part.weights.sum(), int(np.count_nonzero(part.weights))


def _quantity(
    likelihood: Likelihood, pieces: Sequence[tuple[Moments, bool]], centred: bool
) -> Quantity:
    moments, flat = reduce(add, (moments for moments, _ in pieces)), pieces[0][1]
    scale = moments.std if centred else np.hypot(moments.std, moments.mean)
    # A constant target has no spread to measure errors by, so they are a tiny share of its size.
    scale = np.where(scale > 0, scale, 1e-9 * abs(moments.mean) + 1e-30)
    return replace(likelihood.quantity(moments.mean * centred, scale), flat=flat)


def _moments(likelihood: Likelihood, log: bool, part: Examples) -> tuple[Moments, bool]:
    assert isinstance(part.y, np.ndarray)
    _check_support(likelihood, part.y, part.weights)
    return Moments.of(_logarithm(part) if log else likelihood.bulk(part.y), part.weights), part.flat


def _check_support(likelihood: Likelihood, y: np.ndarray, weights: np.ndarray | None) -> None:
    refused = likelihood.refuses(y).any(axis=1) & (weights is None or weights > 0)
    if refused.any():
        row = int(refused.argmax())
        raise ValueError(
            f"with loss={likelihood.name!r}, y must be {likelihood.support}, but row {row} is "
            f"{y[row].squeeze()}"
        )


def _logarithm(part: Examples) -> np.ndarray:
    y = np.asarray(part.y)
    if part.weights is not None:
        y = np.where(part.weights[:, None] > 0, y, 1)
    if (bad := (y <= 0).any(axis=1)).any():
        row = bad.argmax()
        raise ValueError(f"target_transform='log' needs y above zero, but row {row} is not")
    return np.log(y)


def _class_totals(
    pieces: Sequence[tuple[Any, np.ndarray]], soft: np.ndarray | None, family: str
) -> tuple[np.ndarray, np.ndarray, bool]:
    if pieces[0][0] is None:
        totals = np.sum([totals for _, totals in pieces], axis=0)
        if soft is None and family != "net":
            raise ValueError(
                "y has several columns. Use NetClassifier for several labels in a row, or "
                "fit_proba for class probabilities"
            )
        labels = np.arange(len(totals)) if soft is None or not len(soft) else soft
        if len(labels) != len(totals):
            raise ValueError(
                f"there are {len(labels)} classes but {len(totals)} columns of probabilities"
            )
        return labels, totals, soft is None
    labels, totals = pieces[0]  # One part's labels are already distinct, and sorted.
    if len(pieces) > 1:
        values = np.concatenate([values for values, _ in pieces if len(values)])
        labels, where = np.unique(values, return_inverse=True)
        totals = np.bincount(where, np.concatenate([own for _, own in pieces]))
    if labels.dtype.kind == "f" and len(labels) > 2 and (labels != np.round(labels)).any():
        raise ValueError("Unknown label type: y is continuous. Use a regressor, or make it text")
    return labels, totals.astype(np.float64), False


def _part_totals(soft: bool, part: Examples) -> tuple[Any, np.ndarray]:
    y = part.y
    if isinstance(y, Labels):
        totals = np.bincount(y.codes, part.weights, len(y.values))
        return y.values[totals > 0], totals[totals > 0]
    bad = ((y < 0) | (y > 1)).any(axis=1) | (soft & (abs(y.sum(axis=1) - 1) > 1e-3))
    if bad.any():
        wanted = "probabilities that sum to 1" if soft else "a 0 or a 1 for each label"
        raise ValueError(f"row {int(bad.argmax())} of y must hold {wanted}")
    return None, y.sum(axis=0) if part.weights is None else part.weights @ y


def _positions(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    found = (
        np.arange(len(labels))
        if np.array_equal(labels, values)
        else class_positions(labels, values)
    )
    if strangers := values[found < 0].tolist():
        raise ValueError(f"y holds {strangers[0]!r}, which is not among the model's classes")
    return found


def _class_weights(setting: Any, labels: np.ndarray, totals: np.ndarray) -> np.ndarray | None:
    if setting is None:
        return None
    if isinstance(setting, dict):
        weights = np.array([setting.get(label, 1) for label in labels.tolist()], np.float64)
        # A fold may lack a class, so an unknown key is an error only beside an unnamed class.
        strangers = set(setting) - set(labels.tolist())
        if strangers and len(setting) - len(strangers) < len(labels):
            raise ValueError(f"class_weight names {strangers.pop()!r}, which is not a class in y")
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError("class_weight must be above zero. To ignore a class, drop its rows")
    elif isinstance(setting, str) and setting == "balanced":
        weights = 1 / np.where(totals > 0, totals, 1)
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {setting!r}")
    return weights * (totals.sum() / (weights @ totals))


def _check_classes(labels: np.ndarray, totals: np.ndarray) -> None:
    if len(labels) < 2:
        (only,) = labels.tolist()
        raise ValueError(f"y has only one class, {only!r}, so there is nothing to learn")
    if len(labels) > MOST_CLASSES:
        raise ValueError(f"y has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}")
    if not totals.all():
        absent = labels.tolist()[totals.argmin()]
        raise ValueError(f"class {absent!r} has no probability in any row")


def _check_form(target: Target, y: Labels | np.ndarray) -> None:
    wanted = len(target.shift) if isinstance(target, Quantity) else len(target.labels)
    if isinstance(y, Labels):
        if isinstance(target, Classes) and target.multilabel:
            raise ValueError(f"y is a vector, but the model has {wanted} labels for each row")
    elif y.shape[1] != wanted:
        raise ValueError(f"y has {y.shape[1]} columns, but the model has {wanted}")
