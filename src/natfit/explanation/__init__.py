"""Sharing a prediction out among the columns of X, by Shapley values."""

from natfit.explanation.explaining import explain
from natfit.explanation.result import Explanation

__all__ = ["Explanation", "explain"]
