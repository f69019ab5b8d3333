"""One pool of threads for the whole library, safe under nesting, other threads and forks."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from natfit.kernels.limits import allowed_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThreadState(threading.local):
    limit: int | None = None


_state = _ThreadState()


def thread_count(*, fresh: bool = True) -> int:
    """How many threads the caller may use: 1 inside a task of `map_threads`."""
    limit = _state.limit
    if limit is None:
        return allowed_threads(fresh=fresh)
    return 1 if limit == 1 else min(allowed_threads(fresh=fresh), limit)


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Limit what the calling thread starts."""
    before = _state.limit
    try:
        _state.limit = min(threads, before or threads)
        yield
    finally:
        _state.limit = before


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between the caller and the pool.

    The first exception cancels the items not yet begun, and is raised once the others have ended.
    A lone item is a plain call, which may use the threads itself.
    """
    items = list(items)
    workers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if workers == 0:
        return [function(item) for item in items]
    job = _Job(function, items)
    try:
        _pool.offer(job, workers)
        job.work()
    finally:
        job.close()
    if job.errors:
        raise job.errors[0]
    return job.results


class _Job(Generic[Item, Result]):
    """Items that any thread may take. The caller never waits for a thread that took none."""

    def __init__(self, function: Callable[[Item], Result], items: list[Item]) -> None:
        self.results: list[Any] = [None] * len(items)
        self.errors: list[BaseException] = []
        self._function = function
        self._pending = deque(enumerate(items))
        self._busy: list[threading.Lock] = []

    def work(self) -> None:
        with at_most(1):
            while (entry := self._take()) is not None:
                self.results[entry[0]] = self._function(entry[1])

    def join_in(self) -> None:
        with (busy := threading.Lock()):
            self._busy.append(busy)
            try:
                self.work()
            except BaseException as error:
                self.errors.append(error)
                self._pending.clear()

    def close(self) -> None:
        self._pending.clear()
        for busy in self._busy:
            with busy:
                pass

    def _take(self) -> tuple[int, Item] | None:
        try:
            return self._pending.popleft()
        except IndexError:
            return None


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Job[Any, Any]] = SimpleQueue()
        self._size = 0
        self._growing = threading.Lock()

    def offer(self, job: _Job[Any, Any], workers: int) -> None:
        with self._growing:
            while self._size < workers:
                threading.Thread(target=self._serve, name="natfit", daemon=True).start()
                self._size += 1
        for _ in range(workers):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get().join_in()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # A fork copies no thread but the caller.
