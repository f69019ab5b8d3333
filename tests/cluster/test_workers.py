"""Fits on worker processes."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from natfit import LinearClassifier, LinearRegressor, NetClassifier

COLUMNS = ["a", "b", "colour"]


def assert_same_fit(model, expected):
    assert model.log_evidence_ == pytest.approx(expected.log_evidence_, abs=1e-6)
    assert model.weight_decay_ == pytest.approx(expected.weight_decay_, rel=1e-6)
    for column in ("estimate", "std_error"):
        assert_allclose(model.summary()[column], expected.summary()[column], rtol=1e-6)


@pytest.mark.parametrize(("kind", "y"), [(LinearClassifier, "label"), (LinearRegressor, "amount")])
def test_a_linear_fit_equals_the_one_in_memory(client, table, unevenly, kind, y):
    frame, expected = unevenly(table), kind(tol=1e-8).fit(table[COLUMNS], table[y])
    model = kind(tol=1e-8).fit(frame[COLUMNS], frame[y])
    assert_same_fit(model, expected)
    score = model.score(frame[COLUMNS], frame[y])
    assert score == pytest.approx(expected.score(table[COLUMNS], table[y]))


def test_a_network_equals_the_one_in_memory(client, table, unevenly):
    frame, model = unevenly(table), NetClassifier((8,), epochs=4, early_stopping=True)
    expected = model.fit(table[COLUMNS], table.label).predict_proba(table[COLUMNS])
    model.fit(frame[COLUMNS], frame.label)
    assert_allclose(model.predict_proba(frame[COLUMNS]).compute(), expected, atol=1e-3)


def test_no_rows_reach_the_client_and_none_stay_on_the_workers(client, monkeypatch):
    import cloudpickle

    fetched, gather = [], Client.gather

    def spy(*arguments, **options):
        results = gather(*arguments, **options)
        fetched.append(len(cloudpickle.dumps(results)))
        return results

    monkeypatch.setattr(Client, "gather", spy)
    X = da.random.default_rng(0).normal(size=(400_000, 3), chunks=(100_000, 3))
    model = LinearRegressor().fit(X, X[:, 0] + da.sin(1000 * X[:, 1]))
    assert model.coef_ == pytest.approx([1, 0, 0], abs=0.01)
    assert 0 < sum(fetched) < len(X) / 10
    client.nthreads()  # Futures are released on the client's loop, so take a turn on it.
    assert not client.futures


def test_a_killed_worker_changes_nothing(client, table, unevenly):
    frame, killed = unevenly(table), []

    def kill_once(fraction, description):
        if fraction > 0.05 and not killed:
            holdings = client.has_what()
            busiest = max(holdings, key=lambda worker: len(holdings[worker]))
            killed.append(client.run(os.getpid, workers=[busiest])[busiest])
            os.kill(killed[0], signal.SIGKILL)

    model = LinearClassifier(tol=1e-8, verbose=kill_once).fit(frame[COLUMNS], frame.label)
    assert killed
    assert_same_fit(model, LinearClassifier(tol=1e-8).fit(table[COLUMNS], table.label))


def test_data_four_times_the_workers_memory(start_cluster):
    limit, chunks, rows, width = 600e6, 150, 4000, 500
    rng, base = np.random.default_rng(0), np.zeros((1000, width))
    base[:, :3] = rng.normal(size=(1000, 3))  # Constant columns take memory, but little time.
    assert chunks * rows * width * 8 >= 4 * limit

    def repeated(values):
        shape = ((rows,) * chunks, (values.shape[1],))
        return da.map_blocks(lambda: np.tile(values, (rows // 1000, 1)), chunks=shape, meta=values)

    y = base[:, :1] - base[:, 1:2] + rng.normal(size=(1000, 1))
    settings = {
        "distributed.worker.memory.pause": False,  # A leak should end the test, not hang it.
        # Memory that is used again need not be paged in again, which would take most of the time.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 26,
        "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
    }
    with (
        dask.config.set(settings),
        start_cluster(1, memory_limit=limit) as cluster,
        Client(cluster) as client,
    ):
        worker = client.run(os.getpid)
        model = LinearRegressor(1.0, uncertainty=False).fit(repeated(base), repeated(y))
        assert client.run(os.getpid) == worker
    assert_allclose(model.coef_, LinearRegressor(1 / 600).fit(base, y).coef_, atol=1e-4)
