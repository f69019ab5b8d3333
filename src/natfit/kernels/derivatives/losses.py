"""Gradients of the losses. Each loss gives its slopes, and `reduced` weights them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from natfit.kernels.derivatives.distributions import Partials, RowDistribution, weighted
from natfit.kernels.formula import Formula, Operands
from natfit.kernels.formulas import losses, softmax
from natfit.kernels.tensors import run, widened


def reduced(
    formula: Formula,
    slopes: Callable[..., Partials],
    upstream: Tensor,
    *operands: Any,
    axis: int,
    **options: Any,
) -> Partials:
    prediction, target, weight, divisor, *settings = operands
    upstream, factor = _factors(formula, upstream, operands, axis, options)
    if not formula.elementwise:
        factor = factor.expand(prediction.select(axis, 0).shape).unsqueeze(axis)

    def for_operand(position: int) -> Tensor:
        return weighted(slopes(prediction, target, *settings, axis=axis)[position](), factor)

    def unreduced() -> Tensor:
        return _rerun(formula, operands, None, axis, options | {"reduction": "none"})

    return (
        lambda: for_operand(0),
        lambda: for_operand(1),
        lambda: upstream * unreduced(),
        lambda: -upstream * weighted(unreduced(), weight).sum() / divisor,
    )


def fused(
    formula: Formula, upstream: Tensor, *operands: Any, axis: int, **options: Any
) -> Partials:
    """The gradient for the prediction, from the loss's own kernel."""
    _, factor = _factors(formula, widened(upstream), operands, axis, options)
    options = options | {"reduction": losses.GRADIENT_ALONE}
    return (lambda: _rerun(formula, operands, factor, axis, options),)


def _factors(
    formula: Formula, upstream: Tensor, operands: Operands, axis: int, options: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    """The gradient for each sample's weighted loss, and for its plain one."""
    prediction, _, weight, divisor, *_ = operands
    if options["reduction"] == "mean":
        rows = prediction.numel() // (1 if formula.elementwise else prediction.shape[axis])
        upstream = upstream / (rows if divisor is None else divisor)
    if weight is None:
        return upstream, upstream
    return upstream, (upstream * widened(weight)).where(weight != 0, 0.0)


def _rerun(
    formula: Formula, operands: Operands, weight: Tensor | None, axis: int, options: dict[str, Any]
) -> Tensor:
    prediction, target, _, _, *settings = operands
    plain = tuple(False if name == "return_grad" else value for name, value in options.items())
    return run(formula, (prediction, target, weight, None, *settings), axis, plain)


def mean_class_weight(
    upstream: Tensor, target: Tensor, class_weight: Tensor, *, axis: int
) -> Partials:
    truth = RowDistribution(target, axis, logits=False)
    return (lambda: upstream.unsqueeze(axis) * truth.pull(class_weight),)


def index_cross_entropy(logits: Tensor, target: Tensor, *settings: Any, axis: int) -> Partials:
    return soft_cross_entropy(logits, _one_hot(target, logits, axis), *settings, axis=axis)[:1]


def soft_cross_entropy(
    logits: Tensor, target: Tensor, class_weight: Any, smoothing: Any, *, axis: int
) -> Partials:
    truth = RowDistribution(target.expand_as(logits), axis, logits=False)
    mass = losses.target_mass(truth.mass, class_weight, smoothing, 1 / logits.shape[axis])
    logs = run(softmax.log_softmax, (logits,), axis)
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
    model, truth = RowDistribution(proba, axis, logits=False), _one_hot(y_true, proba, axis)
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
