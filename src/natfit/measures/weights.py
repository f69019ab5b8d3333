"""Sample weights, as every loss takes them."""

import math

from natfit.arrays import Array, namespace
from natfit.kernels.operands import stretches_to, type_name


def lined_up(weight: Array, batch: tuple[int, ...]) -> Array:
    """Samples come first, so a weight of shape (n,) is for the rows of an (n, m) batch."""
    shape = tuple(weight.shape) + (1,) * (len(batch) - weight.ndim)
    if not stretches_to(shape, batch):
        raise ValueError(
            f"sample_weight has shape {tuple(weight.shape)}, but the samples have shape {batch}"
        )
    return weight.reshape(shape)


def divisor(weight: Array, batch: tuple[int, ...], reduction: str) -> Array:
    """The total weight, if the reduction divides by it."""
    if weight is None or reduction != "mean":
        return None
    xp = namespace(weight)
    repeats = math.prod(batch) // max(math.prod(weight.shape), 1)
    narrow = type_name(weight) in ("float16", "bfloat16")
    return xp.sum(weight, dtype=xp.float32 if narrow else None) * repeats
