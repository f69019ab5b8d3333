"""Softmax and its relatives.

A −inf logit is a masked class, and +inf logits share all the mass. NaN spoils its own row only.
"""

import numpy as np

from natfit.arrays import Array, namespace
from natfit.kernels import jacobian, run, run_into
from natfit.kernels.axes import Axes, sorted_axes
from natfit.kernels.formulas import softmax as formulas
from natfit.kernels.inputs import as_arrays
from natfit.kernels.operands import check_out, checked_axis


def softmax(a: Array, axis: Axes = -1, *, out: Array = None) -> Array:
    """exp(a) / Σ exp(a) along `axis`. `out` may be `a` itself.

    >>> softmax([0.0, 0.0, float("-inf")])
    array([0.5, 0.5, 0. ])
    """
    if out is None:
        return run(formulas.softmax, (a,), axis)
    return run_into(out, formulas.softmax, a, axis)


def log_softmax(a: Array, axis: Axes = -1, *, out: Array = None) -> Array:
    """a − log Σ exp(a) along `axis`. `out` may be `a` itself.

    >>> log_softmax([50.0, 0.0])
    array([-1.92874985e-22, -5.00000000e+01])
    """
    if out is None:
        return run(formulas.log_softmax, (a,), axis)
    return run_into(out, formulas.log_softmax, a, axis)


def logsumexp(
    a: Array, axis: Axes = -1, *, keepdims: bool = False, weights: Array = None, out: Array = None
) -> Array:
    """log Σ weights·exp(a) along `axis`. The weights broadcast, and cannot be negative.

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


def softmax_jacobian(a: Array, axis: int = -1) -> Array:
    """∂sᵢ/∂aⱼ = sᵢ(δᵢⱼ − sⱼ). `axis` is replaced by two axes at the end, for i and j.

    >>> softmax_jacobian([0.0, 0.0])
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    """
    if type(a) is not np.ndarray:
        (a,) = as_arrays(a=a)
    if checked_axis(axis, a.ndim, "a") != a.ndim - 1:
        a = namespace(a).moveaxis(a, axis, -1)
    return jacobian.softmax_jacobian(a)
