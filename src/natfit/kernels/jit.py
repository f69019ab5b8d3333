"""The one decorator for compiled kernels, and their cache."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Enough to vectorise a sum. The other flags would assume that NaN and infinity never occur.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use. It releases the GIL, and divides by zero as NumPy does."""
    dispatcher = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    # With nowhere to write, Numba refuses to make a cache. Each process then compiles afresh.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(FunctionCache):
    """Numba's cache, made to notice edits to inlined code and to load quickly."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first load its whole compiler and SciPy's BLAS, which takes half a second.
        # Machine code needs only the allocator.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next process time, not this one its result.
            super().save_overload(signature, compiled)


@cache
def _source_digest() -> bytes:
    """A hash of the files whose code any kernel may inline."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    shared = (path for path in paths if not path.name.startswith("engine_"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in shared)).digest()
