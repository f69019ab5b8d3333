"""Each optimiser, untuned, trains every model with every likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from natfit import LinearClassifier, NetClassifier, NetRegressor

pytestmark = pytest.mark.parametrize(
    "optimizer", ["momentum", "conjugate_gradient", "natural_gradient"]
)


def posterior_errors(exact, X):
    """Of each class's weights less the first class's, from the Hessian at scikit-learn's fit."""
    rows, chances = np.c_[np.ones(len(X)), X], exact.predict_proba(X)
    count, width = chances.shape[1], rows.shape[1]
    bends = chances[:, :, None] * (np.eye(count) - chances[:, None])
    hessian = np.einsum("nab,ni,nj->aibj", bends, rows, rows, optimize=True).reshape(
        count * width, -1
    )
    # Two classes have one weight, which is the difference of these two.
    prior = np.tile(np.arange(width) > 0, count) * (2 if count == 2 else 1) / exact.C
    contrasts = np.kron(np.eye(count)[1:] - np.eye(count)[0], np.eye(width))
    return np.sqrt(np.diagonal(contrasts @ np.linalg.pinv(hessian + np.diag(prior)) @ contrasts.T))


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_a_linear_model_stops_within_a_hundredth_of_a_standard_error(optimizer, load, device):
    X, y = load(return_X_y=True)
    X, y = X[y < 4][:, X[y < 4].std(axis=0) > 0], y[y < 4]
    exact = LogisticRegression(C=2, solver="newton-cholesky", tol=1e-12).fit(scale(X), y)
    model = LinearClassifier(0.5, optimizer=optimizer, uncertainty=True, device=device)
    shrunk = model.fit(scale(X), y).summary()["shrunk"]
    wanted = np.c_[exact.intercept_, exact.coef_]
    wanted = wanted if len(wanted) == 1 else wanted[1:] - wanted[0]
    assert_allclose((shrunk - wanted.ravel()) / posterior_errors(exact, scale(X)), 0, atol=0.01)
    values = [record["objective"] for record in model.history_]
    least = log_loss(y, exact.predict_proba(scale(X)), normalize=False) + np.sum(exact.coef_**2) / 4
    assert values[-1] == pytest.approx(least, rel=1e-4)
    assert np.diff(values).max() < 1e-4 * values[-1]
    assert model.stop_reason_.startswith("converged")


@pytest.mark.parametrize("task", ["two", "three", "labels", "squared_error", "regress"])
def test_a_network_learns_what_no_line_can(optimizer, task, device):
    X = np.random.default_rng(0).uniform(-1, 1, size=(700, 2))
    product, radius = X[:, 0] * X[:, 1], np.hypot(*X.T)
    y = {
        "two": product > 0,
        "labels": np.c_[product > 0, radius > 0.8].astype(int),
        "regress": product,
    }.get(task, np.digitize(radius, [0.6, 0.9]))
    options = {"loss": task} if task == "squared_error" else {}
    model = (NetRegressor if task == "regress" else NetClassifier)(
        (32,), optimizer=optimizer, epochs=40, device=device, **options
    )
    assert model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.85


@pytest.mark.parametrize("weight_decay", [0, 1e9])
def test_a_network_stays_finite_through_outliers_and_tiny_batches(optimizer, weight_decay):
    rng = np.random.default_rng(0)
    X, y = rng.standard_cauchy(size=(60, 3)) ** 3, rng.standard_cauchy(60) ** 3
    model = NetRegressor(
        (8, 8), weight_decay=weight_decay, optimizer=optimizer, batch_size=2, epochs=5
    )
    assert model.fit(X, y).score(X, y) > -0.5
    assert np.isfinite(model.predict(X, return_std=True)).all()
