"""How well a model predicts rows that it did not train on."""

from natfit.assessment.assessment import Assessment, assess
from natfit.assessment.held_out import fit_and_assess

__all__ = ["Assessment", "assess", "fit_and_assess"]
