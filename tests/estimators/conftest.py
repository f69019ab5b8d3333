from functools import partial

import pytest

import natfit

# Small networks and two folds, to be quick.
CLASSIFIERS = {
    "LinearClassifier": natfit.LinearClassifier,
    "NetClassifier": partial(natfit.NetClassifier, hidden=(16,), cv=2),
    "AutoClassifier": partial(natfit.AutoClassifier, cv=2),
}
REGRESSORS = {
    "LinearRegressor": natfit.LinearRegressor,
    "NetRegressor": partial(natfit.NetRegressor, hidden=(16,), cv=2),
    "AutoRegressor": partial(natfit.AutoRegressor, cv=2),
}


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return CLASSIFIERS[request.param]


@pytest.fixture(params=REGRESSORS)
def regressor(request):
    return REGRESSORS[request.param]


@pytest.fixture(params=CLASSIFIERS | REGRESSORS)
def kind(request):
    return (CLASSIFIERS | REGRESSORS)[request.param]
