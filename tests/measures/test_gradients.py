"""Gradients on tensors, against finite differences."""

from functools import partial
from math import exp, inf, nan

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import natfit
from natfit.kernels import tensors

CLASSES = torch.tensor([2, 0, 3])
ADJUSTED = {"class_weight": [1.0, 2.0, 0.5, 3.0], "label_smoothing": 0.1}
PAIRS = (natfit.cross_entropy, natfit.kl_divergence, natfit.js_divergence)

# Each takes two batches of distributions, which also serve as logits, and a weight for each row.
FUNCTIONS = {
    "surprisal": lambda p, q, w: natfit.surprisal(p, base=2),
    "entropy": lambda p, q, w: natfit.entropy(p, base=2),
    "entropy of counts": lambda p, q, w: natfit.entropy(p, axis=0, normalize=True),
    "entropy of logits": lambda p, q, w: natfit.entropy(p, from_logits=True),
    **{it.__name__: lambda p, q, w, it=it: it(p, q[0]) for it in PAIRS},
    **{
        f"{it.__name__} of logits": lambda p, q, w, it=it: it(p, q, from_logits=True)
        for it in PAIRS
    },
    "softmax": lambda p, q, w: natfit.softmax(p, axis=0),
    "softmax over two axes": lambda p, q, w: natfit.softmax(p, axis=(1, 0)),
    "log_softmax": lambda p, q, w: natfit.log_softmax(p),
    "logsumexp": lambda p, q, w: natfit.logsumexp(p, keepdims=True),
    "weighted logsumexp": lambda p, q, w: natfit.logsumexp(p, weights=q[0]),
    "softmax_jacobian": lambda p, q, w: natfit.softmax_jacobian(9 * p),
    "index loss": lambda p, q, w: natfit.softmax_cross_entropy(p, CLASSES, return_grad=True)[0],
    "weighted index loss": lambda p, q, w: natfit.softmax_cross_entropy(
        p, CLASSES, sample_weight=w, ignore_index=0, **ADJUSTED
    ),
    "soft loss": lambda p, q, w: natfit.softmax_cross_entropy(p.T, q.T, axis=0, reduction="none"),
    "weighted soft loss": lambda p, q, w: natfit.softmax_cross_entropy(
        p, q, sample_weight=w, **ADJUSTED
    ),
    "binary_cross_entropy": lambda p, q, w: natfit.binary_cross_entropy(p - q, q, sample_weight=w),
    "squared_error": lambda p, q, w: natfit.squared_error(p, q[0], reduction="sum"),
    "log_loss": lambda p, q, w: natfit.log_loss(CLASSES, p, sample_weight=w, clip=0.2),
    "binary log_loss": lambda p, q, w: natfit.log_loss([0, 1, 1], p[:, 0]),
    "gaussian_log_density": lambda p, q, w: natfit.gaussian_log_density(p, w[:, None], q),
    "bayes_rule": lambda p, q, w: natfit.bayes_rule(p[0], q),
    "bayes_rule of logs": lambda p, q, w: natfit.bayes_rule(p, q, log=True),
}


def gradients(function, leaves, create_graph=False):
    total = function(*leaves).square().sum()
    return torch.autograd.grad(total, leaves, create_graph=create_graph, materialize_grads=True)


@pytest.fixture
def inputs(random):
    p, q = random.dirichlet([3.0] * 4, (2, 3))
    return [torch.tensor(x, requires_grad=True) for x in (p, q, 0.5 + random.random(3))]


@pytest.fixture
def portable(monkeypatch):
    """The rules are the same on either route, and this one has nothing to compile."""
    monkeypatch.setattr(tensors, "COMPILED_DEVICES", ())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives(name, inputs, portable):
    torch.manual_seed(0)
    assert gradcheck(FUNCTIONS[name], inputs)
    assert gradgradcheck(FUNCTIONS[name], inputs, fast_mode=True)
    # Asking for a second derivative changes how the first is computed.
    torch.testing.assert_close(*(gradients(FUNCTIONS[name], inputs, it) for it in (False, True)))


@pytest.mark.parametrize("name", ["kl_divergence", "log_softmax", "index loss"])
def test_the_compiled_route_is_differentiable(name, inputs):
    assert gradcheck(FUNCTIONS[name], inputs)


MASKABLE = {
    "entropy": lambda a, b: natfit.entropy(a, from_logits=True),
    "entropy of softmax": lambda a, b: natfit.entropy(natfit.softmax(a)),
    "entropy of torch's softmax": lambda a, b: natfit.entropy(a.softmax(-1)),
    **{it.__name__: partial(it, from_logits=True) for it in PAIRS},
    **{
        f"{it.__name__} of softmax": lambda a, b, it=it: it(a.softmax(-1), b.softmax(-1))
        for it in PAIRS
    },
    "logsumexp": lambda a, b: natfit.logsumexp(a),
    "weighted logsumexp": lambda a, b: natfit.logsumexp(a, weights=b.exp()),
    "index loss": lambda a, b: natfit.softmax_cross_entropy(a, torch.tensor(1)),
    "soft loss": lambda a, b: natfit.softmax_cross_entropy(a, b.softmax(-1)),
    "log_loss": lambda a, b: natfit.log_loss([1], a.softmax(-1)[None]),
    "bayes_rule": lambda a, b: natfit.bayes_rule(a.softmax(-1), b.exp())[0],
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", MASKABLE)
def test_a_masked_class_is_as_if_it_were_absent(name, create_graph, portable):
    def at(*rows):
        leaves = [torch.tensor(row, dtype=torch.float64, requires_grad=True) for row in rows]
        return gradients(MASKABLE[name], leaves, create_graph)

    masked = at([0.3, -1.0, -inf], [2.0, 0.5, -inf])
    for gradient, wanted in zip(masked, at([0.3, -1.0], [2.0, 0.5]), strict=True):
        torch.testing.assert_close(gradient, torch.cat([wanted, torch.zeros(1)]))


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["entropy", *(it.__name__ for it in PAIRS), "logsumexp"])
def test_a_row_that_goes_unused_has_no_gradient(name, create_graph, portable):
    leaves = [torch.tensor([[0.0, n], [-inf, -inf], [nan, 0]], requires_grad=True) for n in (1, 2)]
    for gradient in gradients(lambda a, b: MASKABLE[name](a, b)[0], leaves, create_graph):
        assert gradient[0].isfinite().all()
        assert not gradient[1:].any()


def test_a_confident_teacher_and_student_keep_their_gradient(portable):
    teacher, student = torch.tensor([0.0, -20.0]), torch.tensor([0.0, -21.0], requires_grad=True)
    natfit.kl_divergence(teacher, student, from_logits=True).backward()
    gap = 1 / (1 + exp(20)) - 1 / (1 + exp(21))
    assert student.grad.tolist() == pytest.approx([gap, -gap], rel=1e-5, abs=0)


def test_a_confident_teacher_keeps_its_gradient_where_the_student_is_wrong(portable):
    teacher = torch.tensor([0.0, -20.0], requires_grad=True)
    natfit.kl_divergence(teacher, torch.tensor([-8.0, 0.0]), from_logits=True).backward()
    slope = 28 * exp(-20)
    assert teacher.grad.tolist() == pytest.approx([slope, -slope], rel=1e-5, abs=0)


def test_gradients_at_the_extremes():
    def gradient(function, values):
        leaf = torch.tensor(values, dtype=torch.float64, requires_grad=True)
        return torch.autograd.grad(function(leaf), leaf)[0].tolist()

    hit = gradient(lambda a: natfit.softmax_cross_entropy(a, 0), [50.0, 0.0])
    assert hit == pytest.approx([-1.9287498479639178e-22, 1.9287498479639178e-22], rel=1e-13, abs=0)
    assert gradient(natfit.logsumexp, [-inf, -inf]) == [0, 0]
    assert gradient(natfit.logsumexp, [inf, 0.0, inf]) == [0.5, 0, 0.5]
    binary = partial(natfit.binary_cross_entropy, target=[1, 1, 1], reduction="sum")
    assert gradient(binary, [inf, 0.0, -inf]) == [0, -0.5, -1]
    ignored = partial(natfit.softmax_cross_entropy, target=[0, 9], ignore_index=9)
    assert gradient(ignored, [[0.0, 0.0], [-inf, -inf]]) == [[-0.5, 0.5], [0, 0]]


def test_half_precision_gradients_keep_their_type():
    a = torch.tensor([[1.0, 2.0]], dtype=torch.bfloat16, requires_grad=True)
    natfit.softmax_cross_entropy(a, [0]).backward()
    torch.testing.assert_close(a.grad, (a.detach().softmax(-1) - torch.tensor([1, 0])).bfloat16())


def test_a_language_model_under_autocast(random):
    """Shifted slices of half-precision logits, with padding and a masked class."""
    logits = torch.tensor(5 * random.normal(size=(2, 2, 6, 300)) - 90).bfloat16()
    logits[..., 7] = -inf
    labels = torch.tensor(random.integers(8, 300, (2, 5)))
    labels[1, 3:] = -100
    ours, exact = logits.requires_grad_(), logits.detach().double().requires_grad_()
    with torch.autocast("cpu"):
        teacher, student = ours[:, :, :-1]
        loss = natfit.softmax_cross_entropy(student, labels, ignore_index=-100)
        loss = loss + natfit.kl_divergence(teacher, student, from_logits=True).mean()
    teacher, student = exact[:, :, :-1].clamp(min=-1e4).log_softmax(-1)
    wanted = torch.nn.functional.nll_loss(student.mT, labels)
    wanted = wanted + (teacher.exp() * (teacher - student)).sum(-1).mean()
    torch.testing.assert_close(loss, wanted.float())
    (loss + wanted).backward()
    torch.testing.assert_close(ours.grad, exact.grad.bfloat16(), rtol=0.02, atol=1e-3)


def test_function_transforms(inputs):
    p, q, _ = (x.detach() for x in inputs)
    torch.testing.assert_close(
        torch.func.jacrev(natfit.softmax)(p[0]), natfit.softmax_jacobian(p[0])
    )
    torch.testing.assert_close(torch.vmap(natfit.kl_divergence)(p, q), natfit.kl_divergence(p, q))
    per_row = torch.vmap(torch.func.grad(natfit.logsumexp))(p)
    torch.testing.assert_close(per_row, p.softmax(-1))


@pytest.mark.parametrize("name", ["softmax", "kl_divergence", "index loss"])
def test_torch_compile_sees_one_graph(name, inputs):
    compiled = torch.compile(FUNCTIONS[name], backend="aot_eager", fullgraph=True)
    results = [function(*inputs) for function in (compiled, FUNCTIONS[name])]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(it.square().sum(), inputs[0]) for it in results)
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tensors_stay_on_their_device(name, inputs):
    """A meta tensor has no values, so any copy to the host would raise."""
    p, q, w = (x.detach().to("meta") for x in inputs)
    if "index" in name or name == "log_loss":
        assert natfit.softmax_cross_entropy(p, CLASSES.to("meta"), sample_weight=w).is_meta
    else:
        assert FUNCTIONS[name](p, q, w).is_meta
