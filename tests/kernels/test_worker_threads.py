"""Any thread, and several at once, get the main thread's BLAS limit and so its results."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  It brings a second BLAS.
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

import natfit
from natfit.data import blas
from natfit.data.blas import serial_blas
from natfit.kernels import threads

BLAS = ThreadpoolController().select(user_api="blas")


@pytest.fixture(autouse=True)
def two_blas_threads():
    """Set by the main thread, which threadpoolctl then takes to be the limit's only owner."""
    with BLAS.limit(limits=2):
        yield


def blas_threads():
    return {library["num_threads"] for library in BLAS.info()}


@pytest.mark.skipif(not len(BLAS), reason="this BLAS has no limit to set")
def test_the_limit_lasts_from_the_first_worker_in_to_the_last_out():
    first, second = serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        assert one.submit(blas_threads).result() == {1}
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {2}
        with BLAS.limit(limits=1):  # The workers live on, but have not kept control.
            assert blas_threads() == {1}


def test_a_limit_for_each_thread_reaches_the_pool(monkeypatch):
    limited, barrier = set(), threading.Barrier(2, timeout=20)

    class Library:
        num_threads = 2

        def set_num_threads(self, count):
            (limited.add if count == 1 else limited.remove)(threading.get_ident())

    def is_limited(_):
        barrier.wait()
        return threading.get_ident() in limited

    like_mkl = SimpleNamespace(lib_controllers=[Library()])
    monkeypatch.setattr(blas, "_libraries", lambda per_thread: like_mkl if per_thread else BLAS)
    monkeypatch.setattr(threads, "allowed_threads", lambda: 2)
    with serial_blas(), serial_blas():
        assert threads.map_threads(is_limited, range(2)) == [True, True]
    assert threads.map_threads(is_limited, range(2)) == [False, False]


def test_workers_fit_and_predict_exactly_as_the_main_thread_does():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 150))
    y = X[:, :3].sum(axis=1) + random.normal(size=len(X))
    jobs = [
        lambda: natfit.LinearRegressor().fit(X, y).predict(X, return_std=True),
        lambda: natfit.LinearClassifier().fit(X, np.digitize(y, [-1, 1])).predict_proba(X),
        lambda: natfit.NetClassifier((64,), epochs=2).fit(X, y > 0).predict_proba(X),
    ]
    wanted = [job() for job in jobs]
    with ThreadPoolExecutor(3) as pool:
        alone = [pool.submit(job).result() for job in jobs]
        together = list(pool.map(lambda job: job(), jobs))
    for results in (alone, together):
        for result, expected in zip(results, wanted, strict=True):
            assert_array_equal(result, expected)
