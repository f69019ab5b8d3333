"""The library's one thread pool, safe under nesting, calls from other threads, and forks."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, TypeVar

from natfit.kernels.limits import allowed_threads, core_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Setting = Callable[[], AbstractContextManager[Any]]


class _ThreadState(threading.local):
    limit: int | None = None
    setting: Setting = nullcontext


_state = _ThreadState()


def thread_count() -> int:
    """How many threads the caller may use: 1 inside a task of `map_threads`."""
    limit = _state.limit
    if limit is None:
        return allowed_threads()
    return 1 if limit == 1 else min(allowed_threads(), limit)


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Limit what the calling thread starts."""
    before = _state.limit
    try:
        _state.limit = min(threads, before or threads)
        yield
    finally:
        _state.limit = before


@contextmanager
def in_every_thread(setting: Setting) -> Iterator[None]:
    """Enter `setting()` in this thread, and in each pool thread while it works for this one."""
    before = _state.setting
    try:
        _state.setting = setting
        with nullcontext() if setting is before else setting():
            yield
    finally:
        _state.setting = before


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between the caller and the pool.

    The first exception cancels the items not yet begun, and is raised once the others have ended.
    A lone item is a plain call, which may use the threads itself.
    """
    pending = deque(enumerate(items))
    threads = min(thread_count(), len(pending)) if len(pending) > 1 else 1
    if threads == 1:
        return [function(item) for _, item in pending]
    results: list[Any] = [None] * len(pending)

    def work(setting: Setting) -> None:
        try:
            with at_most(1), in_every_thread(setting):
                for index, item in _drain(pending):
                    results[index] = function(item)
        finally:
            pending.clear()

    futures: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # The pool closes when the main thread ends.
            futures.extend(_pool().submit(work, _state.setting) for _ in range(threads - 1))
        work(_state.setting)
    finally:
        # The pool may be busy with other callers, so only threads that joined in are waited for.
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error
    return results


@contextmanager
def read_ahead(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """The items, none of which is None. A pool thread makes each while the one before is in use."""
    coming: list[Future[Item | None]] = []

    def take() -> Item | None:
        # As in `map_threads`, a pool that is busy elsewhere is not waited for.
        return next(items, None) if not coming or coming[0].cancel() else coming[0].result()

    def each() -> Iterator[Item]:
        while (item := take()) is not None:
            coming.clear()
            if thread_count() > 1:
                with suppress(RuntimeError):
                    coming.append(_pool().submit(next, items, None))
            yield item

    try:
        yield each()
    finally:
        wait([future for future in coming if not future.cancel()])  # Before their source closes.


def _drain(queue: deque[Item]) -> Iterator[Item]:
    """Take from a queue that other threads take from too."""
    with suppress(IndexError):
        while True:
            yield queue.popleft()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), thread_name_prefix="natfit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A fork copies no thread but the caller.
