import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import natfit
from natfit.kernels import limits, threads
from natfit.kernels.threads import at_most, map_threads, read_ahead, thread_count

LOGITS = np.random.default_rng(0).normal(size=(3000, 100))


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    monkeypatch.setattr(limits, "_blas_at_import", None)
    forget_the_cores()
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    with threadpool_limits(4, "natfit"):
        yield
    forget_the_cores()


def forget_the_cores():
    limits.core_count.cache_clear()
    threads._pool.cache_clear()


def together():
    """Returns only if four threads take part."""
    barrier = threading.Barrier(4, timeout=20)
    return set(map_threads(lambda _: (barrier.wait(), threading.get_ident())[1], range(4)))


def test_reading_ahead_overlaps_with_the_use_of_an_item_and_ends_before_its_source():
    begun, ended = threading.Event(), []

    def source():
        yield "first"
        begun.set()
        ended.append(threading.current_thread().name)
        yield "second"

    with read_ahead(source()) as items:
        assert next(items) == "first"
        assert begun.wait(20)
    assert ended[0].startswith("natfit")


@pytest.mark.parametrize("most", [1, 4])
def test_reading_ahead_keeps_the_order_and_passes_on_an_error(most):
    seen = []
    failing = pytest.raises(ZeroDivisionError)
    with failing, at_most(most), read_ahead(6 // n for n in (1, 2, 3, 0)) as items:
        seen.extend(items)
    assert seen == [6, 3, 2]


def test_reading_ahead_does_not_wait_for_a_busy_pool():
    release = threading.Event()
    blocked = [threads._pool().submit(release.wait, 20) for _ in range(4)]
    with read_ahead(iter("abc")) as items:
        assert list(items) == ["a", "b", "c"]
    release.set()
    assert all(future.result() for future in blocked)


def work():
    return (
        natfit.softmax(LOGITS),
        natfit.softmax(LOGITS, axis=0),
        natfit.squared_error(LOGITS, 2 * LOGITS),
    )


def assert_same(results, wanted):
    for result, expected in zip(results, wanted, strict=True):
        assert_array_equal(result, expected)


def test_results_come_in_order_and_the_caller_takes_part():
    assert map_threads(lambda n: n * n, range(100)) == [n * n for n in range(100)]
    assert map_threads(str, []) == []
    assert threading.get_ident() in together()


def test_a_task_runs_on_one_thread():
    def task(_):
        return thread_count(), set(map_threads(lambda _: threading.get_ident(), range(8))) - {
            threading.get_ident()
        }

    assert map_threads(task, range(6)) == [(1, set())] * 6
    assert thread_count() == 4


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_reaches_the_caller_and_cancels_the_rest(error, in_caller):
    caller, barrier, begun = threading.get_ident(), threading.Barrier(4, timeout=20), []

    def task(item):
        begun.append(item)
        if item < 4:
            barrier.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise error
        threading.Event().wait(0.005)

    with pytest.raises(error):
        map_threads(task, range(2000))
    assert len(begun) < 2000
    assert len(together()) == 4


def test_limits_are_respected(monkeypatch):
    with threadpool_limits(2):
        assert thread_count() == 2
    with threadpool_limits(1, "blas"):
        assert thread_count() == 4
    monkeypatch.setenv("OMP_NUM_THREADS", "3,2")
    assert thread_count() == 3
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert thread_count() == 1


def test_threads_never_change_a_result():
    with at_most(1):
        alone = work()
    assert_same(work(), alone)


def test_kernels_work_from_several_threads_at_once():
    wanted = work()
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: work(), range(40)):
            assert_same(results, wanted)


def in_a_fork():
    with threadpool_limits(1):
        work()
        assert threading.active_count() == 1
    return len(together()), work()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_starts_its_own_threads():
    together()
    wanted = work()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=lambda: sender.send(in_a_fork()), daemon=True)
    worker.start()
    assert receiver.poll(60)
    taking_part, results = receiver.recv()
    worker.join()
    assert taking_part == 4
    assert_same(results, wanted)


def test_a_busy_pool_keeps_no_caller_waiting():
    release = threading.Event()
    blockers = [threads._pool().submit(release.wait, 20) for _ in range(4)]
    assert map_threads(abs, [-1, -2, -3]) == [1, 2, 3]
    assert not any(blocker.done() for blocker in blockers)
    release.set()


def test_a_thread_that_outlives_the_main_one_still_gets_results():
    code = """
import threading
from natfit.kernels.threads import map_threads

def late():
    threading.main_thread().join()
    print(map_threads(abs, [-1, -2, -3]))

map_threads(abs, [-1, -2])
threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[1, 2, 3]"
