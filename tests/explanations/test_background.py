"""The saved background is like the training rows, and holds none of them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import natfit
from natfit import LinearClassifier, LinearRegressor, NetRegressor
from natfit.report import plot_explanation


def quick():
    return NetRegressor((4,), epochs=1, early_stopping=False)


def people(rows=400):
    rng = np.random.default_rng(0)
    age = rng.normal(40, 10, rows)
    X = pd.DataFrame(
        {
            "age": age,
            "pay": np.exp(age / 20 + rng.normal(size=rows) / 5),
            "stage": np.where(age > 47, "late", "early"),
            "score": np.where(rng.random(rows) < 0.25, np.nan, rng.normal(size=rows)),
        }
    )
    return X, age / 10 + (age > 47) + rng.normal(size=rows)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_linear_models_default_is_all_its_training_rows(weighted):
    X, y = people()
    counts = 1 + weighted * np.arange(len(X)) % 3
    model = LinearRegressor().fit(X, y, counts if weighted else None)
    default, given = model.explain(X[:5]), model.explain(X[:5], X.loc[X.index.repeat(counts)])
    assert_allclose(default.contributions, given.contributions, atol=1e-10)
    assert_allclose(default.base, given.base)


@pytest.mark.parametrize("carrier", [np.asarray, csr_array])
def test_a_linear_contribution_is_the_slope_times_the_distance_from_the_mean(carrier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12)) * (rng.random((200, 12)) < 0.3)
    model = LinearClassifier().fit(carrier(X), X[:, 0] > 0)
    explanation = model.explain(carrier(X[:9]))
    assert_allclose(explanation.contributions, model.coef_ * (X[:9] - X.mean(axis=0)), atol=1e-10)
    assert_allclose(explanation.prediction, X[:9] @ model.coef_[0] + model.intercept_)


def test_made_up_rows_keep_the_means_the_shares_and_the_correlations():
    X, y = people()
    predictor = quick().fit(X, y).predictor_
    made = pd.DataFrame(predictor.background.rows.as_input(predictor.encoding), columns=list(X))
    made = made.infer_objects()
    for own in ("age", "pay"):
        assert_allclose(made[own].mean(), X[own].mean())
        assert_allclose(made[own].std(), X[own].std(), rtol=0.1)
    assert made["age"].corr(made["pay"]) > 0.75
    assert made["age"].corr(made["stage"] == "late") > 0.5
    assert abs(made["score"].isna().mean() - X["score"].isna().mean()) <= 1 / len(made)
    assert abs((made["stage"] == "late").mean() - (X["stage"] == "late").mean()) <= 1 / len(made)


@pytest.mark.parametrize("rows", [9, 23, 400])
def test_no_saved_value_takes_more_than_a_fifth_from_one_row(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    X[0, 0] = 1e6
    values = quick().fit(X, X[:, 1], rng.uniform(1, 2, rows) if rows > 9 else None)
    values = values.predictor_.background.rows.values
    assert values[:, 0].max() < 1e6 / 5 + 10
    assert not np.isin(values, X).any()


def test_a_saved_model_explains_alike_on_either_device(tmp_path, device):
    X, y = people()
    model = quick().fit(X, y)
    model.save(tmp_path / "model")
    loaded = natfit.load(tmp_path / "model").set_params(device=device)
    assert_allclose(loaded.explain(X[:3]).contributions, model.explain(X[:3]).contributions, 1e-6)


def test_a_stream_has_a_background_once_five_rows_come_together():
    X, y = people()
    model, X = NetRegressor((4,)), X[["age", "pay"]]
    with pytest.raises(ValueError, match="fewer than five rows"):
        model.partial_fit(X[:4], y[:4]).explain(X[:1])
    model.partial_fit(X[4:104], y[4:104]).partial_fit(X[104:114], y[104:114])
    assert len(model.predictor_.background.rows) == 20
    assert_allclose(model.explain(X[:2]).prediction, model.predict(X[:2]))


def test_an_old_file_asks_for_a_background():
    model = natfit.load(Path(__file__).parents[1] / "model_files/format_2/wide-regressor.natfit")
    X = np.random.default_rng(0).random((3, model.n_features_in_))
    with pytest.raises(ValueError, match="Pass some typical rows as background="):
        model.explain(X)
    assert_allclose(model.explain(X, X).prediction, model.predict(X))


def test_contributions_follow_the_columns_of_the_frame_that_is_given():
    X, y = people()
    model = LinearRegressor(formula="~ pay * age").fit(X, y)
    plain, turned = model.explain(X[:3]), model.explain(X[:3].iloc[:, ::-1])
    assert turned.columns == list(X)[::-1]
    assert_allclose(turned.contributions, plain.contributions[:, ::-1])
    assert not plain.contributions[:, 2:].any()
    with pytest.raises(ValueError, match="in the background, X lacks the column"):
        model.explain(X, X[["age"]])


@pytest.mark.parametrize("make", [LinearRegressor, quick])
def test_a_dask_frame_is_summarised_and_explained_lazily(make):
    import dask.dataframe as dd

    X, y = people()
    parts = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = make().fit(parts[list(X)], parts["y"])
    lazy = model.explain(dd.from_pandas(X[:6], npartitions=2))
    assert_allclose(lazy.contributions.compute(), model.explain(X[:6]).contributions, atol=1e-9)
    assert_allclose(lazy.prediction.compute(), model.predict(X[:6]))


def test_one_row_is_plotted_and_tabled_from_the_base_to_its_prediction():
    X, y = people()
    X = X.rename(columns={"stage": "<b>$stage$"})
    model = LinearClassifier(1.0).fit(X, np.where(y > 4, "high", "low"))
    explanation = model.explain(X[:1])
    ax = plot_explanation(explanation, outcome="high")
    assert ax.get_xlabel() == "The log odds of 'high'"
    assert "<b>$stage$ = early" in [own.get_text() for own in ax.get_yticklabels()]
    assert_allclose(ax.lines[0].get_xdata()[1], -model.decision_function(X[:1])[0])
    page = explanation._repr_html_()
    assert "<b>" not in page
    assert len(re.findall("<tr>", page)) == 1 + X.shape[1]
