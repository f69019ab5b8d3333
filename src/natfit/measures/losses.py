"""Losses on raw outputs, each with its gradient from the same pass."""

from typing import Any

import numpy as np

from natfit.arrays import Array, namespace
from natfit.kernels import run
from natfit.kernels.formulas import losses as formulas
from natfit.kernels.inputs import as_arrays, as_indices
from natfit.kernels.operands import Domain, checked_axis
from natfit.measures.parameters import described
from natfit.measures.weights import divisor, lined_up


@described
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
    """The classification loss −Σ t log softmax(logits), computed from the logits.

    Parameters
    ----------
    logits : array_like or tensor
        A row of logits for each sample.
    target : array_like or tensor
        Class indices if it lacks `axis`, or distributions t over the classes if it has that axis.
    axis : int, default=-1
        The axis that the classes lie along.
    class_weight : array_like or tensor, optional
        A weight w for each class. The loss becomes −Σ w t log softmax(logits).
    label_smoothing : float, default=0.0
        The share of each target that is spread evenly over all the classes.
    ignore_index : int, optional
        Samples with this class index get no weight.
    {shared}

    Returns
    -------
    loss : array or tensor
        One number, or each sample's loss if `reduction` is "none".
    grad : array or tensor
        The gradient of `loss`, returned only with `return_grad`. For one sample it is softmax − t.

    Examples
    --------
    >>> loss, grad = softmax_cross_entropy([[0.0, 0.0]], [1], return_grad=True)
    >>> print(f"{loss:.4f}", grad)
    0.6931 [[ 0.5 -0.5]]
    """
    if not type(logits) is type(target) is np.ndarray:
        logits, target = as_arrays(logits=logits, target=target)
        if target is None:
            raise TypeError("target must hold real numbers, not None")
    if type(axis) is not int:  # The classes lie along just one.
        axis = checked_axis(axis, logits.ndim, "logits")
    smoothing = _smoothing(label_smoothing) if label_smoothing else None
    operands: tuple[Array, ...]
    if sample_weight is None and class_weight is None and ignore_index is None:
        operands = (logits, target, None, None, None, smoothing)
    else:
        weights = (sample_weight, class_weight, ignore_index)
        operands = (*_weighted_classes(logits, target, *weights, axis, reduction), smoothing)
    if target.ndim < logits.ndim:
        return run(formulas.index_cross_entropy, operands, axis, (reduction, return_grad))
    return run(formulas.soft_cross_entropy, operands, axis, (reduction, return_grad, normalize))


@described
def binary_cross_entropy(
    logits: Array,
    target: Array,
    *,
    sample_weight: Array = None,
    reduction: str = "mean",
    return_grad: bool = False,
) -> Any:
    """The loss −t log σ(a) − (1 − t) log(1 − σ(a)) of each logit a, where σ is the sigmoid.

    Parameters
    ----------
    logits : array_like or tensor
        The log odds. Each element is a sample.
    target : array_like or tensor
        The true values t, from 0 to 1. It may broadcast to `logits`, but not enlarge it.
    {shared}

    Returns
    -------
    loss : array or tensor
        One number, or each sample's loss if `reduction` is "none".
    grad : array or tensor
        The gradient of `loss`, returned only with `return_grad`. For one sample it is σ(a) − t.

    Examples
    --------
    >>> binary_cross_entropy([-20.0, 20.0], [0, 1], reduction="none")
    array([2.06115362e-09, 2.06115362e-09])
    """
    operands = _weighted(logits, target, sample_weight, reduction)
    return run(formulas.binary_cross_entropy, operands, -1, (reduction, return_grad))


@described
def squared_error(
    prediction: Array,
    target: Array,
    *,
    sample_weight: Array = None,
    reduction: str = "mean",
    return_grad: bool = False,
) -> Any:
    """Half the squared difference, ½(z − t)², between each prediction z and its target t.

    Parameters
    ----------
    prediction : array_like or tensor
        The predicted values. Each element is a sample.
    target : array_like or tensor
        The true values. It may broadcast to `prediction`, but not enlarge it.
    {shared}

    Returns
    -------
    loss : array or tensor
        One number, or each sample's loss if `reduction` is "none".
    grad : array or tensor
        The gradient of `loss`, returned only with `return_grad`. For one sample it is z − t.

    Examples
    --------
    >>> print(squared_error([1.0, 5.0], [1.0, 2.0]))
    2.25
    """
    operands = _weighted(prediction, target, sample_weight, reduction)
    return run(formulas.squared_error, operands, -1, (reduction, return_grad))


def _weighted(prediction: Array, target: Array, weight: Array, reduction: str) -> tuple[Array, ...]:
    if weight is None:
        return prediction, target, None, None
    prediction, target, weight = as_arrays(
        prediction=prediction, target=target, sample_weight=weight
    )
    batch = tuple(prediction.shape)
    weight = lined_up(weight, batch)
    return prediction, target, weight, divisor(weight, batch, reduction)


def _smoothing(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"label_smoothing must lie in [0, 1], but is {share}")
    return float(share)


def _weighted_classes(
    logits: Array,
    target: Array,
    weight: Array,
    class_weight: Array,
    ignore_index: int | None,
    axis: int,
    reduction: str,
) -> tuple[Array, ...]:
    """The logits, the target, the rows' weights, their total, and the class weights."""
    logits, target, weight, class_weight = as_arrays(
        logits=logits, target=target, sample_weight=weight, class_weight=class_weight
    )
    soft = target.ndim >= logits.ndim
    target = target if soft else as_indices(target, "target")
    formula = formulas.soft_cross_entropy if soft else formulas.index_cross_entropy
    domain = formula.domain((logits, target, None, None, None, None), axis)
    weight = None if weight is None else lined_up(weight, domain.batch)
    if ignore_index is not None:
        if soft:
            raise ValueError("ignore_index needs class indices, but target holds distributions")
        xp = namespace(target)
        kept = xp.astype(target, xp.int64, copy=False) != ignore_index  # A narrow type would wrap.
        target, weight = target * kept, kept if weight is None else weight * kept
    counted = weight
    if class_weight is not None:
        class_weight = _along_the_rows(class_weight, domain)
        if reduction == "mean":
            counted = _weight_of_each_row(class_weight, target, axis)
            counted = counted if weight is None else counted * weight
    return logits, target, weight, divisor(counted, domain.batch, reduction), class_weight


def _along_the_rows(class_weight: Array, domain: Domain) -> Array:
    xp = namespace(class_weight)
    if tuple(class_weight.shape) != (domain.length,):
        raise ValueError(
            f"class_weight has shape {tuple(class_weight.shape)}, "
            f"but there are {domain.length} classes"
        )
    shape = [size if axis == domain.axis else 1 for axis, size in enumerate(domain.shape)]
    return xp.astype(class_weight, getattr(xp, domain.working)).reshape(shape)


def _weight_of_each_row(class_weight: Array, target: Array, axis: int) -> Array:
    """A row counts for the weight of its class, before any smoothing."""
    if target.ndim == class_weight.ndim:
        return run(formulas.mean_class_weight, (target, class_weight), axis)
    xp, by_class = namespace(target), class_weight.reshape(-1)
    # An index out of range is left for the kernel to report.
    return by_class[xp.clip(xp.astype(target, xp.int64), 0, len(by_class) - 1)]
