"""Memory for large results, used again once the caller has dropped it.

malloc hands every large block back to the system, which must then clear each page of the next.
That takes longer than a softmax does. Memory that waits here is marked as free, so the system can
still take it back whenever it runs short.
"""

import math
import mmap
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

# Below this, glibc's malloc recycles. Without MADV_FREE, no one else could use what waits.
SMALLEST = 1 << 25 if hasattr(mmap, "MADV_FREE") else math.inf
_HUGE_PAGE = 1 << 21
_BLOCKS_KEPT = 2  # A loop that assigns each result to one name alternates between two.

_waiting: deque[mmap.mmap] = deque(maxlen=_BLOCKS_KEPT)


def empty(
    shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...] | None = None
) -> np.ndarray:
    """As `np.empty`. The strides must leave no gaps."""
    size = math.prod(shape) * dtype.itemsize
    block = _block(math.ceil(size / _HUGE_PAGE) * _HUGE_PAGE) if size >= SMALLEST else None
    if block is None:
        return np.ndarray(shape, dtype, strides=strides)
    owner = np.frombuffer(block, np.uint8)  # The base of the result, and of every view of it.
    weakref.finalize(owner, _give_back, block).atexit = False
    return np.ndarray(shape, dtype, owner, strides=strides)


def _block(size: int) -> mmap.mmap | None:
    with suppress(IndexError):
        while len(block := _waiting.pop()) != size:
            pass  # The caller has moved on to another size.
        return block
    try:
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError:
        return None  # NumPy will raise the usual MemoryError.
    with suppress(AttributeError, OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    with suppress(OSError):
        block.madvise(mmap.MADV_FREE)
        _waiting.append(block)
