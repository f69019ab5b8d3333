"""Losses on raw outputs, each with its gradient from the same pass.

`reduction` is "mean", "sum" or "none". A mean divides by the total weight. `return_grad=True`
gives `(loss, grad)`, where `grad` is the gradient of the reduced loss, or of each row's own.
"""

from typing import Any

import numpy as np

from natfit.arrays import Array, namespace
from natfit.kernels.formula import Formula
from natfit.kernels.formulas import losses as formulas
from natfit.kernels.inputs import as_arrays
from natfit.kernels.operands import checked_axis, is_real, type_name, without
from natfit.measures.weights import (
    as_indices,
    lined_up,
    stretches_to,
    total_weight,
    weight_and_divisor,
)


def softmax_cross_entropy(
    logits: Array,
    target: Array,
    *,
    axis: int = -1,
    sample_weight: Array = None,
    class_weight: Array = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    normalize: bool = False,
    reduction: str = "mean",
    return_grad: bool = False,
) -> Any:
    """−Σ t log softmax(logits), whose gradient is s − t.

    `target` holds class indices if it lacks `axis`, and distributions if it has it.

    >>> loss, grad = softmax_cross_entropy([[0.0, 0.0]], [1], return_grad=True)
    >>> print(f"{loss:.4f}", grad)
    0.6931 [[ 0.5 -0.5]]
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must lie in [0, 1], but is {label_smoothing}")
    logits, target, weight, class_weight = as_arrays(
        logits=logits, target=target, sample_weight=sample_weight, class_weight=class_weight
    )
    axis = checked_axis(axis, logits.ndim, "logits")
    batch = without(tuple(logits.shape), axis)
    soft = _is_soft(target, tuple(logits.shape), batch, axis)
    if not soft:
        target = as_indices(target, "target")
    if ignore_index is not None:
        target, weight = _ignoring(ignore_index, target, weight, soft)
    weight, divisor = weight_and_divisor(weight, batch, reduction)
    if class_weight is not None:
        class_weight = _class_weights(class_weight, logits, axis)
        if reduction == "mean":
            divisor = _total_class_weight(class_weight, target, weight, batch, axis)
    operands = (logits, target, weight, divisor, class_weight, float(label_smoothing) or None)
    if soft:
        return formulas.soft_cross_entropy.run(
            *operands, axis=axis, reduction=reduction, return_grad=return_grad, normalize=normalize
        )
    return formulas.index_cross_entropy.run(
        *operands, axis=axis, reduction=reduction, return_grad=return_grad
    )


def binary_cross_entropy(
    logits: Array,
    target: Array,
    *,
    sample_weight: Array = None,
    reduction: str = "mean",
    return_grad: bool = False,
) -> Any:
    """−t log σ(logits) − (1 − t) log(1 − σ(logits)) for each element. Its gradient is σ − t.

    >>> binary_cross_entropy([-20.0, 20.0], [0, 1], reduction="none")
    array([2.06115362e-09, 2.06115362e-09])
    """
    arrays = as_arrays(logits=logits, target=target, sample_weight=sample_weight)
    return _elementwise(formulas.binary_cross_entropy, arrays, reduction, return_grad)


def squared_error(
    prediction: Array,
    target: Array,
    *,
    sample_weight: Array = None,
    reduction: str = "mean",
    return_grad: bool = False,
) -> Any:
    """½(prediction − target)² for each element. Its gradient is prediction − target.

    >>> print(squared_error([1.0, 5.0], [1.0, 2.0]))
    2.25
    """
    arrays = as_arrays(prediction=prediction, target=target, sample_weight=sample_weight)
    return _elementwise(formulas.squared_error, arrays, reduction, return_grad)


def _elementwise(formula: Formula, arrays: list[Array], reduction: str, return_grad: bool) -> Any:
    outputs, target, weight = arrays
    # Comparing (n, 1) with (n,) would broadcast to (n, n), and give a plausible, wrong loss.
    if target.shape != outputs.shape and not stretches_to(target.shape, outputs.shape):
        raise ValueError(
            f"target has shape {tuple(target.shape)}, "
            f"but {formula.parameters[0].name} has shape {tuple(outputs.shape)}"
        )
    weight, divisor = weight_and_divisor(weight, outputs.shape, reduction)
    return formula.run(
        outputs, target, weight, divisor, reduction=reduction, return_grad=return_grad
    )


def _is_soft(target: Array, shape: tuple[int, ...], batch: tuple[int, ...], axis: int) -> bool:
    if target.shape == batch:
        return False
    if (
        target.ndim == len(shape)
        and target.shape[axis] == shape[axis]
        and stretches_to(target.shape, shape)
    ):
        return True
    raise ValueError(
        f"target has shape {tuple(target.shape)}, but logits of shape {shape} need "
        f"class indices of shape {batch} or distributions of shape {shape}"
    )


def _ignoring(index: int, target: Array, weight: Array, soft: bool) -> tuple[Array, Array]:
    """An ignored row gets the first class and no weight."""
    if soft:
        raise ValueError("ignore_index needs class indices, but target holds distributions")
    kept = target != index
    return target * kept, kept if weight is None else lined_up(weight, tuple(target.shape)) * kept


def _class_weights(weights: Array, logits: Array, axis: int) -> Array:
    """Checked, laid along `axis`, and in a type that does not widen the arithmetic."""
    xp, count = namespace(weights), logits.shape[axis]
    if weights.shape != (count,):
        raise ValueError(
            f"class_weight has shape {tuple(weights.shape)}, but there are {count} classes"
        )
    narrow = is_real(logits) and type_name(logits) != "float64"
    weights = xp.astype(weights, xp.float32 if narrow else xp.float64)
    return weights.reshape([-1 if it == axis else 1 for it in range(logits.ndim)])


def _total_class_weight(
    class_weight: Array, target: Array, weight: Array, batch: tuple[int, ...], axis: int
) -> Array:
    """Each row counts for the weight of its class, before any smoothing."""
    xp = namespace(target)
    by_class = class_weight.reshape(-1)
    if target.ndim == len(batch):
        # An index out of range is left for the kernel to report.
        rows = by_class[xp.clip(xp.astype(target, xp.int64), 0, by_class.shape[0] - 1)]
    else:
        shares = xp.moveaxis(xp.astype(target, by_class.dtype, copy=False), axis, -1)
        with np.errstate(all="ignore"):
            rows = (shares @ by_class) / xp.sum(shares, axis=-1)
    return total_weight(rows if weight is None else rows * weight, batch)
