"""Shares one kernel's jobs between threads that never take the GIL.

Waking a Python thread costs more than a whole kernel on 100,000 numbers. These helpers instead
watch a board for a moment after each call, as OpenMP's do, and only then go to sleep.
"""

import ctypes
import os
import threading
from time import perf_counter
from typing import Any

import numpy as np

from natfit.kernels.compiler import native
from natfit.kernels.jit import kernel
from natfit.kernels.threads import thread_count

# The board's cells. A call posts its work there, and each job is claimed by counting down.
TAKEN, SEATS, ENTRY, JOBS, OPERANDS, OUTPUTS, OUTCOMES, NAP = range(8)
UNCLAIMED, UNFINISHED, HELPERS = 8, 16, 24  # Each in a cache line of its own.
MOST_HELPERS = 255  # After HELPERS, each has a bell and a flag that says it is asleep.

WORTH_WAKING = 1 << 17  # Elements. Smaller calls are shared only if they come in quick succession.
QUICK_SUCCESSION = 5e-5  # Seconds.

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class Team:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._board = np.zeros(HELPERS + 2 * MOST_HELPERS, np.int64)
        self._board[NAP] = _held_lock()
        self._size = 0
        self._growing = threading.Lock()
        self._last_call = 0.0
        self._share: Any = None

    def run(
        self, entry: int, jobs: tuple[np.ndarray, ...], elements: int, operands: Any, outputs: Any
    ) -> tuple[bool, float]:
        """Call the kernel at the address `entry` on each job. Returns any fault, and the total."""
        seats, large = 0, elements >= WORTH_WAKING
        if large or perf_counter() - self._last_call < QUICK_SUCCESSION:
            seats = min(thread_count(fresh=large), len(jobs), MOST_HELPERS) - 1
        if seats > self._size or self._share is None:
            self._grow(seats)
        outcome: tuple[bool, float] = self._share(
            self._board, seats, entry, jobs, operands, outputs
        )
        self._last_call = perf_counter()
        return outcome

    def _grow(self, size: int) -> None:
        with self._growing:
            self._share = _share.compile(
                (native.CELLS, native.INTEGER, native.INTEGER, *[native.OBJECT] * 3)
            )
            while self._size < size:
                # Compiled here, so that a helper never holds Numba's lock across a fork or an exit.
                serve = _serve.compile((native.CELLS, native.INTEGER))
                self._board[HELPERS + 2 * self._size] = _held_lock()
                threading.Thread(
                    target=serve, args=(self._board, self._size), name="natfit", daemon=True
                ).start()
                self._size += 1


def _held_lock() -> int:
    lock: int = _new_lock()
    _acquire(lock, 1)
    return lock


def _exact_kernel(function: Any) -> Any:
    return kernel(function, exact=True)


@_exact_kernel
def _share(
    board: Any, seats: int, entry: int, jobs: Any, operands: Any, outputs: Any
) -> tuple[bool, float]:
    count = native.length(jobs)
    outcomes = native.on_stack(2 * count)
    if seats == 0 or native.swap(board, TAKEN, 1) == 1:  # Another thread may have the team.
        for job in range(count):
            native.call(
                entry,
                native.address(jobs),
                job,
                native.address(operands),
                native.address(outputs),
                outcomes,
            )
    else:
        board[SEATS], board[ENTRY], board[OUTCOMES] = seats, entry, outcomes
        board[JOBS] = native.address(jobs)
        board[OPERANDS], board[OUTPUTS] = native.address(operands), native.address(outputs)
        _lead(board, seats, count)
        native.swap(board, TAKEN, 0)
    faults = total = 0.0
    for job in range(count):  # In a fixed order, so that the sum never depends on the threads.
        faults += native.read_float(outcomes, 2 * job)
        total += native.read_float(outcomes, 2 * job + 1)
    return faults > 0, total


@_exact_kernel
def _lead(board: Any, seats: int, count: int) -> None:
    native.swap(board, UNFINISHED, count)
    native.swap(board, UNCLAIMED, count)
    for bell in range(HELPERS, HELPERS + 2 * seats, 2):
        if native.peek(board, bell + 1) == 1 and native.swap(board, bell + 1, 0) == 1:
            native.release(board[bell])
    _work(board)
    spins = 0
    while native.peek(board, UNFINISHED) > 0:
        spins += 1
        native.pause()
        if spins > 4 * native.SPINS:  # A helper may be waiting for this very core.
            native.acquire(board[NAP], 20)


@_exact_kernel
def _serve(board: Any, seat: int) -> None:
    bell, spins = HELPERS + 2 * seat, 0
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
                native.acquire(board[bell], -1)
            spins = 0


@_exact_kernel
def _is_wanted(board: Any, seat: int) -> bool:
    return native.peek(board, UNCLAIMED) > 0 and seat < native.peek(board, SEATS)


@_exact_kernel
def _work(board: Any) -> None:
    # The board is read only after a claim. Until that job is finished, its owner cannot leave.
    while True:
        job = native.decrement(board, UNCLAIMED)
        if job < 0:
            return
        native.call(
            board[ENTRY], board[JOBS], job, board[OPERANDS], board[OUTPUTS], board[OUTCOMES]
        )
        native.decrement(board, UNFINISHED)


team = Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.reset)  # A fork copies no thread but the caller.
