"""Gradients for logits, given the `upstream` gradient of a result, in one fused kernel each."""

import math

from natfit.kernels.backend import Backend, Companion, Data, PerRow, Value
from natfit.kernels.formula import formula
from natfit.kernels.formulas.from_logits import compared, difference
from natfit.kernels.formulas.losses import RowLoss, weighted
from natfit.kernels.formulas.softmax import Logits


@formula
def softmax(xp: Backend, a: Data, upstream: Companion) -> Value:
    row = Logits(xp, a)
    return _pull(xp, row, xp.where(row.powers == 0, 0.0, upstream), None)


@formula
def log_softmax(xp: Backend, a: Data, upstream: Companion) -> Value:
    row = Logits(xp, a)
    return xp.fma(xp.keep(row.powers), -xp.sum(upstream) * row.normaliser(), upstream)


@formula
def logsumexp(xp: Backend, a: Data, upstream: PerRow) -> Value:
    row = Logits(xp, a)
    upstream = xp.where(row.top == -math.inf, 0.0, upstream)
    return _scaled(xp, xp.keep(row.powers), row.normaliser(), upstream)


@formula
def entropy(xp: Backend, p: Data, upstream: PerRow) -> Value:
    row = Logits(xp, p)
    return _pull_levelled(xp, row, -row.shifted, upstream)


@formula
def cross_entropy_for_p(xp: Backend, p: Data, q: Data, upstream: PerRow) -> Value:
    return _pull(xp, Logits(xp, p), -Logits(xp, q).shifted, upstream)


@formula
def kl_divergence_for_p(xp: Backend, p: Data, q: Data, upstream: PerRow) -> Value:
    truth = Logits(xp, p)
    return _pull(xp, truth, truth.shifted - Logits(xp, q).shifted, upstream)


@formula
def surprise_for_q(xp: Backend, p: Data, q: Data, upstream: PerRow) -> Value:
    """q − p, for cross entropy and KL alike."""
    excess = difference(xp, *compared(xp, Logits(xp, p), Logits(xp, q), 1.0))
    return _scaled(xp, excess, -1.0, upstream)


@formula
def js_divergence_for_p(xp: Backend, p: Data, q: Data, upstream: PerRow) -> Value:
    first = Logits(xp, p)
    ratio = compared(xp, first, Logits(xp, q), 1.0)[2]
    log_share = xp.minimum(ratio, 0.0) - xp.log1p(xp.exp(-abs(ratio)))  # log(p / (p + q))
    return _pull(xp, first, 0.5 * log_share, upstream)


@formula
def js_divergence_for_q(xp: Backend, p: Data, q: Data, upstream: PerRow) -> Value:
    return js_divergence_for_p.function(xp, q, p, upstream)


def _pull(xp: Backend, row: Logits, score: Value, upstream: Value) -> Value:
    """The gradient for the logits, given that for the softmax. A masked class has none."""
    # Measured from the likeliest class, a confident row's scores do not cancel with their mean.
    level = xp.max(xp.where(row.is_top, score, -math.inf))
    return _pull_levelled(xp, row, score - level, upstream)


def _pull_levelled(xp: Backend, row: Logits, score: Value, upstream: Value) -> Value:
    score, normaliser = xp.where(row.shifted == -math.inf, 0.0, score), row.normaliser()
    centred = score - xp.sum(row.powers * score) * normaliser
    return _scaled(xp, xp.fma(xp.keep(row.powers), centred, 0.0), normaliser, upstream)


def _scaled(xp: Backend, slope: Value, scale: Value, upstream: Value) -> Value:
    """A row whose result goes unused, such as padding, has no gradient, whatever it holds."""
    return weighted(xp, RowLoss(0.0, slope, scale), upstream)[1]
