"""Given a learning rate, momentum is its formula and nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from natfit import LinearClassifier, Momentum, NetRegressor, minimize

CURVATURES = np.array([1.0, 10.0])


def bowl(x):
    return CURVATURES @ x**2 / 2, CURVATURES * x


def path(fun, start, rule, steps):
    points = []
    minimize(fun, start, rule, max_iter=steps, tol=0, callback=points.append)
    return np.array(points)


@pytest.mark.parametrize("alpha", [0, 0.5, 0.9])
def test_each_step_follows_the_formula(alpha):
    x, velocity, wanted = np.array([3.0, -2.0]), 0, []
    for _ in range(31):
        wanted.append(x)
        velocity = alpha * velocity + (1 - alpha) * bowl(x)[1]
        x = x - 0.15 * velocity
    assert_allclose(path(bowl, wanted[0], Momentum(0.15, alpha), 30), wanted, 1e-12)


def test_the_classical_form_is_this_one_at_a_higher_rate():
    x, velocity = np.array([3.0, -2.0]), 0
    for _ in range(30):
        velocity = 0.8 * velocity + bowl(x)[1]
        x = x - 0.02 * velocity
    assert_allclose(path(bowl, [3, -2], Momentum(0.02 / (1 - 0.8), 0.8), 30)[-1], x, 1e-10)


def test_a_steady_gradient_passes_whole_and_an_alternating_one_is_damped():
    signs = iter([1, -1] * 100)
    points = path(lambda x: (1.0, np.array([1.0, next(signs)])), [0, 0], Momentum(1, 0.6), 100)
    assert_allclose(abs(points[-1] - points[-2]), [1, (1 - 0.6) / (1 + 0.6)])


def test_without_momentum_a_model_takes_the_plain_weight_decay_step(device):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 3)), rng.integers(2, size=50)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def fitted(steps):
        model = LinearClassifier(2.0, optimizer=Momentum(0.01, 0), max_iter=steps, device=device)
        return np.append(model.fit(X, y).coef_, model.intercept_)

    weights = fitted(0)
    for steps in range(1, 4):
        gradient = (expit(X @ weights[:-1] + weights[-1]) - y) @ np.c_[X, np.ones(50)]
        weights = weights - 0.01 * gradient - 0.01 * 2.0 * np.append(weights[:-1], 0)
        assert_allclose(fitted(steps), weights, 1e-9)


@pytest.mark.parametrize("rate", [0.25, 1e6, 1e300])
def test_a_rate_that_diverges_raises_an_error(rate):
    with pytest.raises(FloatingPointError, match=r"diverged.*learning_rate"):
        minimize(bowl, [3, -2], Momentum(rate, 0))


@pytest.mark.parametrize("epochs", [1, 20])
def test_a_network_that_diverges_raises_an_error(epochs):
    X = np.random.default_rng(0).normal(size=(300, 3))
    with pytest.raises(FloatingPointError, match="diverged"):
        NetRegressor((8,), optimizer=Momentum(10.0), epochs=epochs).fit(X, X[:, 0])


def test_a_classifier_that_diverges_raises_an_error():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)), rng.integers(2, size=100)
    with pytest.raises(FloatingPointError, match="diverged"):
        LinearClassifier(0.01, optimizer=Momentum(5.0, 0), max_iter=200).fit(X, y)


@pytest.mark.parametrize(
    "options", [{"learning_rate": 0}, {"learning_rate": "fast"}, {"momentum": 1}, {"momentum": -1}]
)
def test_impossible_settings_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Momentum(**options)
