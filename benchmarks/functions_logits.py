"""A language model's logits as tensors, forward and backward, against eager torch."""

from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

import natfit
from benchmarks.harness import duration, median_seconds, print_header, print_row

SHAPE = (4, 160, 50_257)  # Batch, time and GPT-2's vocabulary.


def print_logits() -> None:
    torch.manual_seed(0)
    both, labels = 4 * torch.randn(2, *SHAPE), torch.randint(SHAPE[-1], SHAPE[:-1])[:, 1:]
    print_header("Function", "Type", "natfit", "torch", "With the gradient", "torch")
    for dtype in (torch.float32, torch.bfloat16):
        teacher, student = (logits[:, :-1] for logits in both.to(dtype))
        student.requires_grad_()
        for name, functions in _functions(teacher, labels).items():
            cells = []
            for step, function in product((_forward, _backward), functions):
                step(function, student)
                cells.append(duration(median_seconds(partial(step, function, student), 0.1)))
            print_row([name, str(dtype).removeprefix("torch."), *cells])


def _functions(teacher: Tensor, labels: Tensor) -> dict[str, tuple[Callable[..., Tensor], ...]]:
    """natfit's and torch's, of the student's logits."""
    return {
        "Cross entropy": (
            lambda a: natfit.softmax_cross_entropy(a, labels, ignore_index=-100),
            lambda a: functional.cross_entropy(a.flatten(0, 1), labels.flatten()),
        ),
        "Entropy": (
            lambda a: natfit.entropy(a, from_logits=True),
            lambda a: -((logs := a.log_softmax(-1)).exp() * logs).sum(-1),
        ),
        "KL": (
            lambda a: natfit.kl_divergence(teacher, a, from_logits=True),
            lambda a: functional.kl_div(
                a.log_softmax(-1), teacher.log_softmax(-1), reduction="none", log_target=True
            ).sum(-1),
        ),
    }


def _forward(function: Callable[..., Tensor], logits: Tensor) -> None:
    function(logits)


def _backward(function: Callable[..., Tensor], logits: Tensor) -> None:
    torch.autograd.grad(function(logits).sum(), logits)
