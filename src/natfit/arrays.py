"""The array API, through which NumPy and torch run the same lines."""

import dataclasses
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace

# A NumPy array or a torch tensor. The standard has no static type to name them by.
Array: TypeAlias = Any


def namespace(array: Array) -> Any:
    """The array API functions that work on `array`."""
    # NumPy follows the standard itself, and the general look-up costs microseconds per call.
    return np if isinstance(array, (np.ndarray, np.generic)) else array_namespace(array)


def like(values: Any, model: Array) -> Array:
    """`values` in the library, precision and device of `model`, copied only if need be."""
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


def to_numpy(array: Array) -> np.ndarray:
    """`array` in main memory."""
    if not hasattr(array, "detach"):
        return np.asarray(array)
    # NumPy has no bfloat16.
    return (array.float() if str(array.dtype) == "torch.bfloat16" else array).numpy(force=True)


def double(array: Array) -> Array:
    """`array` in double precision, where it lies."""
    if isinstance(array, np.ndarray):  # The function takes five times as long as the method.
        return array.astype(np.float64, copy=False)
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def identity(size: int, model: Array) -> Array:
    """An identity matrix in the library, precision and device of `model`."""
    return namespace(model).eye(size, dtype=model.dtype, device=model.device)


def empty_on(device: str, dtype: Any) -> Array:
    """An empty array that stands for a place to compute: NumPy for "cpu", and otherwise torch.

    "torch" is torch on the CPU, which runs the same lines as a GPU does.
    """
    template = np.empty(0, dtype)
    if device == "cpu":
        return template
    if not re.fullmatch(r"torch|cuda(:\d+)?", str(device)):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or 'torch', not {device!r}")
    if find_spec("torch") is None:
        raise ValueError(f"device={device!r} needs torch: install natfit's [torch] extra")
    import torch

    if device == "torch":
        return torch.asarray(template)
    if (torch.device(device).index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise ValueError(f"device={device!r} is not there: torch finds {found} CUDA devices")
    return torch.asarray(template, device=device)


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Check that `device` is there, and set aside the caller's torch modes meanwhile.

    Autocast would halve the precision of products, and inference mode forbids updates in place.
    """
    template = empty_on(device, np.float32)
    if isinstance(template, np.ndarray):
        yield
        return
    import torch

    with torch.inference_mode(False), torch.autocast(template.device.type, enabled=False):
        yield


def on_host(value: Any) -> Any:
    """`value`, with every tensor inside its dataclasses and lists brought to NumPy."""
    if isinstance(value, list):
        return [on_host(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        return type(value)(**{field.name: on_host(getattr(value, field.name)) for field in fields})
    return to_numpy(value) if hasattr(value, "detach") else value
