"""What the maths page proves, on seeded random rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import natfit


@pytest.fixture(params=[4, 9, 200])
def pair(request, random):
    """Two batches of distributions, from nearly certain to nearly uniform."""
    sharpness = np.geomspace(1e-6, 30, 50)[:, None]
    return natfit.softmax(sharpness * random.normal(size=(2, 50, request.param)))


def slope(function, x, step=1e-6):
    """Central differences, with the axis of x last."""
    return np.stack(
        [(function(x + d) - function(x - d)) / (2 * step) for d in step * np.eye(x.size)], axis=-1
    )


def test_entropy_lies_between_certainty_and_uniformity(pair):
    p, n = pair[0], pair.shape[-1]
    assert np.all((natfit.entropy(p) > 0) & (natfit.entropy(p) < np.log(n)))
    assert np.all(natfit.entropy(np.eye(n)) == 0)
    assert_allclose(natfit.entropy(np.full(n, 1 / n)), np.log(n), rtol=1e-14)


def test_entropy_is_the_expected_surprisal(pair):
    assert_allclose(
        natfit.entropy(pair[0]), (pair[0] * natfit.surprisal(pair[0])).sum(-1), atol=1e-14
    )


def test_divergence_is_cross_entropy_less_entropy(pair):
    p, q = pair
    assert_allclose(
        natfit.kl_divergence(p, q), natfit.cross_entropy(p, q) - natfit.entropy(p), atol=1e-13
    )


def test_kl_is_zero_only_for_equal_rows_and_is_not_symmetric(pair):
    p, q = pair
    assert np.all(natfit.kl_divergence(p, q) > 0)
    assert np.all(natfit.kl_divergence(p, p) == 0)
    assert np.all(natfit.kl_divergence(p, q) != natfit.kl_divergence(q, p))


def test_divergences_of_neighbouring_floats_are_not_negative(pair):
    p = pair[0]
    for divergence in (natfit.kl_divergence, natfit.js_divergence):
        assert np.all(divergence(p, np.nextafter(p, 1)) >= 0)


def test_js_is_symmetric_and_bounded(pair):
    p, q = pair
    divergence = natfit.js_divergence(p, q)
    assert_allclose(divergence, natfit.js_divergence(q, p), rtol=1e-14)
    assert np.all((divergence > 0) & (divergence <= np.log(2)))


def test_softmax_sums_to_one_and_ignores_a_shift(pair):
    a = np.log(pair[0])
    assert_allclose(natfit.softmax(a + 5), pair[0], rtol=1e-12)
    assert_allclose(natfit.softmax(a).sum(-1), 1, rtol=1e-14)
    assert_allclose(natfit.log_softmax(a), a - natfit.logsumexp(a, keepdims=True), atol=1e-13)


def test_the_jacobian_is_the_slope_of_softmax(random):
    a = random.normal(size=6)
    assert_allclose(natfit.softmax_jacobian(a), slope(natfit.softmax, a), atol=1e-9)


def test_a_large_jacobian_is_filled_in_bands(random):
    for shape in ((1, 1100), (30_000, 7)):
        s = natfit.softmax(a := random.normal(size=shape))
        wanted = s[..., None] * (np.eye(shape[1]) - s[:, None])
        assert_allclose(natfit.softmax_jacobian(a), wanted, rtol=1e-12)


def test_the_loss_and_its_gradient(pair):
    t, s = pair
    a = np.log(s) + 3
    loss, gradient = natfit.softmax_cross_entropy(a, t, reduction="none", return_grad=True)
    assert_allclose(loss, natfit.logsumexp(a) - (t * a).sum(-1), atol=1e-13)
    assert_allclose(gradient, s - t, atol=1e-14)


def test_the_gradient_for_the_weights_is_an_outer_product(random):
    weights, x, t = random.normal(size=(3, 4)), random.normal(size=4), np.array([0.0, 1.0, 0.0])
    gradient = natfit.softmax_cross_entropy(weights @ x, t, return_grad=True)[1]
    numerical = slope(
        lambda w: natfit.softmax_cross_entropy(w.reshape(3, 4) @ x, t), weights.ravel()
    )
    assert_allclose(np.outer(gradient, x).ravel(), numerical, atol=1e-8)
    assert list(np.sign(-gradient)) == [-1, 1, -1]  # Descent raises the right logit only.


def test_binary_cross_entropy_is_softmax_with_one_logit_at_zero(random):
    a, t = random.normal(0, 5, 50), random.random(50)
    binary = natfit.binary_cross_entropy(a, t, reduction="none", return_grad=True)
    both = natfit.softmax_cross_entropy(
        np.c_[a, 0 * a], np.c_[t, 1 - t], reduction="none", return_grad=True
    )
    assert_allclose(binary, [both[0], both[1][:, 0]], atol=1e-14)


def test_least_squares_stalls_on_a_confident_mistake_and_cross_entropy_does_not():
    a = -20.0
    z = 1 / (1 + np.exp(-a))
    assert abs(natfit.squared_error(z, 1.0, return_grad=True)[1] * z * (1 - z)) < 1e-8
    assert_allclose(natfit.binary_cross_entropy(a, 1.0, return_grad=True)[1], -1)


def test_the_gaussian_integrates_to_one():
    x = np.linspace(-40, 46, 2001)
    assert_allclose(integrate.trapezoid(np.exp(natfit.gaussian_log_density(x, 3, 2.5)), x), 1)


def test_each_loss_is_a_negative_log_likelihood(random):
    z, t = random.normal(size=(2, 30))
    constant = 0.5 * np.log(2 * np.pi)
    assert_allclose(
        natfit.squared_error(z, t) + constant, -natfit.gaussian_log_density(t, z, 1).mean()
    )
    assert_allclose(
        natfit.binary_cross_entropy(z, t > 0), natfit.log_loss(t > 0, 1 / (1 + np.exp(-z)))
    )

    classes = random.integers(3, size=60)
    best = optimize.minimize(
        lambda a: natfit.softmax_cross_entropy(np.tile(a, (60, 1)), classes), np.zeros(3)
    )
    assert_allclose(natfit.softmax(best.x), np.bincount(classes) / 60, atol=1e-4)


def test_bayes_rule_takes_evidence_in_any_order_and_as_logs(pair, random):
    prior, (first, second) = pair[0], random.random((2, *pair[0].shape))
    together = natfit.bayes_rule(prior, first * second)
    assert_allclose(natfit.bayes_rule(natfit.bayes_rule(prior, second), first), together)
    logs = natfit.bayes_rule(np.log(prior), np.log(first * second), log=True)
    assert_allclose(np.exp(logs), together)
