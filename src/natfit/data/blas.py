"""Keeping BLAS's threads out of the way of ours, whichever thread calls.

MKL, and OpenBLAS on OpenMP, have a limit for each thread. Other builds, such as those in NumPy's
and SciPy's wheels, have one for the process, which concurrent fits must share.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from natfit.kernels.limits import core_count, inherited_limit
from natfit.kernels.threads import at_most, in_every_thread


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run matrix products on the calling thread, because the caller splits the work itself."""
    with _process_limit.held_at(1), in_every_thread(_thread_limit):
        yield


def limited(n_jobs: int | None) -> AbstractContextManager[None]:
    """Cap our threads and BLAS's, reading `n_jobs` as joblib and scikit-learn do."""
    if n_jobs is not None and not (isinstance(n_jobs, int | np.integer) and n_jobs):
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}")
    if n_jobs == -1:
        return nullcontext()
    import joblib

    threads = joblib.effective_n_jobs(None) if n_jobs is None else int(n_jobs)
    return _capped(threads if threads > 0 else max(core_count() + 1 + threads, 1))


@contextmanager
def _capped(threads: int) -> Iterator[None]:
    with at_most(threads), _process_limit.held_at(threads), _lower(threads, per_thread=True):
        yield


class _ProcessLimit:
    """The tightest limit that any thread holds applies, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._held: list[int] = []
        self._limiter: Any = None

    @contextmanager
    def held_at(self, threads: int) -> Iterator[None]:
        self._change(self._held.append, threads)
        try:
            yield
        finally:
            self._change(self._held.remove, threads)

    def _change(self, change: Callable[[int], None], threads: int) -> None:
        with self.lock:
            before = min(self._held, default=None)
            change(threads)
            if (after := min(self._held, default=None)) == before:
                return
            if before is None:
                inherited_limit()  # It watches BLAS, and our limit would hide that it was lifted.
            else:
                _in_control(self._limiter.restore_original_limits)
            if after is not None:
                self._limiter = _in_control(lambda: _lower(after, per_thread=False))


def _lower(threads: int, *, per_thread: bool) -> Any:
    """Limit one kind of library. A lower limit that is already there stays."""
    libraries = _libraries(per_thread=per_thread)
    if threads > 1:
        threads = min([threads, *(own.num_threads for own in libraries.lib_controllers)])
    return libraries.limit(limits=threads)


def _in_control(change: Callable[[], Any]) -> Any:
    """threadpoolctl lets the first thread that limits OpenBLAS own it, and ignores all others."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        return change()
    finally:
        OpenBLASController.clear_controlling_thread()


def _thread_limit() -> Any:
    return _lower(1, per_thread=True)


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
