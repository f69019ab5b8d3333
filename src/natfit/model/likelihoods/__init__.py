"""Likelihoods, one family to a file. Importing the file here registers it."""

from natfit.model.likelihoods.base import LOSSES, Likelihood
from natfit.model.likelihoods.classes import Bernoulli, Categorical, SquaredProbabilities
from natfit.model.likelihoods.gaussian import Gaussian, LogVariance

__all__ = [
    "LOSSES",
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "Likelihood",
    "LogVariance",
    "SquaredProbabilities",
]
