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
    truth, model = Logits(xp, p), Logits(xp, q)
    ratio = _log_ratio(xp, p, q, truth, model)
    p, q = _probabilities(truth), _probabilities(model)
    # Each term is p·log(p/q) − p + q, which is never negative.
    is_close = abs(ratio) < 1
    close = p * ratio * ratio * xp.polynomial(xp.precision.excess, ratio)
    terms = xp.where(is_close, close, _expected(xp, p, truth, ratio - 1) + q)
    mismatch = xp.sum(xp.where(is_close, p * ratio - close, p - q))
    return in_units(xp, without_mismatch(xp, xp.sum(terms), mismatch), unit)


@formula
def js_divergence(xp: Backend, p: Data, q: Data, unit: PerRow) -> Value:
    first, second, lift = Logits(xp, p), Logits(xp, q), xp.precision.lift
    ratio = _log_ratio(xp, p, q, first, second)
    p, q = _probabilities(first, lift), _probabilities(second, lift)
    close = q * ratio * xp.polynomial(xp.precision.exp, ratio)
    difference = xp.where(abs(ratio) < LN2 / 2, close, p - q)
    return in_units(xp, jensen_shannon(xp, Pair(p, q, difference, lift)), unit)


def _cross_entropy(xp: Backend, truth: Logits, model: Logits) -> Value:
    shortfall = xp.sum(_expected(xp, truth.powers, truth, -model.shifted))
    nats = shortfall / (1 + truth.rest()) + xp.log1p(model.rest())
    return truth.if_defined(model.if_defined(nats))


def _probabilities(row: Logits, level: float = 1.0) -> Value:
    return row.powers * row.if_defined(level / (1 + row.rest()))


def _expected(xp: Backend, mass: Value, row: Logits, cost: Value) -> Value:
    """mass·cost. A masked class costs nothing, but one whose mass merely underflowed can."""
    return xp.where(row.shifted == -math.inf, 0.0, xp.where(cost == math.inf, cost, mass * cost))


def _log_ratio(xp: Backend, p: Value, q: Value, first: Logits, second: Logits) -> Value:
    """log softmax(p) − log softmax(q), exact even where it is far smaller than either."""
    offset = xp.log1p(first.rest()) - xp.log1p(second.rest())
    lost = _lost(xp, p, first) - _lost(xp, q, second)
    return (first.shifted - second.shifted - offset) + lost


def _lost(xp: Backend, logits: Value, row: Logits) -> Value:
    """What rounding took from the shifted logits, by Knuth's two-sum."""
    taken = row.shifted - logits
    lost = (logits - (row.shifted - taken)) - (row.top + taken)
    return xp.where(lost == lost, lost, 0.0)
