"""Whatever the caller has, as arrays of real numbers."""

import sys
from typing import Any

import numpy as np

from natfit.arrays import Array, namespace, to_numpy
from natfit.kernels.operands import is_real, place, type_name


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")  # If it was never imported, nothing can be a tensor.
    return torch is not None and isinstance(value, torch.Tensor)


def as_arrays(**values: Any) -> list[Array]:
    """NumPy arrays, or tensors on one device if any value is a tensor.

    None is passed on, except in the first place.
    """
    if next(iter(values.values())) is None:
        raise TypeError(f"{next(iter(values))} must hold real numbers, not None")
    tensors = [value for value in values.values() if is_tensor(value)]
    if not tensors:
        return [None if x is None else as_numpy(x, name) for name, x in values.items()]
    model = next((x for x in tensors if x.is_floating_point()), tensors[0])
    return [None if x is None else _as_tensor(x, name, model) for name, x in values.items()]


def as_numpy(value: Any, name: str) -> np.ndarray:
    """A view if a kernel can read `value` as it is, and a float64 copy otherwise."""
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf" and type_name(array) != "bfloat16":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.itemsize > 8:
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def as_indices(array: Array, name: str) -> Array:
    """Whole numbers held as floats, as a table often holds them, become integers."""
    if not is_real(array):
        return array
    xp = namespace(array)
    whole = (array == xp.round(array)) & xp.isfinite(array)
    if not xp.all(whole):
        row = tuple(map(int, np.argwhere(~to_numpy(whole))[0]))
        value = float(array[row])
        raise ValueError(
            f"{place('row', row, name)} is {value:.6g}, which is not the index of a class"
        )
    with np.errstate(invalid="ignore"):  # A float too large to cast is out of range either way.
        return xp.astype(array, xp.int64)


def _as_tensor(value: Any, name: str, model: Array) -> Array:
    """Python's floats take the precision of the tensor beside them, as they do in torch."""
    import torch

    if is_tensor(value):
        if value.is_complex():
            raise TypeError(f"{name} must hold real numbers, not {value.dtype}")
        return value
    real = torch.promote_types(model.dtype, torch.float32) if model.is_floating_point() else float
    if isinstance(value, (float, int)):
        dtype = real if isinstance(value, float) else None
        return torch.full((), value, dtype=dtype, device=model.device)
    array = as_numpy(value, name)
    dtype = real if array.dtype.kind == "f" and not hasattr(value, "dtype") else None
    return torch.as_tensor(array.copy(), dtype=dtype, device=model.device)
