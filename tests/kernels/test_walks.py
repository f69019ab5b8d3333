"""Every layout gives the portable backend's answer, and no kernel strays outside its arrays."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import natfit
from natfit.kernels import portable, run
from natfit.kernels.formulas import losses

LAYOUTS = {
    "C": lambda a: a,
    "Fortran": np.asfortranarray,
    "sliced": lambda a: np.repeat(a, 2, axis=-1)[1:, 2:, ::2],
    "reversed": lambda a: a[::-1, :, ::-1],
    "broadcast": lambda a: np.broadcast_to(a[:, :1], a.shape),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_and_axis(layout):
    random = np.random.default_rng(0)
    for shape in ((3, 45, 5), (4, 5, 70), (3, 45, 3)):
        logits = LAYOUTS[layout](random.normal(size=shape))
        before = logits.copy()
        for axis in range(3):
            assert_allclose(natfit.softmax(logits, axis), special.softmax(logits, axis), rtol=1e-13)
        assert_array_equal(logits, before)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2100, 3), 1),
        ((2100, 7), 1),
        ((700, 45), 1),
        ((700, 90), 1),
        ((2, 270_001), 1),
        ((900, 1100), 0),
        ((90_001, 3), 0),
    ],
)
def test_tiles_tasks_and_pieces_join_up(shape, axis):
    random = np.random.default_rng(0)
    classes = random.integers(shape[axis], size=shape[1 - axis])
    operands = (random.normal(size=shape), classes, random.random(classes.shape), None, None, None)
    options = ("sum", True)
    compiled = run(losses.index_cross_entropy, operands, axis, options)
    wanted = portable.run(losses.index_cross_entropy, operands, axis, options)
    assert_allclose(compiled[0], wanted[0], rtol=1e-13)
    assert_allclose(compiled[1], wanted[1], rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_end_in_every_part_of_a_vector(dtype):
    """The logits are negative, so that an idle lane's zero would win the maximum."""
    random, bound = np.random.default_rng(0), 20 * np.finfo(dtype).eps
    for length in range(44, 100):
        logits = (random.normal(size=(37, length)) - 200).astype(dtype)
        assert_allclose(natfit.logsumexp(logits), special.logsumexp(logits.astype(float), 1), bound)


def test_a_row_does_not_depend_on_its_neighbours():
    logits = np.random.default_rng(0).normal(size=(999, 7)).astype(np.float32)
    assert_array_equal(natfit.softmax(logits)[100:137], natfit.softmax(logits[100:137]))


def fenced(size):
    """Bytes between two pages that cannot be read or written."""
    page = mmap.PAGESIZE
    size = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        fence = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(page), 0) == 0
    return memory[page:-page]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("end", ["first", "last"])
def test_no_access_strays_out_of_bounds(end):
    """A stray access would crash. Both arrays touch a fence, at every remainder of a vector."""
    spaces = [fenced(1 << 22).view(np.float32) for _ in range(2)]
    shapes = [
        (rows, length) for rows in (1, 3, 16, 17, 23, 35) for length in (*range(1, 20), 47, 63, 65)
    ]
    for shape in [*shapes, (90_001, 3), (3, 180_003)]:
        size = shape[0] * shape[1]
        a, out = ((it[:size] if end == "first" else it[-size:]).reshape(shape) for it in spaces)
        a[:] = np.arange(size).reshape(shape) % 7
        for axis in (0, 1):
            assert_allclose(
                natfit.softmax(a, axis, out=out), special.softmax(a.astype(float), axis), rtol=1e-5
            )


def test_a_plan_is_never_used_for_another_layout():
    """Each of these differs from the one before in only its shape, strides, type, rank or class."""
    square = np.random.default_rng(0).normal(size=(6, 6))
    whole = square.view(np.int64) % 5
    for logits in (square[1:], square, square.T, whole.T, whole.T[None], [whole.T]) * 3:
        assert_allclose(natfit.softmax(logits), special.softmax(logits, -1), rtol=1e-13)


def test_a_plan_is_never_used_for_other_arguments():
    square = np.random.default_rng(0).normal(size=(6, 6))
    for axis, weights in [(0, None), (1, None), (1, square**2), (1, 2.0), (1, None)] * 3:
        wanted = special.logsumexp(square, axis, weights)
        assert_allclose(natfit.logsumexp(square, axis, weights=weights), wanted, rtol=1e-13)
    p = special.softmax(square, -1)
    for base in (None, None, 2, None):
        assert_allclose(natfit.entropy(p, base=base), stats.entropy(p, base=base, axis=-1))
    for reduction in ("sum", "sum", "mean", "sum"):
        wanted = getattr(np, reduction)((square - p) ** 2) / 2
        assert_allclose(natfit.squared_error(square, p, reduction=reduction), wanted)
