"""How a formula's operands fit together: their shapes and their precision."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from natfit.arrays import Array
from natfit.kernels.backend import Role
from natfit.kernels.precision import EPSILONS

# NumPy has no bfloat16, so a tensor's bits travel under this name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


class FormulaParameter(NamedTuple):
    name: str
    role: Role

    @property
    def runs_along(self) -> bool:
        return self.role in (Role.DATA, Role.COMPANION, Role.TARGET)


class Domain(NamedTuple):
    """What the operands of one call have in common."""

    shape: tuple[int, ...]
    axis: int | None  # None where each element is a row of its own.
    working: str  # The type of the arithmetic.
    result: str

    @property
    def batch(self) -> tuple[int, ...]:
        return self.shape if self.axis is None else without(self.shape, self.axis)

    @property
    def length(self) -> int:
        return 1 if self.axis is None else self.shape[self.axis]


def domain_of(
    parameters: Sequence[FormulaParameter], operands: Sequence[Array], axis: int | None
) -> Domain:
    """Raises ValueError unless every operand broadcasts to its place."""
    given = [(it, x) for it, x in zip(parameters, operands, strict=True) if x is not None]
    along = [(it, x) for it, x in given if it.runs_along]
    shape = _common_shape([(it, x) for it, x in along if it.role is not Role.TARGET])
    along_axis = None if axis is None else checked_axis(axis, len(shape), given[0][0].name)
    result = _widest([x for it, x in given if it.role is Role.DATA]) or "float64"
    wide = "float64" in (result, _widest([x for _, x in along]))
    domain = Domain(shape, along_axis, "float64" if wide else "float32", result)
    for parameter, operand in given:
        if not _fits(parameter.role, tuple(operand.shape), domain):
            wanted = shape if parameter.runs_along else domain.batch
            raise ValueError(
                f"{parameter.name} has shape {tuple(operand.shape)}, "
                f"but {given[0][0].name} has shape {shape}, which calls for {wanted}"
            )
    return domain


def checked_axis(axis: int, rank: int, name: str) -> int:
    if not isinstance(axis, (int, np.integer)):
        raise TypeError(f"axis must be one integer, not {axis!r}")
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank, name)
    return int(axis) % rank


def check_out(out: Array, model: Array, result: str | None = None) -> None:
    """Raises ValueError unless `out` is like `model`, or like it but of the type `result`."""
    numpy, shape = isinstance(model, (np.ndarray, np.generic)), tuple(model.shape)
    result = result or type_name(model)
    if not (isinstance(out, np.ndarray) if numpy else hasattr(out, "copy_")):
        wanted = "a NumPy array" if numpy else "a tensor"
        raise ValueError(f"out must be {wanted}, like the input, not {type(out).__name__}")
    if tuple(out.shape) != shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but the result has {shape}")
    if type_name(out) != result or (numpy and not out.dtype.isnative):
        raise ValueError(f"out holds {out.dtype}, but the result is {result}")
    if out.device != model.device:
        raise ValueError(f"out is on {out.device}, but the input is on {model.device}")
    if numpy and not out.flags.writeable:
        raise ValueError("out is read-only")
    strides = out.strides if numpy else out.stride()
    if 0 not in shape and any(
        n > 1 and not step for n, step in zip(out.shape, strides, strict=True)
    ):
        raise ValueError("out is broadcast, so its elements share memory")


def overlap_unevenly(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether writing an element of one may change a different element of the other."""
    if a is b or not np.may_share_memory(a, b):
        return False
    return (a.ctypes.data, a.strides, a.dtype) != (b.ctypes.data, b.strides, b.dtype)


def type_name(array: Array) -> str:
    """The same name in any array library."""
    if isinstance(array, (np.ndarray, np.generic)):
        return "bfloat16" if array.dtype == BFLOAT16 else array.dtype.name
    return str(array.dtype).rpartition(".")[2]


def is_real(array: Array) -> bool:
    return type_name(array) in EPSILONS


def place(noun: str, index: tuple[int, ...], name: str) -> str:
    """Where in an argument a fault lies, for an error message."""
    return f"{noun} {index[0] if len(index) == 1 else index} of {name}" if index else name


def stretches_to(shape: Sequence[int], full: tuple[int, ...]) -> bool:
    return _broadcast(shape, full) == full


def without(values: tuple[Any, ...], position: int) -> tuple[Any, ...]:
    return values[:position] + values[position + 1 :]


def _fits(role: Role, shape: tuple[int, ...], domain: Domain) -> bool:
    if role is Role.INDEX:
        return shape == domain.batch
    if role is Role.TARGET:
        # Comparing (n, 1) with (n,) would broadcast to (n, n), and give a plausible, wrong loss.
        whole_rows = domain.axis is None or (
            len(shape) == len(domain.shape) and shape[domain.axis] == domain.length
        )
        return whole_rows and stretches_to(shape, domain.shape)
    return role is not Role.PER_ROW or stretches_to(shape, domain.batch)


def _widest(arrays: list[Array]) -> str | None:
    """Integers never widen a float, and a lone number never widens an array."""
    floats = [x for x in arrays if is_real(x)]
    deciding = [x for x in floats if x.ndim] if any(x.ndim for x in arrays) else floats[:1]
    names = {type_name(x) for x in deciding}
    if len(names) > 1:
        return "float64" if "float64" in names else "float32"
    return names.pop() if names else None


def _common_shape(given: list[tuple[FormulaParameter, Array]]) -> tuple[int, ...]:
    shape: tuple[int, ...] = ()
    for _, operand in given:
        merged = _broadcast(shape, operand.shape)
        if merged is None:
            shapes = " and ".join(f"{it.name} has shape {tuple(x.shape)}" for it, x in given)
            raise ValueError(f"{shapes}, which do not broadcast together")
        shape = merged
    return shape


def _broadcast(first: Sequence[int], second: Sequence[int]) -> tuple[int, ...] | None:
    extra = len(first) - len(second)
    pairs = list(zip([1] * -extra + list(first), [1] * extra + list(second), strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in pairs)
