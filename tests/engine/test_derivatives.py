"""The derivatives that were derived by hand match autograd and finite differences."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from natfit.arrays import to_numpy
from natfit.model.activations import ACTIVATIONS
from natfit.model.likelihoods import Bernoulli, Categorical, SquaredProbabilities

SHAPES = [((), "silu"), *(((4, 3), name) for name in ("relu", "tanh", "sigmoid", "silu"))]
every_shape = pytest.mark.parametrize(("hidden", "activation"), SHAPES)


def direction(case):
    return np.random.default_rng(1).normal(size=len(case.weights))


def assert_matches_autograd(case, tolerance):
    weights, along = torch.tensor(case.weights), direction(case)
    gradient, value = torch.func.grad_and_value(case.value)(weights)
    product = torch.autograd.functional.vhp(case.value, weights, torch.tensor(along))[1]
    found = case.objective.evaluate(case.put(case.weights))
    found_product = case.objective.hessian_product(case.put(case.weights), case.put(along))
    assert found[1].dtype == found_product.dtype == case.objective.rows.template.dtype
    assert found[0] == pytest.approx(float(value), rel=tolerance)
    assert_allclose(to_numpy(found[1]), gradient, tolerance, tolerance)
    assert_allclose(to_numpy(found_product), product, tolerance, tolerance)


@every_shape
def test_gradients_and_hessian_products_match_autograd(build, likelihood, hidden, activation):
    assert_matches_autograd(build(likelihood, hidden, activation), 1e-10)


@every_shape
def test_gradients_and_hessian_products_match_differences(build, likelihood, hidden, activation):
    case = build(likelihood, hidden, activation, weighted=False)
    weights, along = case.put(case.weights), case.put(direction(case))
    ahead, behind = (case.objective.evaluate(weights + step * along) for step in (1e-6, -1e-6))
    slope = float(case.objective.evaluate(weights)[1] @ along)
    product = case.objective.hessian_product(weights, along)
    assert slope == pytest.approx((ahead[0] - behind[0]) / 2e-6, rel=1e-6)
    assert_allclose(to_numpy(product), to_numpy(ahead[1] - behind[1]) / 2e-6, 1e-6, 1e-6)


@pytest.mark.parametrize("hidden", [(), (4,)])
def test_single_precision_sparse_rows_in_blocks_match_autograd(build, likelihood, hidden):
    assert_matches_autograd(build(likelihood, hidden, sparse=True, blocks=3, dtype="f4"), 1e-4)


def test_a_pass_in_many_batches_matches_autograd(build):
    case = build("categorical", (40,), rows=9000)
    assert case.objective.model.batch_rows(case.objective.rows) < 4500
    assert_matches_autograd(case, 1e-9)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations_stay_exact_far_from_zero(name, dtype, device):
    sums = np.array([[-1e30, -800, -30, -1e-3, 1e-3, 30, 800, 1e30]], dtype)
    tracked = torch.tensor(sums, dtype=torch.float64, requires_grad=True)
    wanted = getattr(torch.nn.functional, name)(tracked)
    wanted.sum().backward()
    values, slopes = ACTIVATIONS[name].forward(sums if device == "cpu" else torch.tensor(sums))
    assert_allclose(to_numpy(values), np.c_[wanted.detach(), 1], 1e-5, 1e-7)
    assert_allclose(to_numpy(slopes), tracked.grad, 1e-5, 1e-7)


def test_a_descent_step_raises_the_right_logit_and_lowers_the_others():
    logits = np.random.default_rng(0).normal(size=(5, 5))
    gradient = Categorical().loss(logits, np.arange(5), None)[1]
    np.testing.assert_array_equal(np.sign(-gradient), 2 * np.eye(5) - 1)


def test_squared_error_stalls_on_a_confident_mistake_and_cross_entropy_does_not():
    mistake = np.array([[-12.0]]), np.ones((1, 1)), None
    z = 1 / (1 + np.exp(12))
    assert_allclose(Bernoulli().loss(*mistake)[1], z - 1)
    assert_allclose(SquaredProbabilities(Bernoulli()).loss(*mistake)[1], (z - 1) * z * (1 - z))
