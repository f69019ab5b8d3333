"""One driver, with momentum, conjugate gradient and natural gradient as its step rules."""

from natfit.optimize.conjugate_gradient import ConjugateGradient
from natfit.optimize.function import minimize
from natfit.optimize.momentum import Momentum
from natfit.optimize.natural_gradient import NaturalGradient

__all__ = ["ConjugateGradient", "Momentum", "NaturalGradient", "minimize"]
