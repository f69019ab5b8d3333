"""Formulas on torch tensors: on the tensors' own device, and with gradients."""

import math
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake

from natfit.kernels import compiled, fusion, portable
from natfit.kernels.formula import Formula, Function, Operands, Options
from natfit.kernels.operands import BFLOAT16
from natfit.kernels.threads import at_most

# Tensors on these devices share their memory with NumPy, and take the compiled kernels.
COMPILED_DEVICES = ("cpu",)

# The gradients of each formula's function. `derivatives` fills these in, and its rules call `run`.
RULES: dict[Function, Function] = {}
FUSED: dict[Function, Function] = {}


def run(formula: Formula, operands: Operands, axis: int, options: Options = ()) -> Any:
    if _is_autocast(operands[0].device.type):
        formula = formula.wide  # As with torch's own losses.
    recorded = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in operands)
    # Forward mode is not supported. Going through the function makes torch say so.
    if recorded or torch.autograd.forward_ad._current_level >= 0:
        return _Differentiable.apply(formula, axis, options, *operands)
    return _forward(formula, operands, axis, options)


def widened(tensor: Any) -> Any:
    narrow = tensor is not None and tensor.dtype in (torch.float16, torch.bfloat16)
    return tensor.float() if narrow else tensor


def _is_autocast(device: str) -> bool:
    return torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)


def _forward(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    given = [x for x in operands if x is not None]
    # `is_compiling` would not do, since it is also true while another thread compiles.
    if torch.compiler.is_dynamo_compiling() or not all(map(_has_values, given)):
        return _without_looking(formula, operands, axis, options)
    if any(x.device.type not in COMPILED_DEVICES for x in given):
        results, rejected = fusion.run(formula, operands, axis, options)
        return portable.run(formula, operands, axis, options) if rejected else results  # It raises.
    with at_most(torch.get_num_threads()):
        results = compiled.run(formula, tuple(map(_to_numpy, operands)), axis, options)
    may_be_narrow = any(x.dtype == torch.bfloat16 for x in given)  # Far quicker than a domain.
    narrow = may_be_narrow and formula.domain(operands, axis).result == "bfloat16"
    if isinstance(results, tuple):
        return tuple(_from_numpy(result, narrow) for result in results)
    return _from_numpy(results, narrow)


def _without_looking(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    """Traced code cannot raise on its data, so a bad row makes every result NaN instead."""
    results, rejected = portable.run_without_waiting(formula, operands, axis, options)
    if rejected is None:
        return results
    if isinstance(results, tuple):
        return tuple(torch.where(rejected, math.nan, result) for result in results)
    return torch.where(rejected, math.nan, results)


def _has_values(tensor: torch.Tensor) -> bool:
    if tensor.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return False
    return type(tensor) is torch.Tensor or not is_fake(tensor)  # `torch.export` traces with fakes.


def _to_numpy(tensor: torch.Tensor | None) -> np.ndarray | None:
    if tensor is None:
        return None
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)


def _from_numpy(result: Any, bfloat16: bool) -> torch.Tensor:
    array = np.asarray(result)
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).detach()
    return torch.from_numpy(array).bfloat16() if bfloat16 else torch.from_numpy(array)


class _Differentiable(torch.autograd.Function):
    """Only a formula's first result has a gradient."""

    generate_vmap_rule = True

    @staticmethod
    def forward(formula: Formula, axis: int, options: Options, *operands: Any) -> Any:
        return _forward(formula, operands, axis, options)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        context.formula, context.axis, context.options = inputs[:3]
        context.save_for_backward(*inputs[3:])
        if isinstance(output, tuple):
            context.mark_non_differentiable(*output[1:])

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor, *_: Any) -> tuple[Any, ...]:
        function, operands = context.formula.function, context.saved_tensors
        keywords = {"axis": context.axis, **context.formula.keywords(context.options)}
        needed = [n for n, is_needed in enumerate(context.needs_input_grad[3:]) if is_needed]
        partials: Any = ()
        if function in FUSED and not torch.is_grad_enabled():
            partials = FUSED[function](upstream, *operands, **keywords)
        if needed[-1] >= len(partials):
            rest = RULES[function](*map(widened, (upstream, *operands)), **keywords)
            partials += rest[len(partials) :]
        gradients = {n: partial() for n, partial in enumerate(partials) if n in needed}
        return None, None, None, *[gradients.get(n) for n in range(len(operands))]
