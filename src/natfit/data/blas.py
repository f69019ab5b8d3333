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

_Before = list[tuple[Any, int]]  # Libraries, each with the threads that it had.


class _Caller(threading.local):
    is_serial = False


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run matrix products on the calling thread, because the caller splits the work itself."""
    if _caller.is_serial:
        yield
        return
    with _process_limit.held_at(1), in_every_thread(_thread_limit):
        try:
            _caller.is_serial = True
            yield
        finally:
            _caller.is_serial = False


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
    with at_most(threads), _process_limit.held_at(threads), _thread_limit(threads):
        yield


class _ProcessLimit:
    """The tightest limit that any thread holds applies, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._held: list[int] = []
        self._before: _Before = []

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
                _in_control(lambda: _restore(self._before))
            if after is not None:
                self._before = _in_control(lambda: _lower(after, per_thread=False))


def _lower(threads: int, *, per_thread: bool) -> _Before:
    """Limit one kind of library. A lower limit that is already there stays."""
    before = [(own, own.num_threads) for own in _libraries(per_thread=per_thread).lib_controllers]
    least = min([threads, *(count for _, count in before if count)])
    for library, _ in before:
        library.set_num_threads(least)
    return before


def _restore(before: _Before) -> None:
    for library, count in before:
        library.set_num_threads(count)


def _in_control(change: Callable[[], Any]) -> Any:
    """threadpoolctl lets the first thread that limits OpenBLAS own it, and ignores all others."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        return change()
    finally:
        OpenBLASController.clear_controlling_thread()


@contextmanager
def _thread_limit(threads: int = 1) -> Iterator[None]:
    before = _lower(threads, per_thread=True)
    try:
        yield
    finally:
        _restore(before)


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


_caller, _process_limit = _Caller(), _ProcessLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_process_limit, "lock", threading.Lock()))
