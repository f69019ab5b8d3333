"""The array API, through which NumPy and torch run the same lines."""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace

# A NumPy array or a torch tensor. The standard has no static type to name them by.
Array: TypeAlias = Any


def namespace(array: Array) -> Any:
    """The array API functions that work on `array`."""
    # NumPy follows the standard itself, and the general look-up costs microseconds per call.
    return np if isinstance(array, np.ndarray | np.generic) else array_namespace(array)


def like(values: Any, model: Array) -> Array:
    """`values` in the library, precision and device of `model`, copied only if need be."""
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


def to_numpy(array: Array) -> np.ndarray:
    """`array` in main memory."""
    return array.numpy(force=True) if hasattr(array, "detach") else np.asarray(array)
