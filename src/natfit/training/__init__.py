"""From the user's data and settings to a predictor. Nothing here needs scikit-learn."""

from natfit.training.run import FitArguments, fit, fit_more
from natfit.training.settings import Settings, restored_parameters

__all__ = ["FitArguments", "Settings", "fit", "fit_more", "restored_parameters"]
