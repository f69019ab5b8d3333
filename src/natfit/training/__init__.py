"""From the user's data and settings to a predictor. Nothing here needs scikit-learn."""

from natfit.training.assessment import HeldOut
from natfit.training.fitting import Task, fit, fit_and_assess, fit_more
from natfit.training.settings import Settings, restored_parameters

__all__ = [
    "HeldOut",
    "Settings",
    "Task",
    "fit",
    "fit_and_assess",
    "fit_more",
    "restored_parameters",
]
