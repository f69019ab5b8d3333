"""Bad input gets an error that names the column, the row or the setting."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from natfit import AutoRegressor, LinearClassifier, LinearRegressor, NetClassifier, NetRegressor

X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["age", "dose", "mass"])
Y = np.arange(20) % 2


def with_cell(values, where, value):
    values = np.array(values, float)
    values[where] = value
    return values


INFINITE = with_cell(X, (7, 1), -np.inf)


def test_every_model_names_an_infinite_cell(kind):
    with pytest.raises(ValueError, match="column 'dose', row 7"):
        kind().fit(pd.DataFrame(INFINITE, columns=X.columns), Y)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_an_infinite_cell_is_named_at_both_times(convert):
    with pytest.raises(ValueError, match="column 1, row 7"):
        LinearClassifier().fit(convert(INFINITE), Y)
    model = LinearClassifier().fit(convert(X.to_numpy()), Y)
    with pytest.raises(ValueError, match="column 1, row 7"):
        model.predict(convert(INFINITE))


def test_an_infinite_cell_among_the_validation_rows_is_named():
    with pytest.raises(ValueError, match="column 1, row 7"):
        NetClassifier((4,)).fit(X.to_numpy(), Y, X_val=INFINITE, y_val=Y)


@pytest.mark.parametrize("linear", [LinearClassifier, LinearRegressor])
@pytest.mark.parametrize(
    "y",
    [
        with_cell(Y, 5, np.nan),
        with_cell(Y, 5, np.inf),
        [*Y[:5].tolist(), None, *Y[6:].tolist()],
        pd.Series(with_cell(Y, 5, np.nan)).astype("Int64"),
        pd.Series(with_cell(Y, 5, np.nan)).astype("boolean"),
        pd.Series(with_cell(Y, 5, np.nan)).astype("category"),
        pl.Series(with_cell(Y, 5, np.nan)).fill_nan(None).cast(pl.Int8),
        pl.Series(with_cell(Y, 5, np.nan)).fill_nan(None).cast(pl.String),
        np.ma.masked_array(Y, np.arange(20) == 5),
    ],
)
def test_a_missing_target_is_named_by_row(linear, y):
    with pytest.raises(ValueError, match="row 5"):
        linear().fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y, with_cell(np.ones(20), 4, -1)), "sample_weight.*row 4"),
        ((X, Y, with_cell(np.ones(20), 4, np.nan)), "sample_weight.*row 4"),
        ((X, Y, np.zeros(20)), "weight is zero"),
        ((X, Y, np.ones(19)), "sample_weight has shape"),
        ((X, Y[1:]), "20 rows.*19"),
        ((X, ["a"] * 20), "one class, 'a'"),
        ((X, ["a", 1] * 10), "mixes int and str"),
        ((X, X["age"]), "continuous"),
        ((X, np.c_[Y, Y]), "NetClassifier|several labels|1d"),
        ((X["age"], Y), "two dimensions"),
        ((X.set_axis(["a", "b", "a"], axis=1), Y), "two columns named 'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_cannot_be_fitted_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier().fit(*arguments)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (X.drop(columns="dose"), "lacks the column 'dose'"),
        (X.rename(columns={"dose": "Dose"}), "'dose'"),
        (X.assign(extra=1), "'extra'"),
        (X.to_numpy()[:, :2], "2 features.*3"),
        (X.assign(dose=[1.0] * 9 + ["lots"] * 11), "row 9, column 'dose': 'lots'"),
        (X.assign(dose=pd.Timestamp("2020-01-01")), "'dose' holds dates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_columns_at_predict_time_are_named(other, message):
    model = LinearRegressor().fit(X, Y)
    with pytest.raises(ValueError, match=message):
        model.predict(other)


@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [
        (LinearClassifier, "weight_decay", -1),
        (LinearClassifier, "weight_decay", np.nan),
        (LinearClassifier, "optimizer", "lbfgs"),
        (LinearClassifier, "class_weight", {0: 1, 7: 2}),
        (LinearClassifier, "class_weight", "even"),
        (LinearClassifier, "categorical", ["height"]),
        (LinearClassifier, "device", "gpu"),
        (LinearRegressor, "weight_kind", "counts"),
        (LinearRegressor, "max_iter", 2.5),
        (NetClassifier, "hidden", (8, 0)),
        (NetClassifier, "activation", "gelu"),
        (NetClassifier, "loss", "hinge"),
        (NetClassifier, "cv", 1),
        (NetClassifier, "cv", "five"),
        (NetRegressor, "epochs", 0),
        (NetRegressor, "batch_size", 0.5),
        (AutoRegressor, "target_transform", "log"),
        (AutoRegressor, "time_budget", -1),
    ],
)
def test_an_impossible_setting_is_named(estimator, name, value):
    with pytest.raises(ValueError, match=name):
        estimator(**{name: value}).fit(X, Y)


def test_soft_labels_must_sum_to_one():
    with pytest.raises(ValueError, match="row 3"):
        LinearClassifier().fit_proba(X, with_cell(np.full((20, 2), 0.5), (3, 0), 0.7))


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.summary(),
        lambda model: model.covariance_,
        lambda model: model.log_evidence_,
        lambda model: model.predict(X, return_std=True),
        lambda model: model.predict_interval(X),
        lambda model: model.log_density(X, Y),
    ],
)
def test_whatever_needs_a_missing_posterior_names_the_setting(ask):
    model = LinearRegressor(1.0, uncertainty=False).fit(X, Y)
    with pytest.raises(ValueError, match="uncertainty=True"):
        ask(model)


def test_a_failed_refit_leaves_the_old_model_working():
    model = LinearRegressor().fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="infinite"):
        model.fit(INFINITE[:, :2], Y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_an_infinite_cell_in_a_row_of_no_weight_is_named():
    with pytest.raises(ValueError, match="column 1, row 7"):
        LinearRegressor().fit(INFINITE, Y, with_cell(np.ones(20), 7, 0))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_lists_is_named(convert):
    with pytest.raises((TypeError, ValueError), match="'tags'"):
        LinearRegressor().fit(convert({"tags": [["a", "b"]] * 20}), Y)
