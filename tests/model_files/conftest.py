import numpy as np
import pytest

import natfit


@pytest.fixture(scope="session")
def model():
    X = np.random.default_rng(0).normal(size=(40, 2))
    return natfit.LinearClassifier().fit(X, np.where(X[:, 0] > 0, "yes", "no"))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.natfit")
    return tmp_path / "model.natfit"
