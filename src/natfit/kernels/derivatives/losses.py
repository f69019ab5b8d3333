"""Gradients of the losses. Each loss gives its slopes, and `reduced` weights them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from natfit.kernels.derivatives.distributions import Distribution, Partials
from natfit.kernels.formula import Formula
from natfit.kernels.formulas import losses, softmax


def reduced(
    formula: Formula,
    slopes: Callable[..., Partials],
    upstream: Tensor,
    *operands: Any,
    axis: int,
    **options: Any,
) -> Partials:
    prediction, target, weight, divisor, *settings = operands
    if options["reduction"] == "mean":
        rows = prediction.numel() // (1 if formula.elementwise else prediction.shape[axis])
        upstream = upstream / (rows if divisor is None else divisor)
    factor = upstream if weight is None else (upstream * weight).where(weight != 0, 0.0)
    if not formula.elementwise:
        factor = factor.expand(prediction.select(axis, 0).shape).unsqueeze(axis)
    fused = "return_grad" in options

    def unreduced(return_grad: bool) -> Any:
        plain = options | {"reduction": "none"} | ({"return_grad": return_grad} if fused else {})
        return formula.run(prediction, target, None, None, *settings, axis=axis, **plain)

    def for_operand(position: int) -> Tensor:
        # The fused gradient is faster and keeps tiny tails, but has no derivative of its own.
        if position == 0 and fused and not torch.is_grad_enabled():
            slope = unreduced(True)[1]
        else:
            slope = slopes(prediction, target, *settings, axis=axis)[position]()
        return slope * factor if weight is None else _weighted(slope, factor)

    return (
        lambda: for_operand(0),
        lambda: for_operand(1),
        lambda: upstream * unreduced(False),
        lambda: -upstream * _weighted(unreduced(False), weight).sum() / divisor,
    )


def _weighted(value: Tensor, weight: Tensor) -> Tensor:
    """A weight of zero removes even an infinite or NaN value."""
    return value.where((weight != 0) | value.isfinite(), 0.0) * weight


def index_cross_entropy(logits: Tensor, target: Tensor, *settings: Any, axis: int) -> Partials:
    return soft_cross_entropy(logits, _one_hot(target, logits, axis), *settings, axis=axis)[:1]


def soft_cross_entropy(
    logits: Tensor, target: Tensor, class_weight: Any, smoothing: Any, *, axis: int
) -> Partials:
    truth = Distribution(target.expand_as(logits), axis, logits=False)
    mass = losses.target_mass(truth.mass, class_weight, smoothing, 1 / logits.shape[axis])
    logs = softmax.log_softmax.run(logits, axis=axis)
    return (
        lambda: logs.exp() * mass.sum(axis, keepdim=True) - mass,
        lambda: truth.pull(losses.target_mass(-logs, class_weight, smoothing, 0.0)),
    )


def binary_cross_entropy(logits: Tensor, target: Tensor, *, axis: int) -> Partials:
    return lambda: logits.sigmoid() - target.to(logits.dtype), lambda: -logits


def squared_error(prediction: Tensor, target: Tensor, *, axis: int) -> Partials:
    error = prediction - target.to(torch.result_type(prediction, target))
    return lambda: error, lambda: -error


def log_loss(proba: Tensor, y_true: Tensor, ceiling: Any, *, axis: int) -> Partials:
    model, truth = Distribution(proba, axis, logits=False), _one_hot(y_true, proba, axis)
    chosen = (model.mass * truth).sum(axis, keepdim=True)
    return (lambda: _unless_clipped(model.pull_surprise(truth), chosen, ceiling),)


def binary_log_loss(proba: Tensor, y_true: Tensor, ceiling: Any, *, axis: int) -> Partials:
    chosen = proba.where(y_true == 1, 1 - proba)
    return (lambda: _unless_clipped(torch.where(y_true == 1, -1, 1) / chosen, chosen, ceiling),)


def _unless_clipped(slope: Tensor, chosen: Tensor, ceiling: Any) -> Tensor:
    return slope if ceiling is None else slope.where(-chosen.log() < ceiling, 0.0)


def _one_hot(index: Tensor, model: Tensor, axis: int) -> Tensor:
    classes = torch.arange(model.shape[axis], device=model.device)
    return (index.long().unsqueeze(-1) == classes).movedim(-1, axis).to(model.dtype)
