"""Free text through every model and interface."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

import natfit
from natfit import (
    AutoClassifier,
    AutoRegressor,
    LinearClassifier,
    LinearRegressor,
    NetClassifier,
    NetRegressor,
)
from natfit.cli import main
from natfit.tables.ngrams import tidied

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def linear(reviews):
    return LinearClassifier().fit(*reviews(400)[:2])


@pytest.mark.parametrize(
    "model", [LinearClassifier(), NetClassifier((16,)), AutoClassifier(cv=3)], ids=type
)
def test_the_words_are_learnt_and_saved(model, reviews, tmp_path):
    X, y, logits = reviews(1000, seed=1)
    model.fit(*reviews(400)[:2]).save(tmp_path / "m")
    # Without the words, the best loss is 0.67.
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, expit(logits)) + 0.12
    assert_allclose(natfit.load(tmp_path / "m").predict_proba(X), model.predict_proba(X))
    assert b"superb" not in (tmp_path / "m").read_bytes()
    strange = pd.DataFrame({"x": 0.0, "review": ["zzz qqq", "", None, "superb " * 5000]})
    assert np.isfinite(model.predict_proba(strange)).all()  # And with no warning.


def test_a_rare_word_has_no_weight_even_in_copied_rows(reviews):
    X, y, _ = reviews(100)
    X.loc[:1, "review"] += " ЖЖЖЖ"
    X.loc[2:4, "review"] += " ЩЩЩЩ"
    X.loc[5:7, "review"] += " ЮЮЮЮ"
    weights = np.tile(np.arange(100) != 5, 3)
    tripled = dd.from_pandas(pd.concat([X] * 3, ignore_index=True), npartitions=3)
    model = LinearClassifier(1).fit(tripled, np.tile(y, 3), weights)
    ngrams = model.predictor_.encoding.terms[1].ngrams
    found = ngrams.features([tidied(letter * 4) for letter in "ЖЩЮ"])
    assert (np.diff(found.starts) > 0).tolist() == [False, True, False]


def test_every_carrier_and_device_gives_one_model(reviews):
    X, y, _ = reviews(200)
    X.loc[::9, "review"], X.loc[::13, "review"] = None, "N/A"
    wanted = LinearClassifier(2).fit(X, y).predict_proba(X)
    polars = pl.DataFrame(
        {"x": X.x.to_numpy(), "review": X.review.replace({np.nan: None}).tolist()}
    )
    for own in (polars, X.astype({"review": "category"}), dd.from_pandas(X, npartitions=3)):
        assert_allclose(LinearClassifier(2).fit(own, y).predict_proba(X), wanted, atol=2e-3)
    assert_allclose(
        LinearClassifier(2, device="torch").fit(X, y).predict_proba(X), wanted, atol=2e-3
    )


def test_text_names_a_column_that_would_be_left_out():
    kinds = np.random.default_rng(0).choice(["Mill", "Farm"], 100)
    X = pd.DataFrame({"firm": [f"{kind} {row}" for row, kind in enumerate(kinds)]})
    for model in (LinearRegressor(text="firm"), LinearRegressor(text="firm", formula="~ firm")):
        model.fit(X, kinds == "Mill")
        new = pd.DataFrame({"firm": ["New Mill", "New Farm"]})
        assert (model.predict(new) > 0.5).tolist() == [True, False]
    with pytest.raises(ValueError, match="text names 'name', which is not a column"):
        LinearRegressor(text="name").fit(X, kinds == "Mill")
    with pytest.raises(ValueError, match="'firm' cannot be in both"):
        LinearRegressor(text=[0], categorical="firm").fit(X, kinds == "Mill")


def test_idle_text_does_not_shrink_the_other_columns(reviews):
    X = reviews(500)[0]
    y = 3 * X.x + np.random.default_rng(1).logistic(size=500) > 0
    alone = LinearClassifier().fit(X[["x"]], y).coef_[0, 0]
    assert LinearClassifier().fit(X, y).coef_[0, 0] == pytest.approx(alone, rel=0.2)


def test_the_summary_lists_no_hashes(linear):
    assert list(next(iter(linear.summary().values()))) == ["intercept", "x"]
    assert len(linear.coef_names_) == linear.coef_.shape[1] > 500


@pytest.mark.parametrize("times", [None, np.arange(300)], ids=["folds", "times"])
def test_a_blend_is_not_flattered_by_words_that_say_nothing(reviews, times):
    X, y = reviews(300)[0][["review"]], np.random.default_rng(2).normal(size=300)
    model = AutoRegressor(loss="squared_error", cv=3, time_budget=0.001)
    assessment = model.fit_and_assess(X, y, times=times)
    assert assessment.loss > assessment.baseline_loss - 0.05  # Chance gives about 0.02.
    assert assessment.probe.importance["review"] < 0.15


def test_a_network_chooses_its_likelihood_and_goes_on(reviews):
    (X, _, logits), (later, _, truth) = reviews(150), reviews(150, seed=1)
    y = logits + np.random.default_rng(0).normal(0, logits.std() / 3, 150)
    model = NetRegressor((8,), loss="auto", epochs=20).fit(X, y, X_val=later, y_val=truth)
    assert model.partial_fit(later, truth).score(later, truth) > 0.6  # x alone gives 0.14.


def test_a_stream_reads_the_ngrams_of_its_first_rows(reviews):
    model = NetClassifier((8,))
    for seed in range(5):
        model.partial_fit(*reviews(300, seed)[:2], classes=[False, True])
    assert model.score(*reviews(300, seed=9)[:2]) > 0.75


def test_the_command_line(reviews, linear, tmp_path, capsys):
    X, y, _ = reviews(400)
    data, model, page, out = (str(tmp_path / own) for own in ("t.csv", "m", "r.html", "p.csv"))
    X.assign(y=y).to_csv(data, index=False)
    fit = ["fit", data, "--target", "y", "--model", "linear", "--out", model]
    assert main([*fit, "--report", page]) == 0
    assert main(["predict", model, data, "--out", out]) == main(["show", model]) == 0
    said = "".join(capsys.readouterr())
    assert "free text" in said and "no level" not in said and len(said) < 5000
    assert_allclose(natfit.load(model).predict_proba(X), linear.predict_proba(X), atol=0.02)
    assert main([*fit, "--text", "y"]) != 0
    assert main([*fit, "--text", "review", "--categorical", "review"]) != 0
