"""`minimize` finds known minima, and says truly why it stopped."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess_prod
from scipy.special import expit

from natfit import minimize
from natfit.optimize.problem import evaluate, line_search

every_rule = pytest.mark.parametrize(
    "rule", ["auto", "momentum", "conjugate_gradient", "natural_gradient"]
)


def rosenbrock(x):
    return rosen(x), rosen_der(x)


def gauss_newton(x, v):
    jacobian = np.array([[-20 * x[0], 10], [-1, 0]])
    return 2 * jacobian.T @ jacobian @ v


def curvature_for(rule, fisher=lambda x, v: v):
    return fisher if rule == "natural_gradient" else None


@every_rule
def test_rosenbrocks_valley_is_descended_without_a_rise(rule):
    result = minimize(rosenbrock, [-1.2, 1], rule, curvature_for(rule, gauss_newton))
    values = [record["objective"] for record in result.history]
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)
    assert (result.fun, result.nit) == (rosen(result.x), len(values) - 1)
    assert np.diff(values).max() <= 0
    assert result.nit < 200


def test_newton_steps_solve_rosenbrock_in_many_variables():
    result = minimize(rosenbrock, np.zeros(20), "conjugate_gradient", rosen_hess_prod)
    assert_allclose(result.x, 1, atol=1e-7)


def test_natural_gradient_solves_a_quadratic_in_one_step():
    scales = np.logspace(0, 3, 5)
    result = minimize(
        lambda x: (scales @ x**2 / 2, scales * x),
        np.ones(5),
        "natural_gradient",
        lambda x, v: scales * v,
        tol=1e-4,
    )
    assert (result.nit, result.success) == (1, True)


@every_rule
def test_negative_curvature_leads_away_from_a_saddle(rule):
    def wells(x):
        return x[0] ** 2 + (x[1] ** 2 - 1) ** 2, np.array([2 * x[0], 4 * x[1] * (x[1] ** 2 - 1)])

    result = minimize(wells, [1.0, 1e-3], rule, curvature_for(rule))
    assert_allclose(abs(result.x), [0, 1], atol=1e-7)


@every_rule
@pytest.mark.parametrize(("scale", "reach"), [(1e-12, 1), (1e12, 1), (1, 1e-6), (1, 1e6)])
def test_the_functions_units_need_no_tuning(rule, scale, reach):
    def fun(x):
        value, gradient = rosenbrock(x / reach)
        return scale * value, scale * gradient / reach

    fisher = curvature_for(rule, lambda x, v: scale * gauss_newton(x / reach, v) / reach**2)
    result = minimize(fun, [-1.2 * reach, reach], rule, fisher, tol=1e-8 * scale / reach)
    assert result.success
    assert_allclose(result.x / reach, 1, atol=1e-5)


@every_rule
def test_a_step_outside_the_domain_is_taken_back(rule):
    def barrier(x):
        return (np.nan, x * np.nan) if x[0] <= 0 else (100 * x[0] - np.log(x[0]), 100 - 1 / x)

    assert_allclose(minimize(barrier, [5.0], rule, curvature_for(rule)).x, 0.01, 1e-6)


@every_rule
@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_x_keeps_its_library_shape_and_precision(rule, array):
    goal, start = array(np.arange(6, dtype="f4").reshape(2, 3)), array(np.ones((2, 3), "f4"))
    result = minimize(
        lambda x: (((x - goal) ** 2).sum(), 2 * (x - goal)), start, rule, curvature_for(rule)
    )
    assert (type(result.x), result.x.dtype, result.success) == (type(start), start.dtype, True)
    assert_allclose(result.x, goal, atol=1e-5)
    assert (start == 1).all()


@every_rule
def test_a_large_constant_does_not_hide_the_minimum(rule):
    result = minimize(
        lambda x: (rosen(x) + 1e9, rosen_der(x)), [0, 0], rule, curvature_for(rule, gauss_newton)
    )
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)


@every_rule
def test_starting_at_the_minimum_takes_no_step(rule):
    result = minimize(rosenbrock, [1, 1], rule, curvature_for(rule))
    assert (result.nit, result.success) == (0, True)


@every_rule
def test_running_out_of_steps_is_no_success(rule):
    result = minimize(rosenbrock, [-1.2, 1], rule, curvature_for(rule), max_iter=3)
    assert (result.nit, result.success) == (3, False)
    assert "max_iter" in result.message


@every_rule
def test_a_wrong_gradient_is_no_success(rule):
    result = minimize(lambda x: (x @ x, -2 * x), [1.0, 2.0], rule, curvature_for(rule))
    assert not result.success
    assert "gradient" in result.message
    assert result.fun == pytest.approx(5)


@every_rule
def test_a_function_with_no_floor_is_no_success(rule):
    result = minimize(lambda x: (x.sum(), np.ones(2)), [0, 0], rule, curvature_for(rule), 2000)
    assert not result.success
    assert np.isfinite(result.x).all()


def test_a_function_may_write_to_its_argument_and_reuse_its_buffer():
    buffer = np.empty(2)

    def untidy(x):
        value, buffer[:] = rosenbrock(x)
        x[:] = 0
        return value, buffer

    assert_allclose(minimize(untidy, [-1.2, 1]).x, 1, atol=1e-6)


def test_the_callback_sees_the_start_and_every_step():
    seen = []
    result = minimize(rosenbrock, [-1.2, 1], callback=seen.append)
    assert [rosen(x) for x in seen] == [record["objective"] for record in result.history]


@pytest.mark.parametrize(
    ("fun", "options", "message"),
    [
        (rosen, {}, r"\(value, gradient\)"),
        (lambda x: (0.0, [1.0]), {}, "gradient has 1 entries"),
        (lambda x: (np.nan, x), {}, "not finite at the starting point"),
        (rosenbrock, {"optimizer": "adam"}, "'momentum'.*not 'adam'"),
        (rosenbrock, {"optimizer": "natural_gradient"}, "hessp"),
        (rosenbrock, {"tol": -1}, "tol"),
    ],
)
def test_a_mistaken_call_is_explained(fun, options, message):
    with pytest.raises(ValueError, match=message):
        minimize(fun, [0.0, 0.0], **options)


def test_a_line_search_comes_back_quickly_from_far_up_a_gentle_slope():
    lengths = []

    def hinge(x):  # It falls steeply to 1, and then rises a hundredth as fast.
        lengths.append(x[0])
        return np.logaddexp(0, 100 * (1 - x[0])) + x[0], 1 - 100 * expit(100 * (1 - x))

    problem = SimpleNamespace(evaluate=hinge, rounding=1e-16)
    start = evaluate(problem, np.zeros(1))
    point, _ = line_search(problem, start, np.ones(1), 1e4, 0.7)
    assert point.value < start.value and len(lengths) < 10
