"""The scikit-learn face. It holds no maths."""

from natfit.estimators.auto import AutoClassifier, AutoRegressor
from natfit.estimators.base import load
from natfit.estimators.linear import LinearClassifier, LinearRegressor
from natfit.estimators.networks import NetClassifier, NetRegressor
from natfit.predictor.tally import UnfamiliarRowsWarning

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "LinearClassifier",
    "LinearRegressor",
    "NetClassifier",
    "NetRegressor",
    "UnfamiliarRowsWarning",
    "load",
]
