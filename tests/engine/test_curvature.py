"""Each form of the Fisher matrix, and its inverse, against dense algebra."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.linalg import null_space

from natfit.arrays import to_numpy
from natfit.model.operators import Dense
from natfit.objective.class_fisher import ClassFisher
from natfit.objective.curvature import (
    DiagonalFisher,
    DualFisher,
    FullFisher,
    KroneckerFisher,
)
from natfit.objective.kronecker import Kronecker
from natfit.posterior import evidence

LINEAR = [
    ("gaussian", 1),
    ("gaussian", 3),
    ("bernoulli", 1),
    ("categorical", 3),
    ("categorical", 7),
]
every_linear_model = pytest.mark.parametrize(("name", "outputs"), LINEAR)


def dense(case, multiply):
    return np.array([to_numpy(multiply(case.put(unit))) for unit in np.eye(len(case.weights))])


def measured(case, form, share=1.0):
    return case.objective.measure(form, case.put(case.weights), share)


def posterior(case):
    """(F + Λ)⁻¹ and its log determinant, without softmax's shift of all the logits."""
    width, outputs = case.inputs.shape[1], case.targets.shape[1]
    free = (
        null_space(np.ones((1, outputs))) if "categorical" in case.likelihood else np.eye(outputs)
    )
    basis = np.kron(np.eye(width), free)
    reduced = basis.T @ (case.fisher() + np.diag(case.precision)) @ basis
    return basis @ np.linalg.inv(reduced) @ basis.T, -np.linalg.slogdet(reduced)[1]


def assert_is_the_posterior(case, form):
    wanted, log_det = posterior(case)
    covariance = measured(case, form).covariance(case.objective.prior)
    outputs, width = case.targets.shape[1], case.inputs.shape[1]
    errors = np.random.default_rng(1).normal(size=case.targets.shape)
    gradients = np.einsum("nk,nkw->nw", errors, case.jacobian())
    variances = covariance.variance([Dense(case.put(case.inputs))], [case.put(errors)])
    by_input = np.diag(wanted).reshape(width, outputs).sum(axis=1)
    assert_allclose(dense(case, covariance.times), wanted, 1e-4, 1e-5)
    assert_allclose(covariance.log_det, log_det, atol=1e-4)
    assert_allclose(to_numpy(covariance.input_variances()[0]), by_input, 1e-4)
    assert_allclose(to_numpy(variances), np.sum(gradients @ wanted * gradients, axis=1), 1e-4)


@pytest.mark.parametrize("hidden", [(), (4, 3)])
@pytest.mark.parametrize("name", ["gaussian", "bernoulli", "categorical"])
def test_fisher_products_sum_over_the_models_own_labels(build, name, hidden):
    case = build(name, hidden)
    found = dense(case, lambda v: case.objective.fisher_product(case.put(case.weights), v))
    assert_allclose(found, case.fisher() + np.diag(case.precision), 1e-9, 1e-10)


@pytest.mark.parametrize("hidden", [(), (4,)])
def test_the_fisher_matrix_is_the_hessian_of_a_linear_model_only(build, hidden):
    case = build("categorical", hidden)
    hessian = dense(case, lambda v: case.objective.hessian_product(case.put(case.weights), v))
    assert np.allclose(hessian, case.fisher() + np.diag(case.precision)) == (not hidden)


@every_linear_model
@pytest.mark.parametrize("form", [FullFisher, DualFisher])
@pytest.mark.parametrize("layout", [{}, {"sparse": True, "blocks": 2, "weighted": False}])
def test_exact_forms_give_the_posterior(build, name, outputs, form, layout):
    assert_is_the_posterior(build(name, outputs=outputs, **layout), form)


@pytest.mark.parametrize(("name", "outputs"), [("gaussian", 3), ("bernoulli", 1)])
def test_the_kronecker_form_is_exact_where_the_matrix_factorises(build, name, outputs):
    assert_is_the_posterior(build(name, outputs=outputs), KroneckerFisher)


def test_the_kronecker_form_of_softmax_is_exact_where_rows_share_their_probabilities(build):
    case = build("categorical", outputs=4)
    case.weights[:-4] = 0
    assert_is_the_posterior(case, KroneckerFisher)


def test_a_networks_kronecker_blocks_are_exact_for_one_row_and_one_output(build):
    case = build("bernoulli", (4, 3), rows=1, outputs=1)
    factors, fisher, start = measured(case, KroneckerFisher).statistic, case.fisher(), 0
    for inputs, errors, weight in factors:
        block = np.kron(to_numpy(inputs / weight), to_numpy(errors))
        own = slice(start, start := start + len(block))
        assert_allclose(block, fisher[own, own], 1e-8, 1e-14)
    assert start == len(fisher)


@pytest.mark.parametrize("name", ["gaussian", "bernoulli", "categorical"])
def test_each_error_factor_estimates_the_fisher_matrix_of_its_layers_biases(build, name):
    case, end = build(name, (4, 3), rows=3000), 0
    fisher = dense(case, lambda v: case.objective.fisher_product(case.put(case.weights), v))
    for inputs, errors, _ in measured(case, KroneckerFisher).statistic:
        end += len(inputs) * len(errors)
        wanted = fisher[end - len(errors) : end, end - len(errors) : end]
        assert np.linalg.norm(to_numpy(errors) - wanted) < 0.1 * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("name", "outputs"), [("bernoulli", 1), ("gaussian", 2), ("categorical", 3)]
)
def test_a_networks_determined_weights_are_those_of_its_kronecker_blocks(build, name, outputs):
    case = build(name, (4, 3), outputs=outputs)
    model, prior = case.objective.model, case.objective.prior
    factors = Kronecker.from_moments(model, measured(case, KroneckerFisher).statistic)
    for layer, found in enumerate(factors.determined(prior)):
        inputs, errors, precision = (
            to_numpy(own[layer]) for own in (factors.inputs, factors.errors, prior.precisions)
        )
        fisher, penalty = np.kron(inputs, errors), np.diag(np.repeat(precision, len(errors)))
        shares = np.diag(np.linalg.pinv(fisher + penalty, 1e-12) @ fisher)
        wanted = shares.reshape(len(inputs), -1).sum(axis=1) * (precision > 0)
        assert_allclose(*((found.sum(), wanted.sum()) if layer else (found, wanted)), 1e-6)


@every_linear_model
def test_the_diagonal_form_is_the_diagonal(build, name, outputs):
    case = build(name, outputs=outputs)
    found = to_numpy(measured(case, DiagonalFisher).statistic)
    assert_allclose(found.ravel(), np.diag(case.fisher()), 1e-9)


def test_the_class_form_holds_each_classs_own_block_once_the_targets_are_met(build):
    case = build("soft_categorical")
    (block,) = case.objective.rows.blocks.items
    block.targets[:] = case.put(case.outputs(torch.tensor(case.weights)).softmax(1).numpy())
    blocks = [case.fisher()[index::3, index::3] for index in range(3)]
    assert_allclose(list(map(to_numpy, measured(case, ClassFisher).statistic.grams)), blocks, 1e-9)


def test_blocks_for_groups_of_alike_classes_cure_the_conditioning(build):
    case = build("categorical", outputs=6, rows=400, decay=0.05)
    # Every row is far to one side or the other of the two groups.
    (block,), objective = case.objective.rows.blocks.items, case.objective
    case.inputs[:, 0] = np.sign(case.inputs[:, 0])
    block.inputs.values[:] = case.put(case.inputs)
    case.weights[:6] = [4, 4, 4, -4, -4, -4]
    block.targets[:] = case.outputs(torch.tensor(case.weights)).argmax(1)
    hessian, conditions, last = case.fisher() + np.diag(case.precision), [], None
    for _ in range(2):
        last = ClassFisher.measure(objective.model, objective.rows, case.put(case.weights), 1, last)
        inverse = dense(case, last.preconditioner(objective.prior))
        values = np.sort(np.linalg.eigvals(inverse @ hessian).real)[4:]  # But for the shifts.
        conditions.append(values[-1] / values[0])
    assert conditions[0] > 100 and conditions[1] < 5


@pytest.mark.parametrize("form", [FullFisher, ClassFisher])
def test_a_sample_of_the_rows_estimates_the_curvature_of_them_all(build, form):
    case = build("categorical", rows=5000)
    statistics = (measured(case, form, share).statistic for share in (0.3, 1))
    sampled, whole = (np.stack([*map(to_numpy, getattr(s, "grams", s))]) for s in statistics)
    assert 0 < np.linalg.norm(sampled - whole) < 0.15 * np.linalg.norm(whole)


def test_a_sample_keeps_the_one_row_that_holds_a_rare_columns_curvature(build):
    case = build("bernoulli", outputs=1, rows=2000)
    case.inputs[:, 0] = np.arange(2000) == 77
    case.objective.rows.blocks.items[0].inputs.values[:] = case.put(case.inputs)
    assert_allclose(float(measured(case, FullFisher, 0.1).statistic[0, 0]), case.fisher()[0, 0])


@every_linear_model
@pytest.mark.parametrize("sparse", [False, True])
def test_variances_of_many_rows_agree_with_those_of_few(build, name, outputs, sparse):
    case = build(name, outputs=outputs, rows=300, sparse=sparse)
    covariance = measured(case, FullFisher).covariance(case.objective.prior)
    (block,) = case.objective.rows.blocks.items
    errors = case.put(np.random.default_rng(1).normal(size=(300, outputs)))
    many, few = (
        covariance.variance([block.inputs.take(slice(count))], [errors[:count]])
        for count in (300, 20)
    )
    assert_allclose(to_numpy(many[:20]), to_numpy(few), 1e-9)


@pytest.mark.parametrize("form", [FullFisher, KroneckerFisher])
def test_an_affine_change_of_the_inputs_leaves_the_natural_steps_effect_the_same(build, form):
    mixing = np.array([[2, 1, 0, 0], [0, 0.5, 1, 0], [1, 0, 3, 0], [5, -2, 1, 1]])
    effects = []
    for matrix in (np.eye(4), mixing):
        case = build("categorical", rows=40, decay=0.0, mixing=matrix)
        case.weights = np.linalg.solve(matrix, case.weights.reshape(4, 3)).ravel()
        gradient = case.objective.evaluate(case.put(case.weights))[1]
        step = measured(case, form).covariance(case.objective.prior).times(gradient)
        effects.append(case.outputs(torch.tensor(to_numpy(step))))
    assert_allclose(*effects, atol=1e-8)


@every_linear_model
def test_determined_weights_come_from_the_spectrum_with_intercepts_integrated_out(
    build, name, outputs
):
    case = build(name, outputs=outputs)
    fisher, own, flat = case.fisher(), slice(None, -outputs), slice(-outputs, None)
    explained = fisher[own, flat] @ np.linalg.pinv(fisher[flat, flat], 1e-10) @ fisher[flat, own]
    spectrum = np.linalg.eigvalsh(fisher[own, own] - explained)
    model, prior = case.objective.model, case.objective.prior
    (counts,) = evidence.determined(model, prior, measured(case, FullFisher).covariance(prior))
    assert counts.sum() == pytest.approx(np.sum(spectrum / (spectrum + 0.7)))


def test_random_probes_estimate_the_determined_weights(build):
    case = build("categorical", rows=100, columns=60, decay=5.0)
    wanted = 2 * 60 - case.precision @ np.diag(posterior(case)[0])
    found = evidence.probe_determined(case.objective, case.put(case.weights))
    assert found == pytest.approx(wanted, rel=0.2)
