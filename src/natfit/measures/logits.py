"""Softmax and its relatives."""

import numpy as np

from natfit.arrays import Array, namespace
from natfit.kernels import jacobian, run, run_into
from natfit.kernels.axes import Axes, sorted_axes
from natfit.kernels.formulas import softmax as formulas
from natfit.kernels.inputs import as_arrays
from natfit.kernels.operands import check_out, checked_axis
from natfit.measures.parameters import described


@described
def softmax(a: Array, axis: Axes = -1, *, out: Array = None) -> Array:
    """Turn each row of logits into probabilities, exp(a) / Σ exp(a).

    Parameters
    ----------
    {shared}

    Returns
    -------
    array or tensor
        Of the same shape as `a`. Each row sums to 1.

    Examples
    --------
    >>> softmax([0.0, 0.0, float("-inf")])
    array([0.5, 0.5, 0. ])
    """
    if out is None:
        return run(formulas.softmax, (a,), axis)
    return run_into(out, formulas.softmax, a, axis)


@described
def log_softmax(a: Array, axis: Axes = -1, *, out: Array = None) -> Array:
    """The logarithm of the softmax, a − log Σ exp(a), with its tails kept exact.

    Parameters
    ----------
    {shared}

    Returns
    -------
    array or tensor
        Of the same shape as `a`.

    Examples
    --------
    >>> log_softmax([50.0, 0.0])
    array([-1.92874985e-22, -5.00000000e+01])
    """
    if out is None:
        return run(formulas.log_softmax, (a,), axis)
    return run_into(out, formulas.log_softmax, a, axis)


@described
def logsumexp(
    a: Array, axis: Axes = -1, *, keepdims: bool = False, weights: Array = None, out: Array = None
) -> Array:
    """The logarithm of a sum of exponentials, log Σ weights·exp(a), without overflow.

    Parameters
    ----------
    {shared}
    keepdims : bool, default=False
        Whether to keep the summed axes, with a length of 1.
    weights : array_like or tensor, optional
        Factors of zero or more, which broadcast with `a`. A weight of 0 masks its class.

    Returns
    -------
    array or tensor
        One value for each row.

    Examples
    --------
    >>> print(f"{logsumexp([0.0, -50.0]):.4e}")
    1.9287e-22
    """
    if weights is None:
        result = run(formulas.logsumexp, (a,), axis)
    else:
        result = run(formulas.weighted_logsumexp, (a, weights), axis)
    if keepdims:
        for it in sorted_axes(axis, max(np.ndim(a), np.ndim(weights))):
            result = namespace(result).expand_dims(result, axis=it)
    if out is None:
        return result
    check_out(out, result)
    out[...] = result
    return out


@described
def softmax_jacobian(a: Array, axis: int = -1) -> Array:
    """The derivatives of the softmax s with respect to its logits, ∂sᵢ/∂aⱼ = sᵢ(δᵢⱼ − sⱼ).

    Parameters
    ----------
    {shared}
    axis : int, default=-1
        The axis that each row lies along.

    Returns
    -------
    array or tensor
        A matrix for each row. `axis` is removed, and two axes are added at the end, for i and j.

    Examples
    --------
    >>> softmax_jacobian([0.0, 0.0])
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    """
    if type(a) is not np.ndarray:
        (a,) = as_arrays(a=a)
    if checked_axis(axis, a.ndim, "a") != a.ndim - 1:
        a = namespace(a).moveaxis(a, axis, -1)
    return jacobian.softmax_jacobian(a)
