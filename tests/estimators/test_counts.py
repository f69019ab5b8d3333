"""A table of counts is the rows that it stands for."""

import numpy as np
import pytest

import natfit


@pytest.mark.parametrize("kind", [natfit.NetClassifier, natfit.AutoClassifier])
def test_a_contingency_table_gives_its_own_rates(kind):
    X, y = [["a"], ["a"], ["b"], ["b"], ["c"], ["c"]], [0, 1] * 3
    model = kind(weight_kind="frequency").fit(X, y, [180, 20, 100, 100, 40, 160])
    rates = model.predict_proba([["a"], ["b"], ["c"]])[:, 1]
    np.testing.assert_allclose(rates, [0.1, 0.5, 0.8], atol=0.04)
