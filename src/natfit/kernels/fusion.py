"""Formulas on a GPU, each fused by `torch.compile` so that it reads its rows from memory once."""

import types
import warnings
from collections.abc import Callable
from typing import Any

import torch

from natfit.kernels.formula import Formula, Operands, Options
from natfit.kernels.portable import run_without_waiting

# For each kind of device, the backend of `torch.compile`.
COMPILERS: dict[str, Any] = {"cuda": "inductor"}
FEWEST_ENTRIES = 1 << 20  # Compiling takes seconds, which smaller arrays would not repay.

_fused: dict[tuple[Any, ...], Callable[..., Any]] = {}


def run(formula: Formula, operands: Operands, axis: int, options: Options) -> tuple[Any, Any]:
    """As `run_without_waiting`, and fused where that pays."""
    device = operands[0].device.type
    if (
        torch.compiler.is_dynamo_compiling()
        or device not in COMPILERS
        or operands[0].numel() < FEWEST_ENTRIES
    ):
        return run_without_waiting(formula, operands, axis, options)
    kinds = tuple(None if x is None else (x.dtype, x.ndim) for x in operands)
    key = (formula, device, kinds, axis, options)
    if key not in _fused:
        # array-api-compat caches pure functions, which it is safe to trace through.
        warnings.filterwarnings("ignore", r"Dynamo detected .*lru_cache.*_helpers\.py")
        _fused[key] = torch.compile(
            _own_copy(run_without_waiting, f"{formula.function.__name__}_{len(_fused)}"),
            backend=COMPILERS[device],
        )
    try:
        return _fused[key](formula, operands, axis, options)
    except torch._dynamo.exc.TorchDynamoException as error:
        # Triton may be missing, too new for the GPU, or without the C compiler that it needs.
        # Only the last is a `BackendCompilerFailed`.
        COMPILERS.pop(device, None)
        warnings.warn(f"kernels run unfused, since torch.compile failed: {error}", stacklevel=2)
        return run_without_waiting(formula, operands, axis, options)


def _own_copy(function: Any, name: str) -> Callable[..., Any]:
    """torch counts compilations for each code object, and remembers shapes by its name."""
    return types.FunctionType(function.__code__.replace(co_name=name), function.__globals__)
