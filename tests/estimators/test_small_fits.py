"""Small linear fits take short cuts. Each must give what the long way does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from natfit import LinearClassifier, LinearRegressor


def table(kind, rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, 8))
    scores = X[:, :3] + rng.gumbel(size=(rows, 3))
    if kind == "rare flags":  # A whole Newton step overshoots on their hinges.
        X[:, 3:] = rng.random((rows, 5)) < 0.03
        return X, X[:, 3:].any(axis=1) | (rng.random(rows) < 0.02)
    return X, {
        "two classes": scores[:, 0] > scores[:, 1],
        "three classes": scores.argmax(axis=1),
        "separable": X[:, 0] > 0,
        "noisy line": scores[:, 0],
    }[kind]


@pytest.mark.parametrize(
    "kind", ["two classes", "three classes", "separable", "rare flags", "noisy line"]
)
def test_the_joint_search_agrees_with_a_named_optimiser(kind):
    X, y = table(kind)
    family = LinearRegressor if kind == "noisy line" else LinearClassifier
    quick, slow = (
        family(tol=1e-4, optimizer=name).fit(X, y) for name in ("auto", "conjugate_gradient")
    )
    assert quick.stop_reason_.startswith("converged")
    assert quick.weight_decay_ == pytest.approx(slow.weight_decay_, rel=1e-3)
    assert quick.log_evidence_ == pytest.approx(slow.log_evidence_, abs=1e-3)
    assert_allclose(quick.coef_, slow.coef_, atol=1e-3 * abs(slow.coef_).max())


def test_an_exact_line_ends_at_rounding_in_a_few_steps():
    X = table("noisy line", rows=40)[0]
    model = LinearRegressor().fit(X, 2 * X[:, 0] + 1)
    assert model.stop_reason_.startswith("converged") and model.n_iter_ < 10
    assert_allclose(model.coef_, [2, *[0] * 7], atol=1e-8)


def test_a_new_gap_adds_the_variance_of_its_columns_part():
    X, y = table("noisy line", rows=150)
    model = LinearRegressor(0).fit(X, y)
    typical = np.tile(X.mean(axis=0), (9, 1))
    typical[np.arange(8), np.arange(8)] = np.nan
    with pytest.warns(UserWarning, match="gap"):
        variances = model.predict(typical, return_std=True)[1] ** 2
    shares = (variances[:8] - variances[8]) / (model.coef_**2 * X.var(axis=0))
    assert_allclose(shares, 1.4, rtol=1e-6)  # The allowance for errors that are not Gaussian.
