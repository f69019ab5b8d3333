"""Each peer's own way to compute each function. Peers get their own array type for free."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Call = Callable[[], Any]
Recipes = dict[str, Callable[..., Any]]

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def scipy_call(function: str, inputs: list[np.ndarray], axis: int) -> Call:
    return partial(_scipy(axis)[function], *inputs)


def torch_call(function: str, inputs: list[np.ndarray], axis: int) -> Call:
    import torch

    return partial(_torch(axis)[function], *map(torch.from_numpy, inputs))


def compiled_call(function: str, inputs: list[np.ndarray], axis: int) -> Call:
    import torch

    torch.compiler.reset()  # Each case is compiled for its own shape, and guards on no other.
    compiled = torch.compile(_torch(axis)[function], dynamic=False, fullgraph=True)
    return partial(compiled, *map(torch.from_numpy, inputs))


def jax_call(function: str, inputs: list[np.ndarray], axis: int) -> Call:
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled, arrays = jax.jit(_jax(axis)[function]), [jax.device_put(x) for x in inputs]
    if function == "loss_and_gradient":
        return lambda: compiled(*arrays)[1].block_until_ready()
    return lambda: compiled(*arrays).block_until_ready()


PEERS = {
    "jax.jit": jax_call,
    "torch.compile": compiled_call,
    "torch": torch_call,
    "SciPy": scipy_call,
}


def _scipy(axis: int) -> Recipes:
    """Built from `scipy.special`, which is faster than `scipy.stats` and checks nothing."""
    from scipy import special

    def js_divergence(p: Any, q: Any) -> Any:
        middle = (p + q) / 2
        return (special.rel_entr(p, middle) + special.rel_entr(q, middle)).sum(axis) / 2

    def picked(array: Any, classes: Any) -> Any:
        return np.take_along_axis(array, np.expand_dims(classes, axis), axis)

    def loss_and_gradient(a: Any, classes: Any) -> Any:
        logs = special.log_softmax(a, axis)
        gradient = np.exp(logs)
        np.put_along_axis(
            gradient, np.expand_dims(classes, axis), picked(gradient, classes) - 1, axis
        )
        gradient /= len(classes)
        return -picked(logs, classes).mean(), gradient

    return _arithmetic(np, axis) | {
        "entropy": lambda p: special.entr(p).sum(axis),
        "cross_entropy": lambda p, q: -special.xlogy(p, q).sum(axis),
        "kl_divergence": lambda p, q: special.rel_entr(p, q).sum(axis),
        "js_divergence": js_divergence,
        "surprisal": lambda p: -special.xlogy(1, p),
        "softmax": lambda a: special.softmax(a, axis),
        "log_softmax": lambda a: special.log_softmax(a, axis),
        "logsumexp": lambda a: special.logsumexp(a, axis),
        "softmax_jacobian": lambda a: _jacobian(np, special.softmax(a, axis), axis),
        "softmax_cross_entropy": lambda a, y: -picked(special.log_softmax(a, axis), y).mean(),
        "loss_and_gradient": loss_and_gradient,
        "binary_cross_entropy": lambda a, t: ((1 - t) * a - special.log_expit(a)).mean(),
        "log_loss": lambda y, p: -special.xlogy(1, picked(p, y)).mean(),
    }


def _torch(axis: int) -> Recipes:
    import torch
    from torch.nn import functional

    def kl_divergence(p: Any, q: Any) -> Any:
        return torch.xlogy(p, p / q).sum(axis)

    def cross_entropy(a: Any, classes: Any) -> Any:
        return (
            functional.cross_entropy(a, classes)
            if axis
            else functional.cross_entropy(a[None], classes[None])
        )

    def loss_and_gradient(a: Any, classes: Any) -> Any:
        if torch.compiler.is_compiling():
            return torch.func.grad_and_value(cross_entropy)(a, classes)[::-1]
        loss = cross_entropy(a := a.detach().requires_grad_(), classes)
        return loss.detach(), *torch.autograd.grad(loss, a)

    return _arithmetic(torch, axis) | {
        "entropy": lambda p: torch.special.entr(p).sum(axis),
        "cross_entropy": lambda p, q: -torch.xlogy(p, q).sum(axis),
        "kl_divergence": kl_divergence,
        "js_divergence": lambda p, q: (
            (kl_divergence(p, m := (p + q) / 2) + kl_divergence(q, m)) / 2
        ),
        "surprisal": lambda p: -torch.log(p),
        "softmax": lambda a: torch.softmax(a, axis),
        "log_softmax": lambda a: torch.log_softmax(a, axis),
        "logsumexp": lambda a: torch.logsumexp(a, axis),
        "softmax_jacobian": lambda a: _jacobian(torch, torch.softmax(a, axis), axis),
        "softmax_cross_entropy": cross_entropy,
        "loss_and_gradient": loss_and_gradient,
        "binary_cross_entropy": functional.binary_cross_entropy_with_logits,
        "squared_error": lambda z, t: functional.mse_loss(z, t) / 2,
        "log_loss": lambda y, p: functional.nll_loss(torch.log(p), y),
    }


def _jax(axis: int) -> Recipes:
    import jax
    from jax import numpy as jnp
    from jax.scipy import special, stats

    def kl_divergence(p: Any, q: Any) -> Any:
        return special.xlogy(p, p / q).sum(axis)

    def picked(array: Any, classes: Any) -> Any:
        return jnp.take_along_axis(array, jnp.expand_dims(classes, axis), axis).squeeze(axis)

    def cross_entropy(a: Any, classes: Any) -> Any:
        return (jax.nn.logsumexp(a, axis) - picked(a, classes)).mean()

    return _arithmetic(jnp, axis) | {
        "entropy": lambda p: special.entr(p).sum(axis),
        "cross_entropy": lambda p, q: -special.xlogy(p, q).sum(axis),
        "kl_divergence": kl_divergence,
        "js_divergence": lambda p, q: (
            (kl_divergence(p, m := (p + q) / 2) + kl_divergence(q, m)) / 2
        ),
        "surprisal": lambda p: -jnp.log(p),
        "softmax": lambda a: jax.nn.softmax(a, axis),
        "log_softmax": lambda a: jax.nn.log_softmax(a, axis),
        "logsumexp": lambda a: jax.nn.logsumexp(a, axis),
        "softmax_jacobian": lambda a: _jacobian(jnp, jax.nn.softmax(a, axis), axis),
        "softmax_cross_entropy": cross_entropy,
        "loss_and_gradient": jax.value_and_grad(cross_entropy),
        "binary_cross_entropy": lambda a, t: ((1 - t) * a - jax.nn.log_sigmoid(a)).mean(),
        "log_loss": lambda y, p: -jnp.log(picked(p, y)).mean(),
        "gaussian_log_density": stats.norm.logpdf,
    }


def _arithmetic(xp: Any, axis: int) -> Recipes:
    """What no peer has a faster call for than the plain expression."""
    return {
        "squared_error": lambda z, t: ((z - t) ** 2).mean() / 2,
        "gaussian_log_density": lambda x, mean, std: (
            -0.5 * ((x - mean) / std) ** 2 - xp.log(std) - LOG_ROOT_TWO_PI
        ),
        "bayes_rule": lambda prior, likelihood: (
            (joint := prior * likelihood) / joint.sum(axis, keepdims=True)
        ),
    }


def _jacobian(xp: Any, s: Any, axis: int) -> Any:
    s = s.T if axis == 0 else s
    return s[..., None] * (xp.eye(s.shape[-1], dtype=s.dtype) - s[..., None, :])
