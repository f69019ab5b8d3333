"""Row kernels: compiled for the CPU, portable elsewhere."""

from natfit.arrays import Array, namespace

__all__ = ["binary_cross_entropy", "log_softmax", "sigmoid", "softmax", "softmax_cross_entropy"]


def log_softmax(logits: Array) -> Array:
    xp = namespace(logits)
    shifted = logits - xp.max(logits, axis=-1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))


def softmax(logits: Array) -> Array:
    return namespace(logits).exp(log_softmax(logits))


def sigmoid(logits: Array) -> Array:
    xp = namespace(logits)
    tail = xp.exp(-xp.abs(logits))
    return xp.where(logits > 0, 1.0, tail) / (1 + tail)


def softmax_cross_entropy(
    logits: Array, target: Array, weight: Array = None
) -> tuple[Array, Array]:
    xp = namespace(logits)
    if target.ndim == 1:
        classes = xp.arange(logits.shape[1], device=logits.device)
        target = xp.astype(target[:, None] == classes, logits.dtype)
    logs = log_softmax(logits)
    losses, grad = -xp.sum(target * logs, axis=-1), xp.exp(logs) - target
    return (losses, grad) if weight is None else (losses * weight, grad * weight[:, None])


def binary_cross_entropy(logits: Array, target: Array, weight: Array = None) -> tuple[Array, Array]:
    xp = namespace(logits)
    losses = xp.where(logits > 0, 1 - target, -target) * logits + xp.log1p(xp.exp(-xp.abs(logits)))
    grad = sigmoid(logits) - target
    return (losses, grad) if weight is None else (losses * weight[:, None], grad * weight[:, None])
