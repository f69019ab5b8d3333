"""Surprisal, entropy and divergences.

A distribution lies along `axis`, and must sum to 1 within 1e-3. It is divided by its sum.
With `normalize=True` it may be counts. With `from_logits=True` every distribution is given as
logits. Results are in nats, unless `base` is given.
"""

import math

from natfit.arrays import Array
from natfit.kernels import run
from natfit.kernels.axes import Axes
from natfit.kernels.formulas import from_logits as of_logits
from natfit.kernels.formulas import information as of_probabilities


def surprisal(p: Array, *, base: float | None = None) -> Array:
    """−log p for each element. They need not sum to 1.

    >>> surprisal([1.0, 0.5, 0.125], base=2)
    array([0., 1., 3.])
    """
    return run(of_probabilities.surprisal, (p, None if base is None else _unit(base)))


def entropy(
    p: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """H(p) = −Σ p log p along `axis`. `normalize` takes counts, and `from_logits` takes logits.

    >>> print(f"{entropy([0.7, 0.3], base=2):.4f}")
    0.8813
    """
    unit = None if base is None else _unit(base)
    if from_logits:
        return run(of_logits.entropy, (p, unit), axis)
    return run(of_probabilities.entropy, (p, unit), axis, (normalize,))


def cross_entropy(
    p: Array,
    q: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """H(p, q) = −Σ p log q, where p is the truth. The keywords are `entropy`'s, for both p and q.

    >>> print(cross_entropy([1, 0], [0.25, 0.75], base=2))
    2.0
    """
    unit = None if base is None else _unit(base)
    if from_logits:
        return run(of_logits.cross_entropy, (p, q, unit), axis)
    return run(of_probabilities.cross_entropy, (p, q, unit), axis, (normalize,))


def kl_divergence(
    p: Array,
    q: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """D(p‖q) = Σ p log(p/q), where p is the truth. The keywords are `entropy`'s, for both p and q.

    >>> print(f"{kl_divergence([1, 0, 0], [0.7, 0.2, 0.1], base=2):.4f}")
    0.5146
    """
    unit = None if base is None else _unit(base)
    if from_logits:
        return run(of_logits.kl_divergence, (p, q, unit), axis)
    return run(of_probabilities.kl_divergence, (p, q, unit), axis, (normalize,))


def js_divergence(
    p: Array,
    q: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """½ D(p‖m) + ½ D(q‖m), with m = ½(p + q). The keywords are `entropy`'s, for both p and q.

    >>> print(f"{js_divergence([1, 0], [0, 1], base=2):.4f}")
    1.0000
    """
    unit = None if base is None else _unit(base)
    if from_logits:
        return run(of_logits.js_divergence, (p, q, unit), axis)
    return run(of_probabilities.js_divergence, (p, q, unit), axis, (normalize,))


def _unit(base: float) -> float:
    if not 0 < base < math.inf or base == 1:
        raise ValueError(f"base must be positive, finite and not 1, but is {base}")
    return 1 / math.log(base)
