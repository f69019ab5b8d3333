"""Every function against mpmath, on random and extreme rows, by every walk and route."""

from functools import cache, partial

import mpmath
import numpy as np
import pytest
import torch
from scipy import special

import natfit
from natfit.kernels import tensors

TOLERANCES = {np.float32: 1e-5, np.float64: 1e-13}
LENGTHS = (2, 5, 70)


def logit_pairs(length, dtype):
    """Rows of two arrays: plain, wide, confident, tied, offset, masked and nearly equal."""
    normal = partial(np.random.default_rng(length).normal, size=length)
    depth, near = -0.8 * np.log(np.finfo(dtype).tiny), np.finfo(dtype).eps ** 0.5
    first = np.arange(length) == 0
    base, confident = normal(), np.where(first, 0, normal() - depth)
    masked = np.where(first, -np.inf, base)
    pairs = [
        (3 * normal(), 3 * normal()),
        (depth / 6 * normal(), depth / 6 * normal()),
        (confident, confident + normal()),
        (confident, confident[::-1]),
        (np.where(first, 0, -16.0), np.zeros(length)),
        (base + 1e6, normal() - 1e6),
        (masked, normal()),
        (masked, masked + normal()),
        (base, base + near * normal()),
        (base, base + 30 + 0.01 * normal()),
        (base, base + 0.5 * normal()),
    ]
    return np.array(pairs).astype(dtype).swapaxes(0, 1)


def probability_pairs(length, dtype):
    """Their softmaxes, some off 1 by as much as is allowed, and one with a subnormal entry."""
    p, q = special.softmax(logit_pairs(length, dtype).astype(float), axis=-1)
    p[::3] *= 1.0009
    q[1::3] *= 0.9991
    q[6] = np.append(q[6, :-1] / q[6, :-1].sum(), 7 * float(np.finfo(dtype).smallest_subnormal))
    return p.astype(dtype), q.astype(dtype)


def count_pairs(length, dtype):
    p, q = special.softmax(logit_pairs(length, dtype).astype(float), axis=-1)
    return (37 * p).astype(dtype), (3e25 * q).astype(dtype)


def normalised(row):
    return row / row.sum()


def softmax(a):
    return normalised(np.array([mpmath.exp(x - max(a)) for x in a]))


def logs(p):
    return np.array([mpmath.log(x) for x in p])


def cross_entropy(p, q):
    return -sum(a * mpmath.log(b) for a, b in zip(p, q, strict=True) if a)


def kl_divergence(p, q):
    return sum(a * mpmath.log(a / b) if b else mpmath.inf for a, b in zip(p, q, strict=True) if a)


def js_divergence(p, q):
    return (kl_divergence(p, (p + q) / 2) + kl_divergence(q, (p + q) / 2)) / 2


def first_class(a, axis):
    return (torch if isinstance(a, torch.Tensor) else np).zeros(a.shape[axis + 1], dtype=int)


def loss(part):
    def call(a, _, axis):
        options = {"axis": axis, "reduction": "none", "return_grad": True}
        return natfit.softmax_cross_entropy(a, first_class(a, axis), **options)[part]

    return call


def unary(function, **options):
    return lambda a, _, axis: function(a, axis=axis, **options)


def information(name, exact):
    """One measure, from probabilities, from counts and from logits."""
    function = getattr(natfit, name)
    bind = unary if name == "entropy" else partial

    def on(convert):
        return lambda p, q: exact(convert(p), convert(q))

    return {
        name: (probability_pairs, bind(function), on(normalised)),
        f"{name} of counts": (count_pairs, bind(function, normalize=True), on(normalised)),
        f"{name} of logits": (logit_pairs, bind(function, from_logits=True), on(softmax)),
    }


FUNCTIONS = {
    **information("entropy", lambda p, _: cross_entropy(p, p)),
    **information("cross_entropy", cross_entropy),
    **information("kl_divergence", kl_divergence),
    **information("js_divergence", js_divergence),
    "softmax": (logit_pairs, unary(natfit.softmax), lambda a, _: softmax(a)),
    "log_softmax": (logit_pairs, unary(natfit.log_softmax), lambda a, _: logs(softmax(a))),
    "logsumexp": (
        logit_pairs,
        unary(natfit.logsumexp),
        lambda a, _: max(a) - mpmath.log(max(softmax(a))),
    ),
    "loss": (logit_pairs, loss(0), lambda a, _: -mpmath.log(softmax(a)[0])),
    "gradient": (logit_pairs, loss(1), lambda a, _: softmax(a) - (np.arange(len(a)) == 0)),
    "bayes_rule": (probability_pairs, natfit.bayes_rule, lambda p, q: normalised(p * q)),
}


def exactly(function, *arrays):
    """`function` of each row, at enough digits to see the smallest float beside 1."""
    precise = np.vectorize(lambda x: mpmath.mpf(float(x)), otypes=[object])
    with mpmath.workdps(340), np.errstate(invalid="ignore"):
        rows = zip(*map(precise, arrays), strict=True)
        return np.array([function(*row) for row in rows], dtype=float)


@cache
def expected(name, length, dtype):
    pairs, _, exact = FUNCTIONS[name]
    return exactly(exact, *pairs(length, dtype))


def assert_exact(result, wanted, dtype):
    result, tolerance = np.asarray(result), TOLERANCES[dtype]
    assert result.dtype == dtype
    np.testing.assert_allclose(result, wanted, tolerance, tolerance * float(np.finfo(dtype).tiny))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_rows(name, dtype, monkeypatch):
    pairs, function, _ = FUNCTIONS[name]
    monkeypatch.setattr(tensors, "COMPILED_DEVICES", ())
    for length in LENGTHS:
        p, q = pairs(length, dtype)
        wanted = expected(name, length, dtype)
        assert_exact(function(torch.tensor(p), torch.tensor(q), axis=-1), wanted, dtype)
        assert_exact(
            [function(a[None], b[None], axis=-1)[0] for a, b in zip(p, q, strict=True)],
            wanted,
            dtype,
        )
        if length == 5 and pairs is not count_pairs:  # Many short rows are transposed.
            p, q, wanted = (np.concatenate([x] * 3) for x in (p, q, wanted))
            assert_exact(function(p, q, axis=-1), wanted, dtype)
            if dtype is np.float64:  # Rows that lie side by side are read abreast.
                assert_exact(function(p.T.copy(), q.T.copy(), axis=0).T, wanted, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(1, 3_000_000), (600_005, 3), (40_000, 70)])
def test_long_sums_do_not_drift(shape, dtype):
    """Repeating a row m times adds log m to its entropy, and leaves a divergence as it was."""
    axis = int(np.argmax(shape))
    repeats = shape[axis] // 5

    def stretched(row):
        return np.broadcast_to(np.expand_dims(np.tile(row, repeats), 1 - axis), shape).copy()

    a, b = logit_pairs(5, dtype)[:, :1]
    p, q = (special.softmax(x, axis=-1) / dtype(repeats) for x in (a, b))
    wanted = exactly(lambda a, _: softmax(a) / repeats, a, b)[0]
    assert_exact(natfit.softmax(stretched(a[0]), axis), stretched(wanted), dtype)
    wanted = exactly(FUNCTIONS["entropy"][2], p, q)[0] + np.log(repeats)
    assert_exact(natfit.entropy(stretched(p[0]), axis=axis), wanted, dtype)
    wanted = exactly(FUNCTIONS["kl_divergence"][2], p, q)[0]
    assert_exact(natfit.kl_divergence(stretched(p[0]), stretched(q[0]), axis=axis), wanted, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_rows_that_differ_in_little_but_their_sums(dtype, random):
    """On either side of the point at which KL gives up its single pass."""
    p = np.tile(random.dirichlet(np.ones(70)), (9, 1))
    q = p * (1 + np.logspace(-5, -1, 9)[:, None] * random.normal(size=70))
    p, q = p.astype(dtype), (q * (1.0009 / q.sum(-1, keepdims=True))).astype(dtype)
    wanted = exactly(FUNCTIONS["kl_divergence"][2], p, q)
    assert_exact([natfit.kl_divergence(a, b) for a, b in zip(p, q, strict=True)], wanted, dtype)
    assert_exact(natfit.kl_divergence(p, q), wanted, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_long_means_do_not_drift(dtype):
    errors = np.full(3_000_000, 0.1, dtype)
    assert_exact(natfit.squared_error(errors, 0 * errors), float(errors[0]) ** 2 / 2, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_elementwise(dtype, convert, random):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.tiny, 1 - info.epsneg, 1, 1 + info.eps, info.max]
    sizes = np.append(np.exp(random.uniform(-80, 80, 94)), ends).astype(dtype)
    assert_exact(natfit.surprisal(convert(sizes)), exactly(lambda p: -mpmath.log(p), sizes), dtype)

    a, t = random.normal(0, 25, 100).astype(dtype), random.choice([0, 1, 0.3], 100).astype(dtype)
    value, gradient = natfit.binary_cross_entropy(
        convert(a), convert(t), reduction="none", return_grad=True
    )
    wanted = exactly(lambda a, t: mpmath.log(1 + mpmath.exp(a)) - t * a, a, t)
    assert_exact(value, wanted, dtype)
    assert_exact(gradient, exactly(lambda a, t: mpmath.sigmoid(a) - t, a, t), dtype)

    std = np.exp(random.uniform(0, 30, 100)).astype(dtype)
    wanted = exactly(lambda x, mean, std: mpmath.log(mpmath.npdf(x, mean, std)), a, t, std)
    assert_exact(natfit.gaussian_log_density(*map(convert, (a, t, std))), wanted, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_other_row_functions(dtype, convert):
    (a, b), (p, q) = logit_pairs(5, dtype), probability_pairs(5, dtype)

    wanted = exactly(lambda a: np.diag(s := softmax(a)) - np.outer(s, s), a)
    assert_exact(natfit.softmax_jacobian(convert(a)), wanted, dtype)

    wanted = exactly(lambda b, p: cross_entropy(normalised(p), softmax(b)), b, p)
    assert_exact(
        natfit.softmax_cross_entropy(convert(b), convert(p), reduction="none"), wanted, dtype
    )

    wanted = exactly(lambda a, w: mpmath.log(sum(w * [mpmath.exp(x) for x in a])), a, 2 * q)
    assert_exact(natfit.logsumexp(convert(a), weights=convert(2 * q)), wanted, dtype)

    for column in (0, 4):
        wanted = exactly(lambda q, column=column: -mpmath.log(normalised(q)[column]), q)
        assert_exact(
            natfit.log_loss([column] * len(q), convert(q), reduction="none"), wanted, dtype
        )

    prior, likelihood = np.log(special.softmax(b[[0, 4]], axis=-1)), a[[5, 2]]
    wanted = exactly(lambda prior, likelihood: logs(softmax(prior + likelihood)), prior, likelihood)
    assert_exact(natfit.bayes_rule(convert(prior), convert(likelihood), log=True), wanted, dtype)
