"""The decorators for compiled kernels, and their cache."""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from natfit.kernels.pipeline import LeanCompiler

# Enough to vectorise a sum. The other flags would assume that NaN and infinity never occur.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def loop(function: Callable[..., Any], *, exact: bool = False) -> Any:
    """Compile `function` on first use. It releases the GIL, and divides by zero as NumPy does.

    Its arithmetic may be reordered, unless it is `exact`. It can make no arrays: without Numba's
    memory manager, it compiles in half the time and is quicker to call.
    """
    dispatcher = numba.njit(
        nogil=True,
        fastmath=False if exact else _FAST_MATH,
        error_model="numpy",
        no_cfunc_wrapper=True,
        no_rewrites=True,
        pipeline_class=LeanCompiler,
        _nrt=False,
    )(function)
    # With nowhere to write, Numba refuses to make a cache. Each process then compiles afresh.
    with suppress(RuntimeError):
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A part of other loops. It is compiled only within them, and not first by itself."""
    return numba.njit(inline="always")(function)


class _KernelCache(FunctionCache):
    """Numba's cache, made to notice edits to inlined code, and to load quickly.

    Numba has no public way to do either, so pyproject.toml bounds its version.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = (self._impl.locator.get_source_stamp(), _source_digest())
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first load its whole compiler and SciPy's BLAS. Machine code needs only the
        # allocator.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next process time, not this one its result.
            super().save_overload(signature, compiled)


class _CheckedFiles:
    """An index and a data file for each signature. If either is damaged, it counts as missing.

    Numba numbers the data files of a shared index, and two processes can take the same number.
    """

    def __init__(self, folder: str, name: str, stamp: Any) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling garbage can raise anything.
            checksum, content = self._files(key).load(key)
            # A wrong byte in the machine code would unpickle, and then crash or give wrong results.
            if checksum == zlib.crc32(content):
                return pickle.loads(content)
        return None

    def save(self, key: Any, data: Any) -> None:
        files, content = self._files(key), serialize.dumps(data)
        files.flush()  # Saving reads the index, which may be the damaged file.
        files.save(key, (zlib.crc32(content), content))

    def _files(self, key: Any) -> Any:
        # The stamp is in the name too: Numba writes a fresh index before the code it points to.
        digest = hashlib.sha256(repr((key, self._stamp, numba.__version__)).encode()).hexdigest()
        return IndexDataCacheFile(self._folder, f"{self._name}-{digest[:20]}", self._stamp)


@cache
def _source_digest() -> bytes:
    """A hash of the files whose code any kernel may inline."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    shared = (path for path in paths if not path.name.startswith("engine_"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in shared)).digest()
