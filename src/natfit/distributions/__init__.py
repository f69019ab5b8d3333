"""Predictive distributions. One object holds a distribution for each row of X."""

from natfit.distributions.base import Distribution, Forecast, Scores
from natfit.distributions.classes import ClassDistribution
from natfit.distributions.noise_shape import NoiseShape
from natfit.distributions.normal import NormalMixture
from natfit.distributions.real import RealDistribution

__all__ = [
    "ClassDistribution",
    "Distribution",
    "Forecast",
    "NoiseShape",
    "NormalMixture",
    "RealDistribution",
    "Scores",
]
