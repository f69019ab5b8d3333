"""Frames are taken as they come: text, flags, dates, gaps and all."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from natfit import LinearClassifier, LinearRegressor, NetRegressor


def messy(rows=160):
    rng = np.random.default_rng(0)
    size, count = rng.normal(size=rows), rng.integers(5, size=rows)
    site, flag = rng.choice(["north", "south", "é"], rows), rng.random(rows) < 0.5
    day = pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.integers(700, size=rows), "D")
    y = size + 2 * (site == "south") + flag + 2 * (day.day_of_week >= 5) + rng.normal(size=rows) / 4
    frame = pd.DataFrame({"size": size, "count": count, "site": site, "flag": flag, "day": day})
    frame = frame.astype({"count": "Int64", "flag": "boolean"})
    frame = frame.mask(rng.random(frame.shape) < 0.03)
    return frame.assign(empty=np.nan, same="one", wait=pd.to_timedelta(count, "h")), y


def test_every_model_learns_from_a_messy_frame_and_leaves_it_unchanged(kind):
    (X, y), model = messy(), kind()
    y = np.where(y > np.median(y), "high", "low") if is_classifier(model) else y
    assert model.fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.65
    assert model.feature_names_in_.tolist() == list(X)
    pd.testing.assert_frame_equal(X, messy()[0])
    assert model.predict(X[:1]).shape == (1,)
    assert model.predict(X[:0]).shape == (0,)


SPELLINGS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda X: pl.from_pandas(X).lazy(),
    "polars categories": lambda X: pl.from_pandas(X).cast({"site": pl.Categorical, "day": pl.Date}),
    "arrow table": lambda X: pl.from_pandas(X).to_arrow(),
    "categories": lambda X: X.astype({"site": "category"}),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow columns": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda X: X.astype(object),
    "objects with None": lambda X: X.astype(object).where(X.notna(), None),
    "zoned": lambda X: X.assign(day=X["day"].dt.tz_localize("Asia/Tokyo")),
    "dates": lambda X: X.assign(day=X["day"].dt.date),
    "decimals": lambda X: X.assign(size=[decimal.Decimal(value) for value in X["size"]]),
    "another index": lambda X: X.set_axis(np.arange(len(X))[::-1] // 2),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_same_table_in_other_types_gives_the_same_model(spelling):
    X, y = messy()
    other, model = SPELLINGS[spelling](X), LinearRegressor().fit(X, y)
    assert_allclose(model.predict(other), model.predict(X), atol=1e-8)
    assert_allclose(LinearRegressor().fit(other, y).predict(X), model.predict(X), atol=1e-6)


def test_columns_are_found_by_name_and_rows_are_predicted_alone():
    X, y = messy()
    model = LinearRegressor().fit(X, y)
    alone = [model.predict(pd.DataFrame([row])) for row in X[:40].to_dict("records")]
    assert_allclose(model.predict(X[X.columns[::-1]]), model.predict(X))
    assert_allclose(np.concatenate(alone), model.predict(X[:40]))


def test_empty_and_constant_columns_change_nothing():
    X, y = messy()
    bare = X.drop(columns=["empty", "same"])
    wanted = LinearRegressor().fit(bare, y).predict(bare)
    assert_allclose(LinearRegressor().fit(X, y).predict(X.assign(empty=7.0)), wanted, atol=1e-4)


def test_a_column_that_was_empty_in_training_may_hold_text_later():
    X, y = messy()
    model = LinearRegressor().fit(X, y)
    assert_allclose(model.predict(X.assign(empty="a note")), model.predict(X))


def test_a_table_with_nothing_in_it_gives_the_targets_own_distribution(kind):
    X = pd.DataFrame({"empty": np.full(60, np.nan), "same": 14.62, "word": "a"})
    model = kind().fit(X, (np.arange(60) % 4 == 0).astype(int))
    found = model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)
    assert_allclose(found, 0.25, atol=0.04)


def test_a_gap_is_information():
    x = np.random.default_rng(0).normal(size=100)
    gap = np.arange(100) % 3 == 0
    X = np.where(gap, np.nan, x)[:, None]
    assert LinearClassifier().fit(X, gap).score(X, gap) == 1


def test_an_unseen_level_falls_between_the_known_ones():
    X, y = messy()
    model, row = LinearRegressor().fit(X, y), X[:1]
    north, new, south = (model.predict(row.assign(site=s)) for s in ("north", "mars", "south"))
    assert north < new < south


@pytest.mark.parametrize("rows", [80, 300])
def test_an_identifier_column_does_no_harm(regressor, rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"r{i}" for i in range(2 * rows)], "x": rng.normal(size=2 * rows)})
    y = X["x"] + rng.normal(size=2 * rows) / 2
    with pytest.warns(UserWarning, match="Left out of the model: 'id'"):
        model = regressor().fit(X[:rows], y[:rows])
    low, high = model.predict_interval(X[rows:]).T
    assert model.score(X[rows:], y[rows:]) > 0.65
    assert np.mean((low < y[rows:]) & (y[rows:] < high)) > 0.75


@pytest.mark.parametrize("named", [["x0"], [0], [-2], [True, False]], ids=str)
def test_declared_codes_are_levels_and_not_amounts(named):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x0": rng.integers(4, size=80), "x1": rng.normal(size=80)})
    y, text = np.array([0, 5, -3, 1])[X["x0"]] + rng.normal(size=80), X.astype({"x0": str})
    wanted = LinearRegressor().fit(text, y).predict(text)
    model = LinearRegressor(categorical=named).fit(X, y)
    assert_allclose(model.predict(X.astype(float)), wanted)


def test_lists_may_mix_text_and_numbers():
    X = [[word, float(number)] for word in ("a", "b") for number in range(10)]
    y = [number + 100 * (word == "b") for word, number in X]
    assert_allclose(LinearRegressor(0).fit(X, y).predict([["b", 3]]), 103)


def test_indicators_of_levels_are_not_scaled():
    X = pd.DataFrame({"site": ["common"] * 98 + ["rare"] * 2})
    y = np.arange(100.0)
    indicators = pd.get_dummies(X).to_numpy(float)
    wanted = LinearRegressor(5.0, standardize=False).fit(indicators, y).coef_
    assert_allclose(LinearRegressor(5.0).fit(X, y).coef_, wanted, 1e-6)


def test_several_targets_may_come_as_a_frame():
    X, y = messy()
    targets = pl.DataFrame({"up": y, "down": -1000 * y})
    assert NetRegressor((16,), cv=2).fit(X, targets).score(X, targets) > 0.7


DAY = datetime.date(2020, 1, 1)
LABELS = {
    "text": np.array(["b", "", "é"]),
    "negative": np.array([-7, 10**12, 0]),
    "flags": np.array([True, False]),
    "whole floats": np.array([2.0, -1.0, 5.0]),
    "bytes": np.array([b"x", b"y"]),
    "days": np.array(["2020-01-01", "2019-01-01"], "M8[D]"),
    "pandas categories": pd.Series(["low", "high", "mid"], dtype="category"),
    "pandas integer categories": pd.Series([3, 1, 2], dtype="category"),
    "pandas text": pd.Series(["a", "B"], dtype="string"),
    "pandas nullable": pd.Series([3, 1], dtype="Int64"),
    "pandas flags": pd.Series([True, False], dtype="boolean"),
    "pandas intervals": pd.Series(pd.cut([1, 9], 2)),
    "polars text": pl.Series(["b", "a"]),
    "polars enum": pl.Series(["b", "a"], dtype=pl.Enum(["b", "a", "unused"])),
    "polars flags": pl.Series([True, False]),
    "objects": np.array([DAY, DAY.replace(year=1999)]),
}


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_any_type_come_back_as_they_went_in(name):
    labels = LABELS[name]
    which = np.arange(30) % len(labels)
    X, y = np.eye(len(labels))[which], labels[which]
    model = LinearClassifier().fit(X, y)
    assert_array_equal(model.predict(X), np.asarray(y))
    assert_array_equal(model.classes_, np.unique(np.asarray(y)))
