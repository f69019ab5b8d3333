"""Keeping BLAS's threads out of the way of ours, whichever thread calls.

MKL, and OpenBLAS on OpenMP, have a limit for each thread. Other builds, such as those in NumPy's
and SciPy's wheels, have one for the process, which concurrent fits must share.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from natfit.kernels.limits import inherited_limit
from natfit.kernels.threads import in_every_thread


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run matrix products on the calling thread, because the caller splits the work itself."""
    with _process_limit, in_every_thread(_thread_limit):
        yield


class _ProcessLimit:
    """The first thread to enter sets the limit, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._holders = 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self._holders == 0:
                inherited_limit()  # It watches BLAS, and our limit would hide that it was lifted.
                libraries = _libraries(per_thread=False)
                self._limiter = _in_control(lambda: libraries.limit(limits=1))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self._holders -= 1
            if self._holders == 0:
                _in_control(self._limiter.restore_original_limits)


def _in_control(change: Callable[[], Any]) -> Any:
    """threadpoolctl lets the first thread that limits OpenBLAS own it, and ignores all others."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        return change()
    finally:
        OpenBLASController.clear_controlling_thread()


def _thread_limit() -> Any:
    return _libraries(per_thread=True).limit(limits=1)


@cache
def _libraries(*, per_thread: bool) -> Any:
    import scipy.linalg  # noqa: F401  It brings a second BLAS, which must be loaded to be found.

    blas = ThreadpoolController().select(user_api="blas")
    return blas.select(
        filepath=[it["filepath"] for it in blas.info() if _is_local(it) == per_thread]
    )


def _is_local(library: dict[str, Any]) -> bool:
    name, layer = library["internal_api"], library.get("threading_layer")
    return name == "mkl" or (name, layer) == ("openblas", "openmp")


_process_limit = _ProcessLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_process_limit, "lock", threading.Lock()))
