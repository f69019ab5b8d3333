"""Fits on worker processes."""

import os
import signal

import dask
import dask.array as da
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


@pytest.mark.parametrize("count", [12, 400])
def test_groups_that_span_partitions_get_the_errors_that_they_do_in_memory(
    client, table, unevenly, count
):
    frame, groups = unevenly(table), [row % count for row in range(len(table))]
    expected = LinearRegressor(tol=1e-8).fit(table[COLUMNS], table.amount, groups=groups)
    model = LinearRegressor(tol=1e-8).fit(frame[COLUMNS], frame.amount, groups=groups)
    assert_same_fit(model, expected)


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


def test_data_past_the_room_is_streamed(client):
    """The benchmark's "memory" case does this at four times the workers' real limit."""
    X = da.random.default_rng(0).normal(size=(200_000, 10), chunks=(20_000, 10))
    y, held = X[:, 0] + da.sin(1000 * X[:, 1]), []

    def watch(fraction, description):
        sizes = client.nbytes(summary=False)
        held.append(sum(sizes.get(key, 0) for keys in client.has_what().values() for key in keys))

    with dask.config.set({"natfit.memory": X.nbytes // 4}):
        model = LinearRegressor(1.0, tol=1e-8, verbose=watch).fit(X, y)
    assert max(held) < X.nbytes / 4
    expected = LinearRegressor(1.0, tol=1e-8).fit(*da.compute(X, y))
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
