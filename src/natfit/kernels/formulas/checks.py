"""What a formula asks of its operands. NaN passes every check, and spoils its own row."""

import math

from natfit.kernels.backend import Backend, Value

SUM_TOLERANCE = 1e-3  # Looser would pass mistakes, and tighter would refuse rounded probabilities.


def checked_sum(
    xp: Backend, operand: Value, normalize: bool, total: Value = None, advice: str = ""
) -> Value:
    """The sum of a distribution, or of counts if they are to be normalised."""
    total = xp.sum(operand) if total is None else total
    reject_negative(xp, operand, ", which even normalize=True does not allow" + advice)
    if normalize:
        message = "sums to {:.6g}, but normalize=True needs a positive, finite sum"
        xp.reject((total == 0) | (total == math.inf), operand, message, total)
    else:
        tolerance = max(SUM_TOLERANCE, 2 * xp.epsilon(operand))
        message = "sums to {:.6g}, not 1; pass normalize=True to divide each row by its sum"
        xp.reject(abs(total - 1) > tolerance, operand, message, total)
    return total


def reject_negative(xp: Backend, operand: Value, advice: str = "") -> None:
    least = xp.min(operand)
    xp.reject(least < 0, operand, "has a negative entry, {:.6g}" + advice, least)


def reject_improbable(xp: Backend, operand: Value) -> None:
    """For elementwise formulas."""
    xp.reject((operand < 0) | (operand > 1), operand, "is {:.9g}, outside [0, 1]", operand)


def reject_missing_class(xp: Backend, index: Value, advice: str = "") -> None:
    message = "is {}, which is not the index of a class" + advice
    xp.reject((index < 0) | (index >= xp.length), index, message, index)
