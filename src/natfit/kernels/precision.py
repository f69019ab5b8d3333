"""The constants that differ between float32 and float64."""

import math
from collections.abc import Callable
from typing import NamedTuple

from numpy.polynomial import Chebyshev, Polynomial

LN2 = math.log(2)


class Precision(NamedTuple):
    digits: int  # Bits of the fraction.
    bias: int  # Of the exponent.
    ln2: tuple[float, ...]  # In as many parts as it takes to subtract n·ln 2 accurately.
    exp: tuple[float, ...]  # (eʳ − 1) / r in powers of r, for |r| ≤ ½ ln 2.
    excess: tuple[float, ...]  # (e⁻ʳ − 1 + r) / r² in powers of r, for |r| ≤ 1.
    atanh: tuple[float, ...]  # 2 (atanh s − s) / s³ in powers of s², for |s| ≤ 0.2.

    @property
    def epsilon(self) -> float:
        return 2.0**-self.digits

    @property
    def smallest(self) -> float:
        """The smallest number that has all its digits."""
        return 2.0 ** (1 - self.bias)

    @property
    def lift(self) -> float:
        """A power of two that lifts any probability far from both underflow and overflow."""
        return 2.0 ** (self.bias // 2)


def _economise(
    taylor: Callable[[int], float], low: float, high: float, terms: int
) -> tuple[float, ...]:
    """The first terms of a series in Chebyshev's basis: nearly the best fit on [low, high]."""
    series = Polynomial([taylor(power) for power in range(terms + 4)])
    shortened = series.convert(kind=Chebyshev, domain=(low, high)).truncate(terms)
    return tuple(map(float, shortened.convert(kind=Polynomial).coef))


def _precision(
    digits: int, bias: int, ln2: tuple[float, ...], *, exp: int, excess: int, atanh: int
) -> Precision:
    return Precision(
        digits,
        bias,
        ln2,
        _economise(lambda k: 1 / math.factorial(k + 1), -LN2 / 2, LN2 / 2, exp),
        _economise(lambda k: (-1) ** k / math.factorial(k + 2), -1.0, 1.0, excess),
        _economise(lambda k: 2 / (2 * k + 3), 0.0, 0.04, atanh),
    )


PRECISIONS = {
    "float32": _precision(23, 127, (LN2,), exp=5, excess=7, atanh=3),
    "float64": _precision(
        52, 1023, (0.693359375, -2.1219444005469057e-4), exp=10, excess=13, atanh=7
    ),
}

EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
