"""A column's units, origin and precision do not change the predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

from natfit import LinearClassifier, LinearRegressor, NetRegressor


def table(rows=150):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=rows), rng.normal(size=(rows, 2))]
    return X, 2 * X[:, 0] + X[:, 1] * (1 + X[:, 2]) + rng.normal(size=rows)


def predictions(model, X, y):
    if is_classifier(model):
        return model.fit(X, y > 1).predict_proba(X)
    return np.stack(model.fit(X, y).predict(X, return_std=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_recoding_a_column_changes_nothing(kind, dtype):
    X, y = table()
    wanted = predictions(kind(), X.astype(dtype), y)
    recodings = {
        "as years": X + np.array([2020, 0, 0]),
        "times 1e9": X * [1e9, 1, 1],
        "a measurement times 1e9": X * [1, 1e9, 1],
        "beside a constant": np.c_[X[:, :1], np.full(len(X), 14.62), X[:, 1:]],
    }
    for name, recoded in recodings.items():
        found = predictions(kind(), recoded.astype(dtype), y)
        # Single precision rounds the product, so these are other data, by a part in ten million.
        # That can put a row across the kink of one of a blend's ReLU units.
        rounded = "measurement" in name and dtype == np.float32 and "Auto" in repr(kind())
        assert_allclose(found, wanted, atol=5e-3 if rounded else 1e-4, err_msg=name)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("linear", [LinearClassifier, LinearRegressor])
def test_extreme_scales_change_nothing(linear, scale):
    X, y = table()
    assert_allclose(
        predictions(linear(), X * [1, scale, 1], y), predictions(linear(), X, y), atol=1e-4
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_column_whose_squares_leave_the_floats_is_still_used(scale):
    X, y = table()
    found = predictions(LinearRegressor(), X * [1, scale, 1], y)
    assert_allclose(found, predictions(LinearRegressor(), X, y), atol=0.1)


@pytest.mark.parametrize("classes", [2, 3])
def test_precision_changes_nothing_where_columns_outnumber_rows(classes):
    X = np.random.default_rng(0).normal(size=(60, 400)).astype(np.float32)
    y = np.arange(60) % classes
    X[:, :20] += y[:, None]
    model = LinearClassifier().fit(X[:30], y[:30])
    assert_allclose(model.predict_proba(X), model.predict_proba(X.astype(float)), atol=1e-4)


def test_a_large_table_of_years_in_single_precision_loses_nothing():
    X, y = table(20_000)
    years = (X + np.array([2020, 0, 0])).astype(np.float32)
    wanted = predictions(LinearClassifier(), X, y)
    assert_allclose(predictions(LinearClassifier(), years, y), wanted, atol=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e9, -1e10)])
def test_predictions_follow_the_targets_units(regressor, scale, shift):
    X, y = table()
    plain, moved = regressor().fit(X, y), regressor().fit(X, scale * y + shift)
    (mean, std), wanted = moved.predict(X, return_std=True), plain.predict(X, return_std=True)
    assert_allclose([(mean - shift) / scale, std / scale], wanted, atol=1e-3)
    density = moved.log_density(X, scale * y + shift) + np.log(scale)
    assert_allclose(density, plain.log_density(X, y), atol=1e-2)


def test_coefficients_are_in_the_columns_own_units():
    X, y = table()
    scales = np.array([1e-6, 1e9, 1])
    plain, scaled = LinearRegressor().fit(X, y), LinearRegressor().fit((X + 7) * scales, y)
    assert_allclose(scaled.coef_ * scales, plain.coef_, 1e-6)
    assert_allclose(scaled.intercept_, plain.intercept_ - 7 * plain.coef_.sum(), 1e-6)
    assert_allclose(scaled.log_evidence_, plain.log_evidence_, 1e-8)


def test_one_fill_value_does_not_erase_a_column_for_a_network():
    X = table()[0]
    spoilt = X.copy()
    spoilt[0, 1] = 9.97e36
    assert NetRegressor((16,), cv=2).fit(spoilt, X[:, 1]).score(X, X[:, 1]) > 0.8
