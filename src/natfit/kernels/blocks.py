"""Kernels for training, on a block of rows. They trust their input.

NumPy arrays take the compiled path. Tensors stay on their device and never wait for it.
"""

import math
from typing import Any

import numpy as np

from natfit.arrays import Array, like
from natfit.kernels.backend import Backend, Companion, Data, Index, PerRow, Value
from natfit.kernels.calls import run
from natfit.kernels.formula import Formula, elementwise, formula
from natfit.kernels.formulas import losses
from natfit.kernels.formulas import softmax as formulas

_LOG_OF_FAR = 7.0  # exp(−e⁷) is zero in any precision.


def softmax(logits: Array) -> Array:
    return _run(formulas.softmax, logits)


def log_softmax(logits: Array) -> Array:
    return _run(formulas.log_softmax, logits)


def leader_direction(logits: Array) -> Array:
    """The gradient of the leading class's log odds. Classes that tie for the lead count as one."""
    return _run(_leader_direction, logits)


def sigmoid(logits: Array) -> Array:
    return _run(formulas.sigmoid, logits)


def softmax_cross_entropy(
    logits: Array, target: Array, weight: Array = None
) -> tuple[Array, Array]:
    """Each row's loss and its gradient s − t, both weighted. `target` is (n,) classes or (n, k)."""
    return _run(_against_index if target.ndim == 1 else _against_mass, logits, target, weight)


def binary_cross_entropy(logits: Array, target: Array, weight: Array = None) -> tuple[Array, Array]:
    """Each element's loss and its gradient σ − t, both weighted by row."""
    return _run(_against_probability, logits, target, None if weight is None else weight[:, None])


def powered_exponential(squares: Array, power: float) -> Array:
    """exp(−distance ** power), from squared distances."""
    return _run(_powered_exponential, squares, like([[power / 2]], squares))


def _run(kernel: Formula, *operands: Array) -> Any:
    if isinstance(operands[0], np.ndarray):
        return run(kernel, operands)
    from natfit.kernels import fusion

    return fusion.run(kernel, operands, -1, ())[0]


@formula
def _leader_direction(xp: Backend, logits: Data) -> Value:
    leads = logits == xp.max(logits)
    rivals = formulas.Logits(xp, xp.where(leads, -math.inf, logits))
    share, total = 1 / xp.sum(xp.where(leads, 1.0, 0.0)), xp.sum(rivals.powers)
    direction = xp.where(leads, share, xp.keep(rivals.powers) * (-1 / total))
    return xp.where(rivals.top == -math.inf, 0.0, direction)


@formula
def _against_index(xp: Backend, logits: Data, target: Index, weight: PerRow) -> Value:
    value, gradient = losses.weighted(xp, losses.against_index(xp, logits, target), weight)
    return xp.per_row(value), gradient


@formula
def _against_mass(xp: Backend, logits: Data, target: Companion, weight: PerRow) -> Value:
    value, gradient = losses.weighted(xp, losses.against_mass(xp, logits, target), weight)
    return xp.per_row(value), gradient


@elementwise
def _against_probability(xp: Backend, logits: Data, target: Companion, weight: PerRow) -> Value:
    return losses.weighted(xp, losses.against_probability(xp, logits, target), weight)


@elementwise
def _powered_exponential(xp: Backend, squares: Data, half_power: Companion) -> Value:
    return xp.exp(-xp.exp(xp.minimum(half_power * xp.log(squares), _LOG_OF_FAR)))
