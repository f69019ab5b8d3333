"""Weights, smoothing, reductions and labels, against torch and scikit-learn."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import metrics
from torch.nn import functional

import natfit


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"ignore_index": -100}, {}),
        (
            {"class_weight": [1.0, 2.0, 0.0, 4.0], "label_smoothing": 0.1, "ignore_index": -100},
            {"weight": torch.tensor([1.0, 2.0, 0.0, 4.0]).double(), "label_smoothing": 0.1},
        ),
    ],
)
def test_class_indices_agree_with_torch(ours, theirs, reduction, convert, random):
    logits, classes = random.normal(size=(6, 4, 7)), random.integers(4, size=(6, 7))
    classes[::2, 1] = ours.get("ignore_index", 0)
    leaf = torch.tensor(logits, requires_grad=True)
    wanted = functional.cross_entropy(leaf, torch.tensor(classes), reduction=reduction, **theirs)
    wanted.sum().backward()
    loss, gradient = natfit.softmax_cross_entropy(
        convert(logits), convert(classes), axis=1, reduction=reduction, return_grad=True, **ours
    )
    assert_allclose(loss, wanted.detach(), rtol=1e-12)
    assert_allclose(gradient, leaf.grad, atol=1e-14)


def test_ignore_index_does_not_wrap_round_a_narrow_type(convert):
    logits, classes = convert(np.zeros((1, 200))), convert(np.array([156], np.uint8))
    assert_allclose(natfit.softmax_cross_entropy(logits, classes, ignore_index=-100), np.log(200))


def test_one_hot_targets_equal_class_indices(convert, random):
    logits, classes = convert(random.normal(size=(5, 4))), random.integers(4, size=5)
    options = {
        "sample_weight": random.random(5),
        "class_weight": [1, 2, 3, 4],
        "label_smoothing": 0.2,
        "return_grad": True,
    }
    soft = natfit.softmax_cross_entropy(logits, np.eye(4)[classes], **options)
    hard = natfit.softmax_cross_entropy(logits, classes.astype(float), **options)
    assert_allclose(soft[0], hard[0], rtol=1e-14)
    assert_allclose(soft[1], hard[1], atol=1e-15)


@pytest.mark.parametrize(
    "name", ["softmax_cross_entropy", "binary_cross_entropy", "squared_error", "log_loss"]
)
def test_a_weight_is_a_number_of_repeats(name, convert, random):
    first, second = random.dirichlet(np.ones(3), (2, 5))
    first = np.argmax(first, axis=1) if name == "log_loss" else first
    repeats = np.array([2, 0, 1, 3, 1])
    second[1] = np.nan  # A row with no weight is not there at all.
    weighted = getattr(natfit, name)(convert(first), convert(second), sample_weight=repeats)
    repeated = getattr(natfit, name)(*(convert(x.repeat(repeats, 0)) for x in (first, second)))
    assert_allclose(weighted, repeated, rtol=1e-14)


def test_elementwise_losses_agree_with_torch(convert, random):
    z, t = random.normal(size=(5, 3)), random.random((5, 3))
    for ours, theirs, share in (
        (natfit.binary_cross_entropy, functional.binary_cross_entropy_with_logits, 1),
        (natfit.squared_error, functional.mse_loss, 0.5),
    ):
        leaf = torch.tensor(z, requires_grad=True)
        (wanted := share * theirs(leaf, torch.tensor(t))).backward()
        loss, gradient = ours(convert(z), convert(t), return_grad=True)
        assert_allclose(loss, wanted.detach(), rtol=1e-14)
        assert_allclose(gradient, leaf.grad, atol=1e-15)


def test_a_batch_with_no_weight_has_no_mean_and_no_gradient(convert):
    loss, gradient = natfit.softmax_cross_entropy(
        convert(np.zeros((2, 3))), [7, 7], ignore_index=7, return_grad=True
    )
    assert np.isnan(float(loss))
    assert not gradient.any()


def test_a_confident_hit_has_a_gradient(convert):
    for target in ([0], [[1.0, 0.0]]):
        gradient = natfit.softmax_cross_entropy(
            convert(np.array([[50.0, 0.0]])), target, return_grad=True
        )[1]
        assert_allclose(gradient, [[-np.exp(-50), np.exp(-50)]], rtol=1e-13)


@pytest.mark.parametrize(
    "names", [["ant", "bee", "cow"], [0, 1, 2], [0.5, 1.5, 2.5], [False, True]]
)
def test_log_loss_agrees_with_scikit_learn(names, random):
    y_true, proba = np.array(names * 4), random.dirichlet(np.ones(len(names)), 4 * len(names))
    wanted = metrics.log_loss(np.searchsorted(names, y_true), proba)
    assert_allclose(natfit.log_loss(y_true, proba), wanted)
    assert_allclose(natfit.log_loss(y_true.astype(object), proba), wanted)
    assert_allclose(natfit.log_loss(y_true, proba[:, ::-1], labels=names[::-1]), wanted)


def test_one_column_is_for_the_second_class():
    assert_allclose(natfit.log_loss(["no", "yes"], [0.2, 0.9]), -np.log(0.8 * 0.9) / 2)
    assert_allclose(natfit.log_loss([7], [0.2], labels=[9, 7]), -np.log(0.2))


def test_log_loss_clips_only_when_asked():
    assert natfit.log_loss([0], [[0.0, 1.0]]) == np.inf
    assert_allclose(natfit.log_loss([0], [[0.0, 1.0]], clip=1e-15), -np.log(1e-15))
