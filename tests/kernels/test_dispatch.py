"""The call path counts references by hand."""

import gc
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import numpy as np

import natfit


def test_calls_neither_leak_nor_drop_a_reference():
    # In a process of its own, since other tests leave threads that allocate meanwhile.
    result = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def check_references():
    row = np.array([0.25, 0.75])
    rows, large = row[None], np.tile(row, (20_000, 1))
    watched = (row, rows, None, NotImplemented, False, -1)

    def call(times):
        for _ in range(times):
            natfit.entropy(row), natfit.entropy(rows), natfit.entropy(large)
            natfit.squared_error(row, row), natfit.softmax(rows, [1])
            with suppress(ValueError):
                natfit.entropy(2 * rows)
        gc.collect()
        sys._clear_type_cache()  # It holds on to the names of attributes.
        return [sys.getrefcount(it) for it in watched], tracemalloc.get_traced_memory()[0]

    call(2)
    tracemalloc.start()
    (counts, memory), (later_counts, later_memory) = call(200), call(400)
    tracemalloc.stop()
    np.testing.assert_allclose(later_counts, counts, rtol=0, atol=100)
    assert later_memory - memory < 400 * 20


if __name__ == "__main__":
    check_references()
