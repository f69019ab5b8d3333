"""The operations in which formulas are written, and the roles that their operands play.

A formula is array code for one batch of rows. `Portable` runs it as it stands, on any array
library. `Tracer` records it for the compiler. Both give the meanings stated here.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum
from typing import Annotated, Any, TypeAlias

from natfit.kernels.precision import Precision

# Terms. Two short chains overlap where a long one waits, but cost a product more.
_LONGEST_CHAIN = 6


class Role(Enum):
    DATA = "runs along the rows, and decides the precision of the result"
    COMPANION = "runs along the rows, and may widen the arithmetic but not the result"
    TARGET = "is a companion that must match the data, not stretch it"
    PER_ROW = "is one number for each row"
    INDEX = "is one column number for each row"


# An array, a node of a traced graph or a number, with the usual operators.
Value: TypeAlias = Any
Data: TypeAlias = Annotated[Any, Role.DATA]
Companion: TypeAlias = Annotated[Any, Role.COMPANION]
Target: TypeAlias = Annotated[Any, Role.TARGET]
PerRow: TypeAlias = Annotated[Any, Role.PER_ROW]
Index: TypeAlias = Annotated[Any, Role.INDEX]


class Backend(ABC):
    precision: Precision
    length: Value  # Of a row.
    uniform: Value  # 1 / length
    count: Value  # Of rows.

    @abstractmethod
    def where(self, condition: Value, chosen: Value, otherwise: Value) -> Value: ...

    @abstractmethod
    def fma(self, a: Value, b: Value, c: Value) -> Value:
        """a·b + c, rounded once where the hardware can."""

    @abstractmethod
    def cross_difference(self, a: Value, b: Value, c: Value, d: Value) -> Value:
        """a·b − c·d, with all its digits even where the two nearly cancel."""

    @abstractmethod
    def exp(self, x: Value) -> Value:
        """eˣ, for x no larger than half the exponent's bias."""

    @abstractmethod
    def log(self, x: Value) -> Value:
        """For x ≥ 0."""

    @abstractmethod
    def log1p(self, x: Value) -> Value:
        """log(1 + x) for finite x ≥ 0."""

    @abstractmethod
    def xlogy(self, p: Value, q: Value, *, q_may_rule_out: bool) -> Value:
        """p·log q for probabilities, with 0·log 0 = 0. Say whether q can be 0 where p is not."""

    @abstractmethod
    def bits(self, x: Value) -> Value:
        """The same bits as a signed integer."""

    @abstractmethod
    def from_bits(self, bits: Value) -> Value: ...

    @abstractmethod
    def high_word(self, integer: Value) -> Value:
        """The highest 32 bits of an integer, as a float."""

    @abstractmethod
    def sum(self, x: Value) -> Value:
        """The sum along each row. It broadcasts back along the row."""

    @abstractmethod
    def max(self, x: Value) -> Value:
        """As `sum`. It may pass over NaN."""

    @abstractmethod
    def min(self, x: Value) -> Value:
        """As `sum`. It may pass over NaN."""

    @abstractmethod
    def one_hot(self, index: Value) -> Value:
        """True in the column that `index` names."""

    @abstractmethod
    def keep(self, x: Value) -> Value:
        """`x`, marked as cheaper to park in the output than to compute again."""

    @abstractmethod
    def per_row(self, x: Value) -> Value:
        """A result that has one number for each row."""

    @abstractmethod
    def total(self, x: Value, divisor: Value = None) -> Value:
        """A result that is the sum of one number for each row, over a divisor common to all."""

    @abstractmethod
    def reject(self, rejected: Value, operand: Value, message: str, shown: Value) -> None:
        """Raise ValueError if any row is `rejected`. `message` has one field, for `shown`."""

    @abstractmethod
    def epsilon(self, operand: Value) -> float:
        """The machine epsilon of the type in which the caller holds `operand`."""

    def maximum(self, a: Value, b: Value) -> Value:
        """NaN in `a` is passed on."""
        return self.where(a < b, b, a)

    def minimum(self, a: Value, b: Value) -> Value:
        """NaN in `a` is passed on."""
        return self.where(a > b, b, a)

    def polynomial(self, coefficients: Sequence[float], x: Value) -> Value:
        if len(coefficients) > _LONGEST_CHAIN:
            even, odd = (self.polynomial(coefficients[n::2], x * x) for n in (0, 1))
            return self.fma(x, odd, even)
        result = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            result = self.fma(x, result, coefficient)
        return result
