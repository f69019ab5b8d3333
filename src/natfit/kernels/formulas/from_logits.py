"""Entropy and the divergences of softmax(p) and softmax(q), without forming either."""

import math

from natfit.kernels.backend import Backend, Data, PerRow, Value
from natfit.kernels.formula import formula
from natfit.kernels.formulas.information import Pair, in_units, jensen_shannon, without_mismatch
from natfit.kernels.formulas.softmax import Logits
from natfit.kernels.precision import LN2


@formula
def entropy(xp: Backend, p: Data, unit: PerRow) -> Value:
    row = Logits(xp, p)
    return in_units(xp, _cross_entropy(xp, row, row), unit)


@formula
def cross_entropy(xp: Backend, p: Data, q: Data, unit: PerRow) -> Value:
    return in_units(xp, _cross_entropy(xp, Logits(xp, p), Logits(xp, q)), unit)


@formula
def kl_divergence(xp: Backend, p: Data, q: Data, unit: PerRow) -> Value:
    truth = Logits(xp, p)
    p, q, ratio = compared(xp, truth, Logits(xp, q), 1.0)
    # Each term is p·log(p/q) − p + q, which is never negative.
    is_close = abs(ratio) < 1
    close = p * ratio * ratio * xp.polynomial(xp.precision.excess, ratio)
    terms = xp.where(is_close, close, _expected(xp, p, truth, ratio - 1) + q)
    mismatch = xp.sum(xp.where(is_close, p * ratio - close, p - q))
    return in_units(xp, without_mismatch(xp, xp.sum(terms), mismatch), unit)


@formula
def js_divergence(xp: Backend, p: Data, q: Data, unit: PerRow) -> Value:
    p, q, ratio = compared(xp, Logits(xp, p), Logits(xp, q), xp.precision.lift)
    pair = Pair(p, q, difference(xp, p, q, ratio), 1 / xp.precision.lift)
    return in_units(xp, jensen_shannon(xp, pair), unit)


def difference(xp: Backend, p: Value, q: Value, ratio: Value) -> Value:
    """p − q, taken from the log of their ratio where they are close."""
    close = q * ratio * xp.polynomial(xp.precision.exp, ratio)
    return xp.where(abs(ratio) < LN2 / 2, close, p - q)


def _cross_entropy(xp: Backend, truth: Logits, model: Logits) -> Value:
    shortfall = xp.sum(_expected(xp, truth.powers, truth, -model.shifted))
    nats = shortfall / (1 + truth.rest()) + xp.log1p(model.rest())
    return truth.if_defined(model.if_defined(nats))


def _expected(xp: Backend, mass: Value, row: Logits, cost: Value) -> Value:
    """mass·cost. A masked class costs nothing, but one whose mass merely underflowed can."""
    return xp.where(row.shifted == -math.inf, 0.0, xp.where(cost == math.inf, cost, mass * cost))


def compared(xp: Backend, first: Logits, second: Logits, lift: float) -> tuple[Value, Value, Value]:
    """Both softmaxes times `lift`, and the log of their ratio, exact even where it is tiny."""
    (p, p_lost, p_log), (q, q_lost, q_log) = (_expanded(xp, row, lift) for row in (first, second))
    return p, q, (first.shifted - second.shifted - (p_log - q_log)) + (p_lost - q_lost)


def _expanded(xp: Backend, row: Logits, lift: float) -> tuple[Value, Value, Value]:
    """The softmax times `lift`, what rounding took from the shifted logits, and log Σ powers."""
    taken = row.shifted - row.logits  # Knuth's two-sum.
    lost = (row.logits - (row.shifted - taken)) - (row.top + taken)
    lost = xp.where(lost == lost, lost, 0.0)
    rest = row.if_defined(row.rest())
    return xp.fma(row.powers, lost, row.powers) * (lift / (1 + rest)), lost, xp.log1p(rest)
