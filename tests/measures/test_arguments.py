"""What the functions accept, what they return, and how they refuse."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import natfit

EVEN, LEVEL = np.full((3, 2), 0.5), np.zeros((3, 2))


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


# fmt: off
REFUSALS = [
    ("entropy", [changed(EVEN, 1, 0.1)], {}, "row 1 of p sums to 0.2.*normalize=True"),
    ("entropy", [changed(EVEN, 2, [1.5, -0.5])], {}, "row 2 of p has a negative.*normalize=True"),
    ("entropy", [changed(EVEN, 0, 0.0)], {"normalize": True}, "row 0 of p sums to 0"),
    ("entropy", [np.stack([EVEN, changed(EVEN, 2, np.inf)])], {}, r"row \(1, 2\) of p"),
    ("entropy", [np.array([0.5, 0.502])], {}, "p sums to 1.002"),
    ("entropy", [np.zeros(0)], {}, "p sums to 0"),
    ("entropy", [EVEN], {"base": 1}, "base"),
    ("entropy", [EVEN], {"axis": 2}, "axis 2 is out of bounds"),
    ("entropy", [EVEN], {"axis": (0, 2)}, "axis 2 is out of bounds"),
    ("entropy", [EVEN], {"axis": (1, -1)}, "repeated axis"),
    ("entropy", [LEVEL - 1], {}, "from_logits=True"),
    ("softmax_cross_entropy", [LEVEL, np.array([0, 0, -100])], {}, "ignore_index"),
    ("softmax", [np.array(1.0)], {}, "axis -1 is out of bounds"),
    ("kl_divergence", [EVEN, changed(EVEN, 2, 0.1)], {}, "row 2 of q sums"),
    ("kl_divergence", [EVEN, EVEN.T], {}, r"p has shape \(3, 2\) and q has shape \(2, 3\)"),
    ("cross_entropy", [EVEN, changed(EVEN, 2, 0.1)], {}, "row 2 of q sums"),
    ("js_divergence", [changed(EVEN, 1, 0.1), EVEN], {}, "row 1 of p sums"),
    ("surprisal", [changed(EVEN, (2, 1), -1)], {}, r"entry \(2, 1\) of p is -1"),
    ("logsumexp", [LEVEL], {"weights": [1.0, -1.0]}, "weights has a negative"),
    ("softmax_cross_entropy", [LEVEL, np.array([0, 2, 0])], {}, "row 1 of target is 2"),
    ("softmax_cross_entropy", [LEVEL, np.array([0, 0, -1])], {}, "row 2 of target is -1"),
    ("softmax_cross_entropy", [LEVEL, np.array([0, 0, 2**32])], {}, "row 2 of target"),
    ("softmax_cross_entropy", [LEVEL, np.array([0, 0.5, 1])], {}, "row 1 of target is 0.5"),
    ("softmax_cross_entropy", [LEVEL, np.array([0])], {}, r"target has shape \(1,\)"),
    ("softmax_cross_entropy", [LEVEL, np.ones((3, 1))], {}, r"target has shape \(3, 1\)"),
    ("softmax_cross_entropy", [LEVEL, 2 * EVEN], {}, "row 0 of target sums to 2"),
    ("softmax_cross_entropy", [LEVEL, np.array([0, 5, 0])], {"class_weight": [1, 2]}, "row 1"),
    ("softmax_cross_entropy", [LEVEL, EVEN], {"class_weight": [1, 2, 3]}, "class_weight has"),
    ("softmax_cross_entropy", [LEVEL, EVEN], {"class_weight": [1, -2]}, "class_weight has a neg"),
    ("softmax_cross_entropy", [LEVEL, EVEN], {"sample_weight": [1, 2]}, "sample_weight has"),
    ("softmax_cross_entropy", [LEVEL, EVEN], {"sample_weight": [1, -2, 3]}, "row 1 of sample_w"),
    ("softmax_cross_entropy", [LEVEL, EVEN], {"label_smoothing": 2}, "label_smoothing"),
    ("softmax_cross_entropy", [LEVEL, EVEN], {"ignore_index": 0}, "ignore_index"),
    ("softmax_cross_entropy", [LEVEL, EVEN], {"reduction": "average"}, "reduction"),
    ("binary_cross_entropy", [np.zeros(2), np.array([0.0, 2.0])], {}, "entry 1 of target is 2"),
    ("squared_error", [np.zeros((3, 1)), np.zeros(3)], {}, r"target has shape \(3,\)"),
    ("log_loss", [np.array([0, 1, 2]), EVEN], {}, "row 2 of y_true is 2"),
    ("log_loss", [np.array([0, 1]), EVEN], {}, r"y_true has shape \(2,\)"),
    ("log_loss", [np.array([0, 1, 1]), 2 * EVEN], {}, "row 0 of proba sums to 2"),
    ("log_loss", [np.array([0, 1]), np.array([0.5, 1.5])], {}, "entry 1 of proba"),
    ("log_loss", [["a", "a", "a"], EVEN], {}, "pass labels="),
    ("log_loss", [["a", "b", "c"], EVEN], {"labels": ["a", "b"]}, "row 2 of y_true is 'c'"),
    ("log_loss", [["a", "a", "a"], EVEN], {"labels": ["a", "a"]}, "labels must name each"),
    ("log_loss", [["a", None, "b"], EVEN], {}, "missing labels"),
    ("gaussian_log_density", [LEVEL, LEVEL, LEVEL], {}, "of std is 0"),
    ("bayes_rule", [EVEN, changed(EVEN, 1, 0.0)], {}, "row 1 of likelihood leaves an evidence"),
    ("bayes_rule", [LEVEL, changed(LEVEL, 1, -np.inf)], {"log": True}, "row 1 of likelihood"),
    ("bayes_rule", [2 * EVEN, EVEN], {}, "row 0 of prior sums to 2"),
]
# fmt: on


@pytest.mark.parametrize(("name", "arguments", "options", "message"), REFUSALS)
def test_bad_input_names_the_argument_and_the_row(name, arguments, options, message, convert):
    arrays = [convert(it) if isinstance(it, np.ndarray) else it for it in arguments]
    with pytest.raises(ValueError, match=message):
        getattr(natfit, name)(*arrays, **options)


@pytest.mark.parametrize("value", [None, "text", [1j, 0], [[1.0], [1.0, 2.0]], torch.ones(2) * 1j])
def test_what_is_not_real_numbers_is_refused(value):
    for function in (
        natfit.softmax,
        natfit.softmax_jacobian,
        lambda a: natfit.softmax_cross_entropy(a, 0),
    ):
        with pytest.raises((TypeError, ValueError), match=r"^(a|logits) (must hold|is not a)"):
            function(value)


def test_a_fault_is_found_in_a_large_batch_and_in_a_split_row():
    rows = changed(np.full((300_000, 4), 0.25), (299_998, 1), 0.5)
    with pytest.raises(ValueError, match="row 299998 of p"):
        natfit.entropy(rows)
    with pytest.raises(ValueError, match="p has a negative"):
        natfit.entropy(changed(np.full(400_000, 1 / 400_000), -1, -1e-9))


@pytest.mark.parametrize(
    "counts",
    [
        [3, 1],
        (3.0, 1.0),
        np.array([3, 1], np.uint8),
        np.array([3, 1], ">f8"),
        np.array([3, 1], object),
        np.array([3, 1], np.longdouble),
    ],
)
def test_other_numbers_are_computed_in_double_precision(counts):
    result = natfit.entropy(counts, normalize=True, base=2)
    assert type(result) is np.float64
    assert_allclose(result, 2 - 0.75 * np.log2(3), rtol=1e-14)


def test_single_precision_survives_numbers_integers_and_weights(convert):
    x = convert(np.ones((2, 2), np.float32))
    results = [
        natfit.gaussian_log_density(x, 0.0, 2),
        natfit.squared_error(x, np.ones((2, 2)), sample_weight=[0.5, 1.5]),
        natfit.binary_cross_entropy(x, np.eye(2, dtype=bool)),
        natfit.surprisal(x, base=2),
    ]
    assert all(it.dtype == x.dtype for it in results)
    assert natfit.kl_divergence(x / 2, EVEN[:2]).dtype == convert(EVEN).dtype


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_single(dtype, convert, random):
    a = torch.tensor(random.normal(size=(2, 70_000))).to(dtype)
    a[1, 5] = torch.nan
    given = a.numpy() if convert is np.asarray and dtype is torch.float16 else a
    for function, exact in (
        (natfit.logsumexp, torch.logsumexp),
        (natfit.log_softmax, torch.log_softmax),
    ):
        result = torch.as_tensor(function(given))
        torch.testing.assert_close(result, exact(a.double(), -1).to(dtype), equal_nan=True)


def test_a_sum_may_be_off_by_twice_its_epsilon():
    p = torch.tensor([0.5, 0.5078125], dtype=torch.bfloat16)
    assert abs(natfit.entropy(p) - np.log(2)) < 0.01
    with pytest.raises(ValueError, match=r"sums to 1\.00781"):
        natfit.entropy(p.float())


def test_distributions_broadcast(convert, random):
    p, q = random.dirichlet(np.ones(4), (5, 1)), random.dirichlet(np.ones(4), 3)
    assert_allclose(natfit.kl_divergence(convert(p), convert(q)), special.rel_entr(p, q).sum(-1))
    wanted = np.log(4) - special.entr(q).sum(-1)
    assert_allclose(natfit.kl_divergence(convert(q), 1.0, normalize=True), wanted)


@pytest.mark.parametrize("axis", [(0, 1), (-1, 0), (1,), (), None])
def test_a_row_may_span_several_axes(axis, convert, random):
    a, weights = random.normal(size=(2, 3, 4)), random.random(4)
    p, q = special.softmax(a, axis), special.softmax(a * a, axis)
    assert_allclose(natfit.softmax(convert(a), axis), p)
    assert_allclose(natfit.softmax(convert(a), axis, out=convert(0 * a)), p)
    assert_allclose(
        natfit.logsumexp(convert(a), axis, keepdims=True, weights=weights),
        special.logsumexp(a, axis, weights, keepdims=True),
        strict=True,
    )
    wanted = special.rel_entr(p, q).sum(axis) / np.log(2)
    assert_allclose(natfit.kl_divergence(convert(p), q, axis=axis, base=2), wanted, strict=True)


def test_classes_lie_along_one_axis():
    with pytest.raises(TypeError, match="axis must be one integer"):
        natfit.softmax_cross_entropy(LEVEL, EVEN, axis=(0, 1))


def test_empty_batches(convert):
    empty, none = convert(np.zeros((0, 3))), convert(np.zeros(0, int))
    assert natfit.softmax(empty).shape == natfit.surprisal(empty).shape == (0, 3)
    assert natfit.softmax(empty, axis=0).shape == (0, 3)
    assert natfit.kl_divergence(empty, empty).shape == (0,)
    assert natfit.softmax_jacobian(empty).shape == (0, 3, 3)
    assert_array_equal(natfit.logsumexp(empty, axis=0), [-np.inf] * 3)
    assert natfit.softmax_cross_entropy(empty, none, reduction="sum") == 0
    assert np.isnan(float(natfit.softmax_cross_entropy(empty, none)))
    assert np.isnan(float(natfit.squared_error(empty, empty)))


def test_out_may_be_the_input_or_overlap_it(convert, random):
    values = random.normal(size=(41, 5))
    wanted = special.softmax(values[:-1], axis=-1)
    a = convert(values.copy())[:-1]
    assert natfit.softmax(a, out=a) is a
    assert_allclose(a, wanted)
    a = convert(values.copy())
    assert_allclose(natfit.softmax(a[:-1], out=a[1:]), wanted)
    out = convert(np.empty((41, 1)))
    assert natfit.logsumexp(convert(values), keepdims=True, out=out) is out
    assert_allclose(out, special.logsumexp(values, axis=-1, keepdims=True))


def test_out_may_be_a_subclass_of_any_layout(tmp_path):
    out = np.memmap(tmp_path / "out", np.float64, "w+", shape=(3, 4))
    for view in (out[:, :2], out[:, ::2]):
        out[:] = 7
        natfit.softmax(LEVEL, out=view)
        assert (view == 0.5).all()
        assert (out == 7).sum() == 6


@pytest.mark.parametrize(
    "out",
    [
        np.empty((2, 3)),
        np.empty((3, 2), np.float32),
        np.empty((3, 2), ">f8"),
        np.broadcast_to(np.empty(2), (3, 2)),
        np.lib.stride_tricks.as_strided(np.empty(2), (3, 2), (0, 8)),
        torch.empty(3, 2, dtype=torch.float64),
        LEVEL.tolist(),
    ],
)
def test_a_bad_out_is_refused(out):
    for function in (natfit.log_softmax, natfit.logsumexp):
        with pytest.raises(ValueError, match=r"^out "):
            function(LEVEL, out=out)


def test_no_temporary_is_the_size_of_the_input(random):
    p = random.dirichlet(np.ones(100), 20_000)
    calls = [
        lambda: natfit.kl_divergence(p, p[::-1]),
        lambda: natfit.entropy(p, axis=0, normalize=True),
        lambda: natfit.squared_error(p, p),
        lambda: natfit.softmax(p, out=p),
    ]
    for call in calls:
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < p.nbytes / 20


def test_the_functions_load_no_heavy_library():
    code = "import sys, natfit; natfit.softmax([1.0, 2.0]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"sklearn", "pandas", "polars", "matplotlib", "torch"} & set(loaded.stdout.split())
