"""Losses with their gradients, in one pass.

Every loss takes `sample_weight`, and for a mean the `divisor`, which is the number of rows if it
is absent. It returns the loss, or with `return_grad` the loss and its gradient.
"""

import math
from typing import NamedTuple

from natfit.kernels.backend import Backend, Companion, Data, Index, PerRow, Target, Value
from natfit.kernels.formula import elementwise, formula
from natfit.kernels.formulas.checks import (
    checked_sum,
    reject_improbable,
    reject_missing_class,
    reject_negative,
)
from natfit.kernels.formulas.softmax import Logits
from natfit.kernels.logarithm import log_ratio

# A reduction for a backward pass, in which the weights are upstream gradients, of either sign.
GRADIENT_ALONE = "gradient alone"


class RowLoss(NamedTuple):
    value: Value
    # The gradient is slope·scale. The scale is one number a row, so weighting it is free.
    slope: Value = 0.0
    scale: Value = 1.0


def weighted(xp: Backend, loss: RowLoss, weight: Value) -> tuple[Value, Value]:
    """The loss and its gradient. A weight of zero removes a row, even an infinite or NaN one."""
    value, slope, scale = loss
    if weight is None:
        return value, slope * scale
    return tuple(xp.where(weight == 0, 0.0, x) for x in (value * weight, slope * (scale * weight)))


def reduced(
    xp: Backend, loss: RowLoss, weight: Value, divisor: Value, reduction: str, return_grad: bool
) -> Value:
    if reduction == GRADIENT_ALONE:
        return weighted(xp, loss, weight)[1]
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if weight is not None:
        xp.reject(weight < 0, weight, "is {:.6g}, but a weight cannot be negative", weight)
    if reduction == "mean":
        divisor = xp.count if divisor is None else divisor
        loss = loss._replace(scale=loss.scale / divisor)
    value, gradient = weighted(xp, loss, weight)
    value = xp.per_row(value) if reduction == "none" else xp.total(value, divisor)
    return (value, gradient) if return_grad else value


def target_mass(target: Value, class_weight: Value, smoothing: Value, uniform: Value) -> Value:
    if smoothing is not None:
        target = target * (1 - smoothing) + smoothing * uniform
    return target if class_weight is None else target * class_weight


def against_index(xp: Backend, logits: Value, target: Value) -> RowLoss:
    """−log s for the target class. Its gradient, s − 1, is taken from the other classes."""
    row, is_target = Logits(xp, logits), xp.one_hot(target)
    powers = xp.keep(row.powers)
    chosen = xp.sum(xp.where(is_target, row.shifted, 0.0))
    others = xp.sum(xp.where(is_target, 0.0, powers))
    rest = row.if_defined(others + (xp.exp(chosen) - 1))
    return RowLoss(xp.log1p(rest) - chosen, xp.where(is_target, -others, powers), 1 / (1 + rest))


def against_mass(xp: Backend, logits: Value, mass: Value) -> RowLoss:
    """−Σ mass·log s, for any masses that are not negative."""
    row = Logits(xp, logits)
    powers, rest = xp.keep(row.powers), row.if_defined(row.rest())
    total, elsewhere = xp.sum(mass), xp.sum(xp.where(row.is_top, 0.0, mass))
    shortfall = xp.sum(xp.where(mass == 0, 0.0, mass * row.shifted))
    share = total / (1 + rest)
    # Where s is nearly 1, total·s − mass would cancel.
    dominant = xp.where(rest < 1, row.top, math.nan)
    slope = xp.where(logits == dominant, elsewhere - rest * share, xp.fma(powers, share, -mass))
    return RowLoss(total * xp.log1p(rest) - shortfall, slope)


def against_probability(xp: Backend, logits: Value, target: Value) -> RowLoss:
    """Binary cross entropy, folded about zero so that both tails are alike."""
    size = abs(logits)
    tail = xp.exp(-size)
    opposed, unlikely = xp.where(logits > 0, 1 - target, target), tail / (1 + tail)
    value = xp.where(opposed == 0, 0.0, opposed * size) + xp.log1p(tail)
    return RowLoss(value, xp.where(logits > 0, opposed - unlikely, unlikely - opposed))


@formula
def index_cross_entropy(
    xp: Backend,
    logits: Data,
    target: Index,
    sample_weight: PerRow,
    divisor: PerRow,
    class_weight: Companion,
    smoothing: PerRow,
    *,
    reduction: str,
    return_grad: bool,
) -> Value:
    reject_missing_class(xp, target, "; to skip padding, pass it as ignore_index")
    if class_weight is None and smoothing is None:
        loss = against_index(xp, logits, target)
    else:
        certain = xp.where(xp.one_hot(target), 1.0, 0.0)
        loss = _against_adjusted(xp, logits, certain, class_weight, smoothing)
    return reduced(xp, loss, sample_weight, divisor, reduction, return_grad)


@formula
def soft_cross_entropy(
    xp: Backend,
    logits: Data,
    target: Target,
    sample_weight: PerRow,
    divisor: PerRow,
    class_weight: Companion,
    smoothing: PerRow,
    *,
    reduction: str,
    return_grad: bool,
    normalize: bool,
) -> Value:
    target = target * (1 / checked_sum(xp, target, normalize))
    loss = _against_adjusted(xp, logits, target, class_weight, smoothing)
    return reduced(xp, loss, sample_weight, divisor, reduction, return_grad)


@formula
def mean_class_weight(xp: Backend, target: Companion, class_weight: Data) -> Value:
    return xp.per_row(xp.sum(target * class_weight) / xp.sum(target))


@elementwise
def binary_cross_entropy(
    xp: Backend,
    logits: Data,
    target: Target,
    sample_weight: PerRow,
    divisor: PerRow,
    *,
    reduction: str,
    return_grad: bool,
) -> Value:
    reject_improbable(xp, target)
    loss = against_probability(xp, logits, target)
    return reduced(xp, loss, sample_weight, divisor, reduction, return_grad)


@elementwise
def squared_error(
    xp: Backend,
    prediction: Data,
    target: Target,
    sample_weight: PerRow,
    divisor: PerRow,
    *,
    reduction: str,
    return_grad: bool,
) -> Value:
    error = prediction - target
    loss = RowLoss(0.5 * error * error, error)
    return reduced(xp, loss, sample_weight, divisor, reduction, return_grad)


@formula
def log_loss(
    xp: Backend,
    proba: Data,
    y_true: Index,
    sample_weight: PerRow,
    divisor: PerRow,
    ceiling: PerRow,
    *,
    reduction: str,
    normalize: bool,
) -> Value:
    reject_missing_class(xp, y_true)
    is_true = xp.one_hot(y_true)
    chosen, others = xp.sum(xp.where(is_true, proba, 0.0)), xp.sum(xp.where(is_true, 0.0, proba))
    total = checked_sum(xp, proba, normalize, chosen + others)
    loss = _surprise(xp, chosen, others, total, ceiling)
    return reduced(xp, loss, sample_weight, divisor, reduction, False)


@elementwise
def binary_log_loss(
    xp: Backend,
    proba: Data,
    y_true: Index,
    sample_weight: PerRow,
    divisor: PerRow,
    ceiling: PerRow,
    *,
    reduction: str,
) -> Value:
    reject_improbable(xp, proba)
    xp.reject((y_true < 0) | (y_true > 1), y_true, "is {}, but a 1-D proba has two classes", y_true)
    chosen, others = (xp.where(y_true == label, proba, 1 - proba) for label in (1, 0))
    loss = _surprise(xp, chosen, others, chosen + others, ceiling)
    return reduced(xp, loss, sample_weight, divisor, reduction, False)


def _against_adjusted(
    xp: Backend, logits: Value, target: Value, class_weight: Value, smoothing: Value
) -> RowLoss:
    if class_weight is not None:
        reject_negative(xp, class_weight)
    return against_mass(xp, logits, target_mass(target, class_weight, smoothing, xp.uniform))


def _surprise(xp: Backend, chosen: Value, others: Value, total: Value, ceiling: Value) -> RowLoss:
    """−log(chosen/total), exact whether that ratio is nearly 1 or nearly 0."""
    lift = xp.where(total < 2, xp.precision.lift, 0.125)
    nats = log_ratio(xp, total * lift, chosen * lift, others * lift)
    nats = xp.where((chosen == 0) & (total > 0), math.inf, nats)
    return RowLoss(nats if ceiling is None else xp.minimum(nats, ceiling))
