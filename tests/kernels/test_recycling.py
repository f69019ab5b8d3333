import math

import numpy as np
import pytest
import torch

from natfit.kernels import recycling

pytestmark = pytest.mark.skipif(math.inf == recycling.SMALLEST, reason="needs MADV_FREE")


def large(extra=0):
    return recycling.empty((2, recycling.SMALLEST // 16 + extra), np.dtype(float))


def test_dropped_memory_is_used_again():
    first = large()
    block = first.base.base.obj
    del first
    assert large().base.base.obj is block


@pytest.mark.parametrize(
    "view",
    [lambda a: a[1, 5:9], lambda a: torch.from_numpy(a.T)[3], lambda a: memoryview(a[0])[:4]],
)
def test_memory_is_not_used_again_while_any_view_lives(view):
    first = large()
    first[:] = 1
    survivor = view(first)
    del first
    large()[:] = 2
    assert set(survivor.tolist()) == {1}


def test_little_is_kept():
    results = [large() for _ in range(4)]
    del results
    assert len(recycling._waiting) == 2
    other = large(1 << 20)
    assert not recycling._waiting
    assert other.flags.writeable


def test_too_much_is_a_memory_error():
    with pytest.raises(MemoryError):
        recycling.empty((1 << 58,), np.dtype(float))
