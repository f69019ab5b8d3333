"""Updating only the touched rows of a sparse first layer, against updating them all."""

import numpy as np
import pytest
from scipy.sparse import random_array

from natfit import NetRegressor
from natfit.optimize import touched_rows


@pytest.mark.parametrize("weight_decay", [0.0, 3.0])
def test_rows_that_catch_up_end_where_steady_ones_do(weight_decay, monkeypatch):
    rng = np.random.default_rng(0)
    X = random_array((600, 1500), density=0.004, rng=rng, format="csr")
    y = X @ rng.normal(size=1500)

    def predictions():
        model = NetRegressor((8,), weight_decay=weight_decay, epochs=6, batch_size=20)
        return model.fit(X, y).predict(X)

    lazy = predictions()
    monkeypatch.setattr(touched_rows, "_MOST_TOUCHED", 0)
    steady = predictions()
    assert 0 < np.std(lazy - steady) < 0.1 * np.std(steady)
