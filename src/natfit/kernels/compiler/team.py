"""Shares one kernel's jobs between threads that never take the GIL.

Waking a Python thread costs more than a whole kernel on 100,000 numbers. These workers instead
watch a board for a moment after each call, as OpenMP's do, and only then go to sleep.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numba import int32, int64, types

from natfit.kernels.compiler import native
from natfit.kernels.jit import kernel
from natfit.kernels.threads import thread_count

# The board's cells. A call posts its work in the first six, and each job is claimed by
# counting down. What workers watch is in cache lines of its own.
OUTCOMES, UNCLAIMED, SEATS, UNFINISHED, TAKEN, NAP, WORKERS = 6, 8, 9, 16, 24, 25, 32
MOST_WORKERS = 255  # After WORKERS, each has a bell and a flag that says it is asleep.

WORTH_WAKING = 1 << 17  # Elements. Smaller calls are shared only if they come in quick succession.
QUICK_SUCCESSION = 5e-5  # Seconds.

# CPython's own locks, which need no GIL. A negative number of microseconds means for ever.
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_hold = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_wait = types.ExternalFunction("PyThread_acquire_lock_timed", int32(int64, int64, int32))
_release = types.ExternalFunction("PyThread_release_lock", types.none(int64))


class Team:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._board = np.zeros(WORKERS + 2 * MOST_WORKERS, np.int64)
        self._board[NAP] = _held_lock()
        self._size = 0
        self._growing = threading.Lock()
        self._last_call = 0.0

    def run(self, leader: Callable[..., Any], jobs: int, large: bool, *arguments: Any) -> Any:
        """`leader(*arguments, board, seats)`, a kernel that calls `share` with those two."""
        seats = 0
        if large or perf_counter() - self._last_call < QUICK_SUCCESSION:
            threads = thread_count()
            seats = (jobs if jobs < threads else threads) - 1
        if seats > self._size:
            self._grow(seats := min(seats, thread_count() - 1, MOST_WORKERS))
        outcome = leader(*arguments, self._board, seats)
        self._last_call = perf_counter()
        return outcome

    def _grow(self, size: int) -> None:
        # Compiled here, so that no worker holds Numba's lock across a fork or an exit.
        serve = _serve.compile((native.CELLS, native.INTEGER))
        with self._growing:
            for seat in range(self._size, size):
                self._board[WORKERS + 2 * seat] = _held_lock()
                threading.Thread(
                    target=serve, args=(self._board, seat), name="natfit", daemon=True
                ).start()
                self._size = seat + 1


def _held_lock() -> int:
    lock: int = _new_lock()
    _hold(lock, 1)
    return lock


@partial(kernel, exact=True)
def share(
    entry: int,
    stage: int,
    slots: int,
    jobs: Any,
    operands: Any,
    outputs: Any,
    board: Any,
    seats: int,
) -> tuple[bool, float]:
    """Call the kernel at the address `entry` on each job. Returns any fault, and the total."""
    count = native.length(jobs)
    outcomes = native.on_stack(2 * count)
    work = (
        entry,
        stage,
        slots,
        native.address(jobs),
        native.address(operands),
        native.address(outputs),
    )
    if seats == 0 or native.swap(board, TAKEN, 1) == 1:  # Another thread may have the team.
        for job in range(count):
            _do(work, job, outcomes)
    else:
        for cell, value in enumerate(work):
            board[cell] = value
        board[OUTCOMES], board[SEATS] = outcomes, seats
        _lead(board, seats, count)
        native.swap(board, TAKEN, 0)
    faults, total = 0, 0.0
    for job in range(count):  # In a fixed order, so that the sum never depends on the threads.
        faults += native.word(outcomes, 2 * job)
        total += np.int64(native.word(outcomes, 2 * job + 1)).view(np.float64)
    return faults > 0, total


@kernel
def _do(work: Any, job: int, outcomes: int) -> None:
    entry, stage, slots, jobs, operands, outputs = work
    faulty, total = native.call(
        entry, stage, slots, native.word(jobs, native.FIRST_ITEM + job), operands, outputs
    )
    native.put(outcomes, 2 * job, faulty)
    native.put(outcomes, 2 * job + 1, np.float64(total).view(np.int64))


@kernel
def _lead(board: Any, seats: int, count: int) -> None:
    native.swap(board, UNFINISHED, count)
    native.swap(board, UNCLAIMED, count)
    for bell in range(WORKERS, WORKERS + 2 * seats, 2):
        if native.peek(board, bell + 1) == 1 and native.swap(board, bell + 1, 0) == 1:
            _release(board[bell])
    _work(board)
    spins = 0
    while native.peek(board, UNFINISHED) > 0:
        spins += 1
        native.pause()
        if spins > 4 * native.SPINS:  # A worker may be waiting for this very core.
            _wait(board[NAP], 20, 0)


@kernel
def _serve(board: Any, seat: int) -> None:
    bell, spins = WORKERS + 2 * seat, 0
    while True:
        if _is_wanted(board, seat):
            _work(board)
            spins = 0
        elif spins < native.SPINS:
            spins += 1
            native.pause()
        else:
            native.swap(board, bell + 1, 1)
            # If work came meanwhile, whoever lowers the flag decides whether the bell rings.
            if not (_is_wanted(board, seat) and native.swap(board, bell + 1, 0) == 1):
                _wait(board[bell], -1, 0)
            spins = 0


@kernel
def _is_wanted(board: Any, seat: int) -> bool:
    return native.peek(board, UNCLAIMED) > 0 and seat < native.peek(board, SEATS)


@kernel
def _work(board: Any) -> None:
    # The board is read only after a claim. Until that job is finished, its owner cannot leave.
    while True:
        job = native.decrement(board, UNCLAIMED)
        if job < 0:
            return
        _do((board[0], board[1], board[2], board[3], board[4], board[5]), job, board[OUTCOMES])
        native.decrement(board, UNFINISHED)


team = Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.reset)  # A fork copies no thread but the caller.
