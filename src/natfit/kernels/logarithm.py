"""The logarithm of a ratio, without forming the ratio.

With a/b = 2ⁿ (1 + s)/(1 − s) and |s| ≤ 0.2, log(a/b) = n ln 2 + 2s + (a short series in s³).
That cannot overflow, and when a and b are close it is as exact as their difference. Both must be
positive, have all their digits, and lie below a quarter of the largest float.
"""

from typing import NamedTuple

from natfit.kernels.backend import Backend, Value
from natfit.kernels.precision import LN2


class _Ratio(NamedTuple):
    aligned: Value  # b·2ⁿ
    gap: Value  # a − b·2ⁿ
    s: Value
    rest: Value  # log(a/b) − 2s


def log_ratio(xp: Backend, a: Value, b: Value, difference: Value = None) -> Value:
    """log(a/b). Give a − b as `difference` if it is known better than a and b are."""
    ratio = _split(xp, a, b, difference)
    return xp.fma(ratio.s, 2.0, ratio.rest)


def divergence(xp: Backend, a: Value, b: Value, difference: Value = None) -> Value:
    """a·log(a/b) − a + b, which is never negative, with its cancellation done on paper."""
    ratio = _split(xp, a, b, difference)
    return xp.fma(a, ratio.rest, xp.fma(ratio.s, ratio.gap, b - ratio.aligned))


def _split(xp: Backend, a: Value, b: Value, difference: Value) -> _Ratio:
    digits = xp.precision.digits
    # A float's bits are nearly its logarithm, so their difference rounds to n·2^digits.
    step = (xp.bits(a) - (xp.bits(b) - (1 << (digits - 1)))) & -(1 << digits)
    aligned = xp.from_bits(xp.bits(b) + step)
    gap = a - aligned if difference is None else xp.where(step == 0, difference, a - aligned)
    s = gap / (a + aligned)
    square = s * s
    series = xp.polynomial(xp.precision.atanh, square) * (square * s)
    octave = 1 << digits % 32  # In the high word.
    return _Ratio(aligned, gap, s, xp.fma(xp.high_word(step), LN2 / octave, series))
