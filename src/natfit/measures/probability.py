"""The Gaussian density and Bayes' rule."""

from natfit.arrays import Array
from natfit.kernels import run
from natfit.kernels.axes import Axes
from natfit.kernels.formulas import probability as formulas


def gaussian_log_density(x: Array, mean: Array, std: Array) -> Array:
    """−(x − mean)² / 2std² − log(std·√(2π)) for each element. The three broadcast.

    >>> print(f"{gaussian_log_density(1.0, 0.0, 1.0):.4f}")
    -1.4189
    """
    return run(formulas.gaussian_log_density, (x, mean, std))


def bayes_rule(
    prior: Array, likelihood: Array, log: bool = False, *, axis: Axes = -1, normalize: bool = False
) -> Array:
    """The posterior P(h|D) = P(D|h) P(h) / P(D) over the hypotheses along `axis`.

    The prior must sum to 1 unless `normalize` is set. With `log`, logs go in and come out, and
    any constant may be missing from either. Data that no hypothesis allows are a ValueError.

    >>> bayes_rule([0.01, 0.99], [0.9, 0.05]).round(4)
    array([0.1538, 0.8462])
    """
    if log:
        return run(formulas.log_bayes_rule, (prior, likelihood), axis)
    return run(formulas.bayes_rule, (prior, likelihood), axis, (normalize,))
