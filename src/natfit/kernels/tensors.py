"""Formulas on torch tensors: on the tensors' own device, and with gradients."""

import math
from typing import Any

import numpy as np
import torch

from natfit.kernels import fusion
from natfit.kernels.derivatives import RULES
from natfit.kernels.formula import Formula, Operands, Options
from natfit.kernels.operands import BFLOAT16
from natfit.kernels.threads import at_most

# Tensors on these devices share their memory with NumPy, and take the compiled kernels.
COMPILED_DEVICES = ("cpu",)


def run(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    recorded = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in operands)
    # Forward mode is not supported. Going through the function makes torch say so.
    if recorded or torch.autograd.forward_ad._current_level >= 0:
        return _Differentiable.apply(formula, axis, options, *operands)
    return _forward(formula, operands, axis, options)


def _forward(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    given = [x for x in operands if x is not None]
    if torch.compiler.is_compiling() or not all(map(_has_values, given)):
        return _without_looking(formula, operands, axis, options)
    if any(x.device.type not in COMPILED_DEVICES for x in given):
        results, faulty = fusion.run(formula, operands, axis, options)
        return formula.portable(operands, axis, options) if faulty else results  # It raises.
    with at_most(torch.get_num_threads()):
        results = formula.run(*map(_to_numpy, operands), axis=axis, **options)
    narrow = formula.frame(operands, axis).result == "bfloat16"
    if isinstance(results, tuple):
        return tuple(_from_numpy(result, narrow) for result in results)
    return _from_numpy(results, narrow)


def _without_looking(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    """Traced code cannot raise on its data, so a bad row makes every result NaN instead."""
    backend = formula.backend(operands, axis)
    results, faulty = backend.run(formula.function, options), backend.any_fault()
    if faulty is None:
        return results
    if isinstance(results, tuple):
        return tuple(torch.where(faulty, math.nan, result) for result in results)
    return torch.where(faulty, math.nan, results)


def _has_values(tensor: torch.Tensor) -> bool:
    return not (tensor.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(tensor))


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
        operands = [_widened(x) for x in context.saved_tensors]
        rule = RULES[context.formula.function]
        partials = rule(_widened(upstream), *operands, axis=context.axis, **context.options)
        gradients = [None] * (3 + len(operands))
        for position, partial in enumerate(partials, start=3):
            if context.needs_input_grad[position]:
                gradients[position] = partial()
        return tuple(gradients)


def _widened(tensor: Any) -> Any:
    return (
        tensor.float()
        if tensor is not None and tensor.dtype in (torch.float16, torch.bfloat16)
        else tensor
    )
