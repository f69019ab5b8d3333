"""From `loss=` to a likelihood."""

from natfit.model.likelihoods.base import LOSSES, Likelihood
from natfit.model.likelihoods.classes import (
    Bernoulli,
    Categorical,
    LogitLikelihood,
    SquaredProbabilities,
)
from natfit.model.likelihoods.gaussian import Gaussian
from natfit.model.targets import Classes, Target


def usual_for(target: Target) -> Likelihood:
    if not isinstance(target, Classes):
        return Gaussian()
    return Bernoulli() if target.multilabel or len(target.labels) == 2 else Categorical()


def named(loss: str | Likelihood | None, usual: Likelihood) -> Likelihood:
    """The likelihood to train with."""
    likelihood = LOSSES[loss](usual) if isinstance(loss, str) else loss or usual
    task = "classify" if isinstance(usual, LogitLikelihood) else "regress"
    if task not in likelihood.tasks:
        other = "a regressor" if task == "classify" else "a classifier"
        raise ValueError(f"loss={likelihood.name!r} is for {other}")
    return likelihood


def stated(likelihood: Likelihood, target: Target) -> Likelihood:
    """The likelihood to predict with: the usual one, unless this has a distribution of its own."""
    usual = usual_for(target)
    inherited = (Likelihood.distribution, type(usual).distribution)
    return usual if type(likelihood).distribution in inherited else likelihood


def _squared_error(usual: Likelihood) -> Likelihood:
    return SquaredProbabilities(usual) if isinstance(usual, LogitLikelihood) else usual


def _cross_entropy(usual: Likelihood) -> Likelihood:
    if not isinstance(usual, LogitLikelihood):
        raise ValueError("loss='cross_entropy' is for classes, but y is a quantity")
    return usual


# "auto" starts from the usual one. Training may then find a better.
LOSSES.update(auto=lambda usual: usual, cross_entropy=_cross_entropy, squared_error=_squared_error)
