"""Softmax and its relatives."""

import math

from natfit.kernels.backend import Backend, Companion, Data, Value
from natfit.kernels.formula import elementwise, formula
from natfit.kernels.formulas.checks import reject_negative


class Logits:
    """A row of logits, measured from its largest."""

    def __init__(self, xp: Backend, logits: Value) -> None:
        self._xp = xp
        self.logits = logits
        self.top = xp.max(logits)
        self.is_top = logits == self.top
        # Not plain subtraction, so that +inf logits are level with each other.
        self.shifted = xp.where(self.is_top, 0.0, logits - self.top)
        self.powers = xp.exp(self.shifted)

    def rest(self, *, alone: bool = False) -> Value:
        """Σ powers − 1. The 1 is never added, so it cannot swamp a tiny tail.

        If it is wanted `alone`, without the powers, there is a shorter way to it.
        """
        xp = self._xp
        if alone:
            lesser = xp.exp(xp.where(self.is_top, -math.inf, self.logits - self.top))
        else:
            lesser = xp.where(self.is_top, 0.0, self.powers)
        return xp.sum(lesser) + (xp.sum(xp.where(self.is_top, 1.0, 0.0)) - 1)

    def normaliser(self) -> Value:
        """What turns the powers into the softmax."""
        return self.if_defined(1 / self._xp.sum(self.powers))

    def if_defined(self, value: Value) -> Value:
        """NaN where every class is masked, since such a row is no distribution."""
        return self._xp.where(self.top == -math.inf, math.nan, value)


@formula
def softmax(xp: Backend, a: Data) -> Value:
    row = Logits(xp, a)
    return xp.keep(row.powers) * row.normaliser()


@formula
def log_softmax(xp: Backend, a: Data) -> Value:
    row = Logits(xp, a)
    return row.shifted - row.if_defined(xp.log1p(row.rest(alone=True)))


@formula
def logsumexp(xp: Backend, a: Data) -> Value:
    row = Logits(xp, a)
    return xp.per_row(row.top + xp.log1p(xp.maximum(row.rest(alone=True), 0.0)))


@formula
def weighted_logsumexp(xp: Backend, a: Data, weights: Companion) -> Value:
    reject_negative(xp, weights)
    row = Logits(xp, xp.where(weights == 0, -math.inf, a))
    head = xp.sum(xp.where(row.is_top, weights, 0.0))
    # A large weight can make up for a power that would underflow, so that is taken in quarters.
    is_deep = row.shifted < math.log(xp.precision.smallest)
    root = xp.exp(row.shifted * xp.where(is_deep, 0.25, 1.0))
    again = xp.where(is_deep, root, 1.0)
    terms = weights * root * again * again * again
    tail, lift = xp.sum(xp.where(row.is_top, 0.0, terms)), xp.precision.lift
    total = head + tail
    overflowed = xp.log(xp.sum(terms * (1 / lift))) + math.log(lift)
    plain = xp.where(total == math.inf, overflowed, xp.log(total))
    near_one = (head >= 1) & (total < 2)
    return xp.per_row(row.top + xp.where(near_one, xp.log1p(head - 1 + tail), plain))


@elementwise
def sigmoid(xp: Backend, a: Data) -> Value:
    tail = xp.exp(-abs(a))
    return xp.where(a > 0, 1.0, tail) / (1 + tail)
