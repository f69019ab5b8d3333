"""Likelihoods, one family to a file. Importing the file here registers it."""

from natfit.model.likelihoods.base import LOSSES, Likelihood
from natfit.model.likelihoods.classes import Bernoulli, Categorical, SquaredProbabilities
from natfit.model.likelihoods.gamma import Gamma
from natfit.model.likelihoods.gaussian import Gaussian, LogVariance
from natfit.model.likelihoods.learned import Learned
from natfit.model.likelihoods.negative_binomial import NegativeBinomial
from natfit.model.likelihoods.ordinal import Ordinal
from natfit.model.likelihoods.parametric import Outcomes, Parametric
from natfit.model.likelihoods.poisson import Poisson
from natfit.model.likelihoods.student_t import StudentT
from natfit.model.likelihoods.tweedie import Tweedie

__all__ = [
    "LOSSES",
    "Bernoulli",
    "Categorical",
    "Gamma",
    "Gaussian",
    "Learned",
    "Likelihood",
    "LogVariance",
    "NegativeBinomial",
    "Ordinal",
    "Outcomes",
    "Parametric",
    "Poisson",
    "SquaredProbabilities",
    "StudentT",
    "Tweedie",
]
