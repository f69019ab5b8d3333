"""The Gaussian density and Bayes' rule."""

from natfit.arrays import Array
from natfit.kernels import run
from natfit.kernels.axes import Axes
from natfit.kernels.formulas import probability as formulas
from natfit.measures.parameters import described


def gaussian_log_density(x: Array, mean: Array, std: Array) -> Array:
    """The log density of a Gaussian, −(x − mean)² / 2std² − log(std·√(2π)).

    Parameters
    ----------
    x : array_like or tensor
        Where to evaluate the density.
    mean : array_like or tensor
        The Gaussian's mean.
    std : array_like or tensor
        Its standard deviation, which must be above zero.

    Returns
    -------
    array or tensor
        Of the shape that the three broadcast to.

    Examples
    --------
    >>> print(f"{gaussian_log_density(1.0, 0.0, 1.0):.4f}")
    -1.4189
    """
    return run(formulas.gaussian_log_density, (x, mean, std))


@described
def bayes_rule(
    prior: Array, likelihood: Array, log: bool = False, *, axis: Axes = -1, normalize: bool = False
) -> Array:
    """The posterior over some hypotheses, P(h|D) = P(D|h) P(h) / P(D).

    Parameters
    ----------
    prior : array_like or tensor
        P(h) for each hypothesis. Each row must sum to 1, unless `normalize` is set.
    likelihood : array_like or tensor
        P(D|h) for each hypothesis. It need not sum to 1.
    log : bool, default=False
        Whether the inputs and the result are logarithms. Either input may then lack a constant.
    {shared}

    Returns
    -------
    array or tensor
        The posterior probabilities, or their logarithms.

    Raises
    ------
    ValueError
        If the data are impossible under every hypothesis.

    Examples
    --------
    >>> bayes_rule([0.01, 0.99], [0.9, 0.05]).round(4)
    array([0.1538, 0.8462])
    """
    if log:
        return run(formulas.log_bayes_rule, (prior, likelihood), axis)
    return run(formulas.bayes_rule, (prior, likelihood), axis, (normalize,))
