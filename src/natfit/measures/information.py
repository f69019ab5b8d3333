"""Surprisal, entropy and divergences."""

import math

from natfit.arrays import Array
from natfit.kernels import run
from natfit.kernels.axes import Axes
from natfit.kernels.formulas import from_logits as of_logits
from natfit.kernels.formulas import information as of_probabilities
from natfit.measures.parameters import described


@described
def surprisal(p: Array, *, base: float | None = None) -> Array:
    """The surprisal of each probability, −log p.

    Parameters
    ----------
    p : array_like or tensor
        Probabilities. They need not sum to 1.
    {shared}

    Returns
    -------
    array or tensor
        Of the same shape as `p`.

    Examples
    --------
    >>> surprisal([1.0, 0.5, 0.125], base=2)
    array([0., 1., 3.])
    """
    return run(of_probabilities.surprisal, (p, None if base is None else _unit(base)))


@described
def entropy(
    p: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """The entropy of each distribution, H(p) = −Σ p log p.

    Parameters
    ----------
    {shared}

    Returns
    -------
    array or tensor
        One value for each row, so `axis` is removed.

    Examples
    --------
    >>> print(f"{entropy([0.7, 0.3], base=2):.4f}")
    0.8813
    """
    unit = None if base is None else _unit(base)
    if from_logits:
        return run(of_logits.entropy, (p, unit), axis)
    return run(of_probabilities.entropy, (p, unit), axis, (normalize,))


@described
def cross_entropy(
    p: Array,
    q: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """The cross entropy of predictions q for the truth p, H(p, q) = −Σ p log q.

    Parameters
    ----------
    {shared}

    Returns
    -------
    array or tensor
        One value for each row, so `axis` is removed. It is inf if p has mass where q is 0.

    Examples
    --------
    >>> print(cross_entropy([1, 0], [0.25, 0.75], base=2))
    2.0
    """
    unit = None if base is None else _unit(base)
    if from_logits:
        return run(of_logits.cross_entropy, (p, q, unit), axis)
    return run(of_probabilities.cross_entropy, (p, q, unit), axis, (normalize,))


@described
def kl_divergence(
    p: Array,
    q: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """The Kullback-Leibler divergence, D(p‖q) = Σ p log(p/q).

    It is never negative, and keeps its digits when p and q are nearly equal.

    Parameters
    ----------
    {shared}

    Returns
    -------
    array or tensor
        One value for each row, so `axis` is removed. It is inf if p has mass where q is 0.

    Examples
    --------
    >>> print(f"{kl_divergence([1, 0, 0], [0.7, 0.2, 0.1], base=2):.4f}")
    0.5146
    """
    unit = None if base is None else _unit(base)
    if from_logits:
        return run(of_logits.kl_divergence, (p, q, unit), axis)
    return run(of_probabilities.kl_divergence, (p, q, unit), axis, (normalize,))


@described
def js_divergence(
    p: Array,
    q: Array,
    *,
    axis: Axes = -1,
    base: float | None = None,
    normalize: bool = False,
    from_logits: bool = False,
) -> Array:
    """The Jensen-Shannon divergence, ½ D(p‖m) + ½ D(q‖m), where m = ½(p + q).

    It is symmetric in p and q. SciPy's `jensenshannon` is its square root.

    Parameters
    ----------
    {shared}

    Returns
    -------
    array or tensor
        One value for each row, so `axis` is removed. It is at most log 2.

    Examples
    --------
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
