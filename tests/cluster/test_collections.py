"""Estimators on Dask collections, with Dask's threads as the scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from natfit import (
    AutoClassifier,
    AutoRegressor,
    LinearClassifier,
    LinearRegressor,
    NetClassifier,
    NetRegressor,
)
from natfit.data import mixing
from natfit.objective.objective import Objective

COLUMNS = ["a", "b", "colour"]


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 4))
    return X, X @ rng.normal(size=(4, 2)) + rng.normal(size=(300, 2))


def test_weights_and_text_in_uneven_partitions(table, unevenly, memory):
    frame, model = unevenly(table), LinearClassifier(1.0, tol=1e-9, class_weight="balanced")
    expected = model.fit(table[COLUMNS], table.label, table.weight).coef_
    assert_allclose(model.fit(frame[COLUMNS], frame.label, frame.weight).coef_, expected, 1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(np.asarray, id="in memory"),
        pytest.param(list, id="list"),
        pytest.param(lambda y: da.from_array(y, chunks=70), id="other chunks"),
        pytest.param(lambda y: dd.from_pandas(pd.Series(y), npartitions=7), id="series"),
        pytest.param(lambda y: dd.from_array(y, 90).to_dask_array(), id="unknown"),
    ],
)
def test_y_need_not_be_cut_as_x_is(arrays, wrap):
    X, y = arrays[0], arrays[1][:, 0]
    model = LinearRegressor(1.0).fit(da.from_array(X, chunks=((0, 100, 0, 1, 199), 3)), wrap(y))
    assert_allclose(model.coef_, LinearRegressor(1.0).fit(X, y).coef_, 1e-6)


def test_x_and_y_stay_together_through_dasks_optimiser(table, tmp_path):
    """It merges the files of a narrow selection, and may shuffle each selection its own way."""
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    frame, model = dd.read_parquet(tmp_path), LinearRegressor(1.0)
    expected = model.fit(table[COLUMNS], table.amount).coef_
    shuffled = frame.shuffle("weight")
    for X, y in ((frame, frame.amount), (shuffled, shuffled.amount), (frame, table.amount)):
        assert_allclose(model.fit(X[COLUMNS], y).coef_, expected, 1e-6)


def test_sparse_chunks_and_soft_labels(arrays):
    X, soft = arrays[0] * (arrays[0] > 1), np.exp(arrays[1])
    soft /= soft.sum(axis=1, keepdims=True)
    chunks = da.from_array(X, chunks=(100, 4)).map_blocks(sparse.csr_array)
    model = LinearClassifier(1.0, tol=1e-9)
    expected = model.fit_proba(sparse.csr_array(X), soft).predict_proba(X)
    model.fit_proba(chunks, da.from_array(soft, chunks=120))
    assert_allclose(model.predict_proba(chunks).compute(), expected, 1e-6)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (NetClassifier((8,), epochs=6, early_stopping=True), "label"),
        (NetRegressor((8,), epochs=6, early_stopping=True), "amount"),
        (AutoClassifier(cv=2), "label"),
        (AutoRegressor(cv=2), "amount"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_other_estimator_scores_as_in_memory(table, model, target):
    table = table[::4]
    frame = dd.from_pandas(table, npartitions=3)
    expected = model.fit(table[COLUMNS], table[target]).score(table[COLUMNS], table[target])
    model.fit(frame[COLUMNS], frame[target])
    assert model.score(frame[COLUMNS], frame[target]) == pytest.approx(expected, abs=0.03)


def test_a_network_on_sorted_partitions_that_go_by_rounds(monkeypatch):
    monkeypatch.setattr(mixing, "ROUND_BYTES", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 6))
    y = (2 * np.sin(X @ rng.normal(size=(6, 4)) / 2) + rng.gumbel(size=(len(X), 4))).argmax(axis=1)
    train, test = np.argsort(y[:20_000]), slice(20_000, None)

    def loss(*data):
        model = NetClassifier((32,), epochs=5).fit(*data)
        return -np.mean(model.predict_log_proba(X[test])[np.arange(10_000), y[test]])

    lazy = da.from_array(X[train], chunks=(2500, 6)), da.from_array(y[train], chunks=2500)
    assert loss(*lazy) < 1.03 * loss(X[train], y[train])


def test_partial_fit_and_the_torch_path(arrays):
    X, y = da.from_array(arrays[0], chunks=100), da.from_array(arrays[1], chunks=100)
    lazy, plain = (NetRegressor((8,), device="torch") for _ in range(2))
    expected = plain.partial_fit(*arrays).predict(arrays[0])
    assert_allclose(lazy.partial_fit(X, y).predict(X).compute(), expected, atol=1e-3)


def test_predictions_are_lazy_and_equal(table, unevenly):
    X, frame = table[COLUMNS], unevenly(table)
    classifier, regressor = LinearClassifier().fit(X, table.label), LinearRegressor()
    regressor.fit(X, table.amount)

    def predictions(X, y):
        methods = ("predict_proba", "predict_log_proba", "decision_function")
        return [
            *(getattr(classifier, name)(X) for name in methods),
            *regressor.predict(X, return_std=True),
            regressor.predict_interval(X),
            regressor.log_density(X, y),
            classifier.predict(X) == "bee",
        ]

    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        lazy = predictions(frame[COLUMNS], frame.amount)
    for own, expected in zip(lazy, predictions(X, table.amount), strict=True):
        assert (own.shape[1:], own.dtype) == (expected.shape[1:], expected.dtype)
        assert_allclose(own.compute(), expected, 1e-9)


def test_an_arrays_predictions_keep_its_chunks(arrays):
    model = LinearRegressor().fit(*arrays)
    X = da.from_array(arrays[0], chunks=(128, 2))
    assert model.predict_interval(X).chunks == ((128, 128, 44), (2,), (2,))
    assert_allclose(model.log_density(X, arrays[1]).compute(), model.log_density(*arrays))


@pytest.mark.parametrize(("kind", "y"), [(LinearClassifier, "label"), (LinearRegressor, "amount")])
def test_scores_are_scikit_learns(table, unevenly, kind, y):
    model, frame = kind().fit(table[COLUMNS], table[y]), unevenly(table)
    expected = model.score(table[COLUMNS], table[y], table.weight)
    assert model.score(frame[COLUMNS], frame[y], frame.weight) == pytest.approx(expected, 1e-9)


def test_groups_govern_the_held_out_rows(table, unevenly):
    frame = unevenly(table.assign(group=table.index % 30))
    held_out = LinearRegressor().fit_and_assess(frame[COLUMNS], frame.amount, groups=frame.group)
    assert len(set(held_out.probe.rows % 30)) == 6
    assert_array_equal(np.sort(held_out.rows), table.index)


@pytest.mark.parametrize("name", ["groups", "times"])
def test_groups_and_times_in_another_order_than_x_are_refused(table, name):
    frame = dd.from_pandas(table, npartitions=3)
    companion = {name: pd.Series(table.index % 30).sample(frac=1, random_state=0)}
    with pytest.raises(ValueError, match=f"X and {name} have the same index in different orders"):
        LinearRegressor().fit_and_assess(frame[COLUMNS], frame.amount, **companion)


def test_groups_stay_with_their_rows_through_a_shuffle(table):
    table = table.assign(group=table.index % 30)
    frame, model = dd.from_pandas(table, npartitions=12).shuffle("weight"), LinearRegressor(0)
    expected = model.fit(table[COLUMNS], table.amount, groups=table.group).summary()["std_error"]
    model.fit(frame[COLUMNS], frame.amount, groups=frame.group)
    assert_allclose(model.summary()["std_error"], expected, 1e-6)


def test_a_formulas_left_side_supplies_the_truth_to_score(table, unevenly):
    model = LinearRegressor(formula="amount ~ a + colour").fit(table)
    assert model.score(unevenly(table)) == pytest.approx(model.score(table), 1e-9)


@pytest.mark.parametrize(
    ("spoilt", "message"), [(0, "X is infinite in column 0, row 7"), (1, "y is .* in row 7")]
)
def test_an_error_says_where_its_row_is_counted_from(arrays, spoilt, message):
    data = [array.copy() for array in arrays]
    data[spoilt][207, 0] = np.inf
    X, y = (da.from_array(array, chunks=((100, 0, 100, 100), -1)) for array in data)
    with pytest.raises(ValueError, match=f"in partition 3, counting only its rows: {message}"):
        LinearRegressor().fit(X, y)


def test_bad_collections_are_refused(arrays, table):
    X, y = da.from_array(arrays[0], chunks=100), da.from_array(arrays[1], chunks=100)
    with pytest.raises(ValueError, match="X has 300 rows, but y has 299"):
        LinearRegressor().fit(X, y[1:])
    with pytest.raises(ValueError, match="must be a frame, or an array of rows and columns"):
        LinearRegressor().fit(X[:, 0], y)
    with pytest.raises(ValueError, match="X has 0 sample"):
        LinearRegressor().fit(X[:0], y[:0])
    model = LinearRegressor().fit(table[COLUMNS], table.amount)
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        model.predict(dd.from_pandas(table[["a", "colour"]], npartitions=2))


@pytest.mark.parametrize("optimizer", ["natural_gradient", "conjugate_gradient"])
def test_the_curvature_costs_no_pass_of_its_own(arrays, monkeypatch, optimizer):
    X, y = arrays[0], arrays[1][:, 0] > 0
    monkeypatch.setattr(Objective, "measure", None)
    settings = {"optimizer": optimizer, "uncertainty": False}
    model = LinearClassifier(1.0, **settings).fit(da.from_array(X, chunks=(100, -1)), y)
    monkeypatch.undo()
    assert_allclose(model.coef_, LinearClassifier(1.0, **settings).fit(X, y).coef_, atol=5e-3)
