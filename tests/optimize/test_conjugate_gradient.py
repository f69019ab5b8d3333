"""The inner solve of Newton-CG, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from natfit.arrays import empty_on, like, to_numpy
from natfit.optimize.conjugate_gradient import solve


def system(eigenvalues):
    rng, size = np.random.default_rng(0), len(eigenvalues)
    rotation = np.linalg.qr(rng.normal(size=(size, size))).Q
    return rotation * eigenvalues @ rotation.T, rng.normal(size=size)


def test_a_quadratic_in_n_variables_takes_at_most_n_steps(device):
    matrix, target = (like(a, empty_on(device, float)) for a in system(np.linspace(1, 10, 8)))
    found = solve(matrix.__matmul__, target, lambda v: v, steps=100, tol=1e-10)
    assert found.steps <= 8
    assert_allclose(to_numpy(found.x), np.linalg.solve(to_numpy(matrix), to_numpy(target)), 1e-8)
    assert found.reduction == pytest.approx(float(target @ found.x) / 2)


def test_an_exact_preconditioner_takes_one_step():
    matrix, target = system(np.logspace(0, 5, 8))
    found = solve(matrix.dot, target, np.linalg.inv(matrix).dot, steps=100, tol=1e-8)
    assert found.steps == 1
    assert_allclose(matrix @ found.x, target, 1e-8)


@pytest.mark.parametrize(("least", "radius"), [(0.01, 2.0), (-3.0, 50.0)], ids=["long", "saddle"])
def test_a_step_ends_on_the_edge_of_the_trust_region(least, radius):
    (matrix, target), metric = system(np.linspace(least, 10, 8)), np.linspace(1, 3, 8)
    found = solve(matrix.dot, target, lambda v: v / metric, steps=100, tol=1e-10, radius=radius)
    assert found.on_boundary
    assert np.sqrt(metric @ found.x**2) == pytest.approx(radius)
    assert found.reduction == pytest.approx(target @ found.x - found.x @ matrix @ found.x / 2)
    assert found.reduction > 0
