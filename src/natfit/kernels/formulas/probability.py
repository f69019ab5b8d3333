"""Densities and Bayes' rule."""

import math

from natfit.kernels.backend import Backend, Data, Value
from natfit.kernels.formula import elementwise, formula
from natfit.kernels.formulas.checks import checked_sum, reject_negative
from natfit.kernels.formulas.softmax import Logits

_NO_EVIDENCE = "leaves an evidence of {:.6g}: the data must be possible under some hypothesis"


@elementwise
def gaussian_log_density(xp: Backend, x: Data, mean: Data, std: Data) -> Value:
    xp.reject(std <= 0, std, "is {:.6g}, but must be positive", std)
    z = (x - mean) / std
    return xp.fma(-0.5 * z, z, -0.5 * math.log(2 * math.pi) - xp.log(std))


@formula
def bayes_rule(xp: Backend, prior: Data, likelihood: Data, *, normalize: bool) -> Value:
    total = checked_sum(xp, prior, normalize)
    reject_negative(xp, likelihood)
    prior = prior / total if normalize else prior
    # Where the evidence is small its terms may underflow, so it is also summed at a larger scale.
    lift = 0.5 / xp.precision.smallest
    plain, lifted = xp.sum(prior * likelihood), xp.sum(prior * lift * likelihood)
    xp.reject(lifted < xp.precision.smallest, likelihood, _NO_EVIDENCE, plain)
    xp.reject(plain == math.inf, likelihood, "is too large to add up ({}); use log=True", plain)
    scale, evidence = xp.where(plain < 1, lift, 1.0), xp.where(plain < 1, lifted, plain)
    return prior * scale * likelihood * (1 / evidence)


@formula
def log_bayes_rule(xp: Backend, prior: Data, likelihood: Data) -> Value:
    # A log likelihood of −1e9 would swallow the prior, so it is centred first.
    allowed = Logits(xp, xp.where(prior == -math.inf, prior, likelihood))
    joint = Logits(xp, prior + allowed.shifted)
    rest = joint.rest()
    impossible = (allowed.top == -math.inf) & (rest == rest)
    xp.reject(impossible, likelihood, _NO_EVIDENCE, xp.exp(allowed.top))
    return joint.shifted - xp.log1p(rest)
