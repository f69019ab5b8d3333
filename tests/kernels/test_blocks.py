"""The training kernels: compiled and portable agree with each other, and with autograd."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

from natfit import kernels


def on_both(kernel, *arrays):
    """The results of the compiled kernel, then of the portable one."""
    return kernel(*arrays), kernel(*(None if x is None else torch.from_numpy(x) for x in arrays))


@pytest.mark.parametrize("shape", [(500, 26), (3, 200)])
@pytest.mark.parametrize(
    ("dtype", "soft", "weighted"), [("f4", False, False), ("f8", False, True), ("f4", True, True)]
)
def test_softmax_cross_entropy(shape, dtype, soft, weighted):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, shape).astype(dtype)
    target = (
        random.dirichlet(np.ones(shape[1]), shape[0]).astype(dtype)
        if soft
        else random.integers(shape[1], size=shape[0])
    )
    weight = random.random(shape[0]).astype(dtype) if weighted else None
    leaf = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    wanted = functional.cross_entropy(
        leaf, torch.tensor(target, dtype=float if soft else None), reduction="none"
    )
    wanted = wanted * torch.tensor(weight) if weighted else wanted
    wanted.sum().backward()
    tolerance = 30 * np.finfo(dtype).eps
    for losses, gradient in on_both(kernels.softmax_cross_entropy, logits, target, weight):
        assert np.asarray(losses).dtype == np.asarray(gradient).dtype == dtype
        assert_allclose(losses, wanted.detach(), rtol=tolerance, atol=1e-15)
        assert_allclose(gradient, leaf.grad, atol=tolerance)


@pytest.mark.parametrize("shape", [(4000, 1), (50, 3)])
def test_binary_cross_entropy(shape):
    random = np.random.default_rng(0)
    logits, target, weight = (
        random.normal(0, 3, shape),
        random.random(shape),
        random.random(shape[0]),
    )
    leaf = torch.tensor(logits, requires_grad=True)
    wanted = functional.binary_cross_entropy_with_logits(
        leaf, torch.tensor(target), torch.tensor(weight)[:, None], reduction="none"
    )
    wanted.sum().backward()
    for losses, gradient in on_both(kernels.binary_cross_entropy, logits, target, weight):
        assert_allclose(losses, wanted.detach(), rtol=1e-12)
        assert_allclose(gradient, leaf.grad, atol=1e-15)


@pytest.mark.parametrize(
    ("kernel", "exact"),
    [
        (kernels.softmax, lambda a: a.softmax(-1)),
        (kernels.log_softmax, lambda a: a.log_softmax(-1)),
        (kernels.sigmoid, torch.sigmoid),
    ],
)
def test_links(kernel, exact):
    logits = np.random.default_rng(0).normal(0, 3, (40, 7))
    logits[0, 0] = -np.inf
    for result in on_both(kernel, logits):
        assert_allclose(result, exact(torch.tensor(logits)), rtol=1e-12)


def test_the_portable_kernel_is_one_graph_that_never_reads_a_value():
    logits, classes = torch.zeros(5, 3, device="meta"), torch.zeros(5, dtype=int, device="meta")
    fused = torch.compile(kernels.softmax_cross_entropy, backend="eager", fullgraph=True)
    losses, gradient = fused(logits, classes, logits[:, 0])
    assert (losses.shape, gradient.shape, gradient.device.type) == ((5,), (5, 3), "meta")


def test_mismatched_shapes_never_reach_a_kernel():
    with pytest.raises(ValueError, match="target has shape"):
        kernels.softmax_cross_entropy(np.zeros((5, 3)), np.zeros(4, int))


@pytest.mark.parametrize("classes", [3, 26])
def test_leader_direction(classes):
    logits = np.random.default_rng(0).normal(0, 3, (200, classes))
    logits[0, 1] = 2000  # Its rivals' probabilities are all zero.
    leaf = torch.tensor(logits, requires_grad=True)
    ordered = leaf.sort(dim=1).values
    (ordered[:, -1] - ordered[:, :-1].logsumexp(1)).sum().backward()
    for direction in on_both(kernels.leader_direction, logits):
        assert_allclose(direction, leaf.grad, atol=1e-14)


def test_classes_that_tie_for_the_lead_count_as_one():
    for direction in on_both(kernels.leader_direction, np.array([[2.0, 0, 2], [1, 1, 1]])):
        assert_allclose(direction, [[0.5, -1, 0.5], [0, 0, 0]])
