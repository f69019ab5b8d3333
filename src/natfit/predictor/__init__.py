"""A fitted model and its file. Nothing here needs scikit-learn."""

from natfit.predictor.coefficients import summary
from natfit.predictor.file import load, save
from natfit.predictor.predictor import Predictor

__all__ = ["Predictor", "load", "save", "summary"]
