"""Entropy and the divergences, from probabilities. Each divides its operands by their sums."""

import math
from functools import partial
from typing import NamedTuple

from natfit.kernels.backend import Backend, Data, PerRow, Value
from natfit.kernels.formula import elementwise, formula
from natfit.kernels.formulas.checks import checked_sum
from natfit.kernels.logarithm import divergence
from natfit.kernels.precision import LN2

_LIKELY = 0.75  # Above this, log q is within reach of the series in `_log_close`.
_MOST_CANCELLED = 0.25  # The share of a sum that one-pass KL may subtract. More would lose digits.
_ROUNDING_NOISE = 16  # In epsilons of a sum. A divergence below that is reported as 0.


class Pair(NamedTuple):
    """Two distributions, lifted to a common sum that keeps them clear of underflow."""

    p: Value
    q: Value
    difference: Value  # p − q, to more digits than subtracting them would give.
    scale: Value  # Turns those three back into probabilities.


@elementwise
def surprisal(xp: Backend, p: Data, unit: PerRow) -> Value:
    xp.reject(p < 0, p, "is {:.6g}, but a probability cannot be negative", p)
    return in_units(xp, 0.0 - xp.log(p), unit)


@formula
def entropy(xp: Backend, p: Data, unit: PerRow, *, normalize: bool) -> Value:
    p = _nearly_normalised(xp, p, normalize)
    return in_units(xp, _cross_entropy(xp, p, p), unit)


@formula
def cross_entropy(xp: Backend, p: Data, q: Data, unit: PerRow, *, normalize: bool) -> Value:
    p, q = (_nearly_normalised(xp, x, normalize) for x in (p, q))
    return in_units(xp, _cross_entropy(xp, p, q), unit)


def _kl_in_one_pass(xp: Backend, p: Value, q: Value, unit: Value, *, normalize: bool) -> Value:
    """With sums P and Q, and d(a, b) = a·log(a/b) − a + b, it is (Σ d(p, q) − d(P, Q)) / P."""
    if normalize:
        return kl_divergence.function(xp, p, q, unit, normalize=True)
    lift, p_total, q_total = xp.precision.lift, _total(xp, p, False), _total(xp, q, False)
    a, b = (xp.fma(x, lift, xp.precision.smallest / xp.precision.epsilon) for x in (p, q))
    summed = xp.sum(xp.where((q == 0) & (p > 0), math.inf, divergence(xp, a, b))) * (1 / lift)
    mismatch = xp.sum(p - q)
    s = mismatch / (p_total + q_total)
    of_sums = s * xp.fma(p_total * s * s, xp.polynomial(xp.precision.atanh, s * s), mismatch)
    xp.reject(
        of_sums > _MOST_CANCELLED * summed, p, "differs from q in little but its sum", mismatch
    )
    return in_units(xp, (summed - of_sums) / p_total, unit)


@partial(formula, shortcut=_kl_in_one_pass)
def kl_divergence(xp: Backend, p: Data, q: Data, unit: PerRow, *, normalize: bool) -> Value:
    pair = _pair(xp, p, q, normalize)
    terms = divergence(xp, _floored(xp, pair.p), _floored(xp, pair.q), pair.difference)
    terms = xp.where((q == 0) & (p > 0), math.inf, terms)
    nats = without_mismatch(xp, xp.sum(terms) * pair.scale, xp.sum(pair.difference) * pair.scale)
    return in_units(xp, nats, unit)


@formula
def js_divergence(xp: Backend, p: Data, q: Data, unit: PerRow, *, normalize: bool) -> Value:
    return in_units(xp, jensen_shannon(xp, _pair(xp, p, q, normalize)), unit)


def jensen_shannon(xp: Backend, pair: Pair) -> Value:
    p, q, half = _floored(xp, pair.p), _floored(xp, pair.q), 0.5 * pair.difference
    middle = 0.5 * (p + q)
    terms = divergence(xp, p, middle, half) + divergence(xp, q, middle, -half)
    nats = without_mismatch(xp, 0.5 * xp.sum(terms) * pair.scale, xp.sum(half) * pair.scale)
    return xp.minimum(nats, LN2)


def without_mismatch(xp: Backend, summed: Value, mismatch: Value) -> Value:
    """Rounding leaves two rows' sums a `mismatch` apart, which adds half its square to `summed`."""
    nats = summed - 0.5 * mismatch * mismatch
    return xp.where(nats < _ROUNDING_NOISE * xp.precision.epsilon * summed, 0.0, nats)


def in_units(xp: Backend, nats: Value, unit: Value) -> Value:
    return xp.per_row(nats if unit is None else nats * unit)


def _total(xp: Backend, operand: Value, normalize: bool) -> Value:
    return checked_sum(xp, operand, normalize, advice="; for logits, pass from_logits=True")


def _nearly_normalised(xp: Backend, operand: Value, normalize: bool) -> Value:
    """A row that already sums to nearly 1 is left alone, which saves a pass."""
    total = _total(xp, operand, normalize)
    return operand / total if normalize else operand


def _cross_entropy(xp: Backend, p: Value, q: Value) -> Value:
    """H(p, q), in one pass over rows that sum to nearly 1.

    The log of a q close to 1 is decided by the small entries beside it, so it is taken from them.
    """
    likely = q > _LIKELY
    p_total, q_total = xp.sum(p), xp.sum(q)
    p_unlikely, q_unlikely = xp.where(likely, 0.0, p), xp.where(likely, 0.0, q)
    p_rest, q_rest = xp.sum(p_unlikely), xp.sum(q_unlikely)
    logs = xp.sum(xp.xlogy(p_unlikely, q, q_may_rule_out=p is not q))
    head = (p_total - p_rest) * _log_close(xp, q_rest, 2 * q_total - q_rest)
    tail = p_rest * _log_close(xp, q_total - 1, q_total + 1) - logs
    return (head + tail) / p_total


def _log_close(xp: Backend, difference: Value, total: Value) -> Value:
    """log(a/b) from a − b and a + b, where the two are within a factor of 1.5."""
    s = difference / total
    return s * xp.fma(s * s, xp.polynomial(xp.precision.atanh, s * s), 2.0)


def _pair(xp: Backend, p: Value, q: Value, normalize: bool) -> Pair:
    """Each row is multiplied by the other's sum. Unlike a quotient, a product can be kept exact."""
    p_total, q_total = _total(xp, p, normalize), _total(xp, q, normalize)
    p_factor, q_factor = q_total * xp.precision.lift, p_total * xp.precision.lift
    if normalize:  # Counts may be of any size, so powers of two keep the factors in range.
        p_size, q_size = _power_of_two(xp, p_total), _power_of_two(xp, q_total)
        lift = xp.precision.lift * xp.minimum(xp.precision.lift * xp.minimum(p_size, q_size), 1.0)
        p_factor, q_factor = q_total / q_size * (lift / p_size), p_total / p_size * (lift / q_size)
    difference = xp.cross_difference(p, p_factor, q, q_factor)
    return Pair(p * p_factor, q * q_factor, difference, 1 / (p_total * p_factor))


def _power_of_two(xp: Backend, x: Value) -> Value:
    """The largest that is not above `x`."""
    exponent = xp.from_bits(xp.bits(x) & -(1 << xp.precision.digits))
    return xp.maximum(exponent, xp.precision.smallest)


def _floored(xp: Backend, lifted: Value) -> Value:
    """Zero raised to where it has a logarithm, but still below any probability that was lifted."""
    return xp.maximum(lifted, xp.precision.smallest / xp.precision.epsilon)
