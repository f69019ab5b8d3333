"""Contributions against Shapley's definition, worked out through `predict` on mixed frames."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import natfit
from natfit.explanation.coalitions import AllCoalitions, PairedOrders


def by_definition(predict, rows, background):
    """Each column's gain on joining each set of the others, weighted by the orders that give it."""
    rows, background = pd.DataFrame(rows), pd.DataFrame(background)
    names, count = list(rows), rows.shape[1]
    own = rows.iloc[np.repeat(np.arange(len(rows)), len(background))].reset_index(drop=True)
    other = pd.concat([background] * len(rows), ignore_index=True)
    values = {}
    for size in range(count + 1):
        for kept in itertools.combinations(names, size):
            mixed = pd.DataFrame({name: (own if name in kept else other)[name] for name in names})
            predicted = predict(mixed)
            values[frozenset(kept)] = predicted.reshape(len(rows), len(background), -1).mean(axis=1)
    shares = [
        sum(
            (values[kept | {name}] - values[kept]) / (count * math.comb(count - 1, len(kept)))
            for kept in values
            if name not in kept
        )
        for name in names
    ]
    return values[frozenset()][0], np.stack(shares, axis=1)


def check(model, predict, rows, background, tolerance=1e-9):
    base, contributions = by_definition(predict, rows, background)
    explanation = model.explain(rows, background)
    np.testing.assert_allclose(explanation.base, base, atol=tolerance)
    np.testing.assert_allclose(
        np.atleast_3d(explanation.contributions), contributions, atol=tolerance
    )
    np.testing.assert_allclose(model.explain(rows).prediction, predict(rows), atol=tolerance)


@pytest.fixture(scope="module")
def shops():
    rng, rows = np.random.default_rng(0), 240
    X = pd.DataFrame(
        {
            "size": rng.lognormal(size=rows),
            "town": rng.choice(["Ayr", "Bath", "Cork", None], rows),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "opened": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=rows), "D"),
        }
    )
    signal = np.log(X["size"]) * (1 + (X["town"] == "Ayr")) + X["age"].fillna(1)
    return X, (signal + rng.normal(size=rows) / 3).to_numpy()


def logged(model):
    return lambda X: np.log(model.predict(X))


def test_a_linear_regression_of_every_kind_of_column(shops):
    X, y = shops
    model = natfit.LinearRegressor().fit(X, np.stack([y, 50 - 3 * y], axis=1))
    check(model, model.predict, X[:6], X[10:17])


def test_later_dates_and_new_levels_go_to_their_own_columns(shops):
    X, y = shops
    model = natfit.LinearRegressor().fit(X, y + (X["opened"] - X["opened"].min()).dt.days / 100)
    rows = X[:3].assign(opened=pd.Timestamp("2022-12-01"), town="Derry")
    check(model, model.predict, rows, X[10:17])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model", [natfit.LinearClassifier(1.0), natfit.NetClassifier((8,), epochs=5)], ids=repr
)
@pytest.mark.parametrize("loss", ["cross_entropy", "ordinal"])
def test_a_classifier_explains_its_log_odds(shops, model, classes, loss):
    X, y = shops
    model.set_params(loss=loss).fit(X, pd.qcut(y, classes, labels=False))
    check(model, model.decision_function, X[:4], X[10:15])
    assert model.explain(X[:4]).contributions.shape == (4, 4, 3)[:classes]


@pytest.mark.parametrize("kind", [natfit.LinearRegressor, natfit.NetRegressor])
def test_an_exposure_has_a_contribution_on_the_log_scale(shops, kind):
    X, y = shops
    counts = np.random.default_rng(1).poisson(X["size"] * np.exp(y / 4))
    model = kind(loss="poisson", exposure="size").fit(X, counts)
    check(model, logged(model), X[:4], X[10:15])
    assert model.explain(X[:1]).scale == "log"


def test_a_blend_of_a_logged_target_explains_the_log_of_its_mean(shops):
    X, y = shops
    model = natfit.AutoRegressor(target_transform="log").fit(X, np.exp(y))
    check(model, logged(model), X[:3], X[10:15], 1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "~ 1",
        "~ log(size) * town * age",
        "~ s(size, age) + town + offset(age_known) + offset(log(size))",
        "~ s(size, by=town) + (1 + age_known | town)",
    ],
)
def test_a_formula_shares_each_term_among_its_columns(shops, formula):
    X, y = shops
    X = X.assign(age_known=X["age"].fillna(0)).drop(columns="opened")
    model = natfit.LinearRegressor(formula=formula).fit(X, y)
    check(model, model.predict, X[:4], X[10:15], 1e-8)


@pytest.mark.parametrize("kind", [natfit.LinearRegressor, natfit.NetRegressor])
def test_free_text_is_one_column(kind):
    rng = np.random.default_rng(0)
    words = rng.choice(["good", "bad", "dull", "the", "film", "was", "very", "long"], (120, 9))
    X = pd.DataFrame({"review": [" ".join(own) for own in words], "age": rng.normal(size=120)})
    model = kind(text=["review"]).fit(X, (words == "good").sum(axis=1) + X["age"])
    check(model, model.predict, X[:4], X[10:15], 1e-6)


@pytest.mark.parametrize("model", [natfit.LinearRegressor(), natfit.NetRegressor((8,), epochs=5)])
def test_a_sparse_matrix(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) * (rng.random((200, 5)) < [1, 0.3, 0.3, 0.1, 0.1])
    model.fit(sparse.csr_array(X), X[:, 0] * X[:, 1] + X[:, 3])
    expected = by_definition(lambda own: model.predict(own.to_numpy()), X[:20], X[20:23])[1]
    found = model.explain(sparse.csr_array(X[:20]), sparse.csr_array(X[20:23]))
    np.testing.assert_allclose(found.contributions, expected[..., 0], atol=1e-9)
    np.testing.assert_allclose(model.explain(X[:5]).prediction, model.predict(X[:5]), atol=1e-9)


def played(coalitions, function, row, background):
    references, kept = coalitions.at(np.arange(len(coalitions)))
    mixed = function(np.where(kept, row, background[references]))[None, :, None]
    return coalitions.shapley(mixed, function(row[None])[:, None], function(background)[:, None])


def test_paired_orders_are_exact_for_interactions_of_two_columns():
    rng = np.random.default_rng(0)
    row, background, pairs = (
        rng.normal(size=10),
        rng.normal(size=(7, 10)),
        rng.normal(size=(10, 10)),
    )

    def function(X):
        return np.vecdot(np.sin(X) @ pairs, X**2)

    exact, sampled = (
        played(kind(10, 7), function, row, background) for kind in (AllCoalitions, PairedOrders)
    )
    np.testing.assert_allclose(sampled, exact, atol=1e-12)


@pytest.fixture(scope="module")
def wide_network():
    X = np.random.default_rng(0).normal(size=(600, 9))
    y = X[:, 0] * X[:, 1] * (X[:, 2] > 0) + np.tanh(X[:, 3:].sum(axis=1))
    return X, natfit.NetRegressor((16, 16), epochs=30).fit(X, y)


def test_sampled_values_are_close_and_add_up(wide_network):
    X, model = wide_network
    exact = by_definition(lambda own: model.predict(own.to_numpy()), X[:3], X[20:28])[1][..., 0]
    found = model.explain(X[:3], X[20:28])
    assert np.linalg.norm(found.contributions - exact) < 0.05 * np.linalg.norm(exact)
    np.testing.assert_allclose(found.prediction, model.predict(X[:3]), atol=1e-10)


def test_a_row_is_explained_alike_in_any_batch(wide_network):
    X, model = wide_network
    together, alone = model.explain(X[:7]), model.explain(X[4:5])
    np.testing.assert_allclose(alone.contributions[0], together.contributions[4], atol=1e-12)
    assert alone.base == together.base
