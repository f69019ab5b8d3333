"""Held-out predictions are honest: copies, groups, time and checkpoints do not flatter them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

from natfit import AutoClassifier, AutoRegressor, LinearClassifier, LinearRegressor, NetClassifier


def noise(rows, columns=8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.integers(2, size=rows)


def losses(held_out, y):
    """The held-out loss, and that of knowing only the target's distribution."""
    truth = y[held_out.rows]
    return [-own.log_density(truth).mean() for own in (held_out.predictive, held_out.baseline)]


def test_pure_noise_costs_little_and_claims_no_skill(classifier):
    (X, y), model = noise(600), classifier(cv=None)
    loss, baseline = losses(model.fit_and_assess(X, y), y)
    fresh = noise(3000, seed=1)
    assert log_loss(fresh[1], model.predict_proba(fresh[0])) < 1.02 * np.log(2)
    assert loss > 0.99 * baseline


def test_pure_noise_claims_no_skill_in_regression(regressor):
    X, y = noise(200)[0], np.random.default_rng(1).normal(size=200)
    loss, baseline = losses(regressor(cv=3).fit_and_assess(X, y), y)
    assert baseline - 0.02 < loss < baseline + 0.05


def test_copies_of_a_record_do_not_pass_for_skill(classifier):
    X, y = noise(60, columns=20)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(60), 4))
    loss, baseline = losses(classifier(cv=3).fit_and_assess(X[rows], y[rows]), y[rows])
    assert loss > 0.9 * baseline


@pytest.mark.parametrize("records", [15, 60])
@pytest.mark.parametrize("linear", [LinearClassifier, LinearRegressor])
def test_copies_of_a_record_share_a_fold(linear, records):
    X, y = noise(records)
    y = y if linear is LinearClassifier else y + X[:, 0]
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(records), 3))
    last = linear().fit_and_assess(X[rows], y[rows]).probe.rows
    assert set(np.bincount(rows[last])) == {0, 3}


def survey(rows, determined):
    """Twelve distinct rows, from different people."""
    rng = np.random.default_rng(0)
    cell = rng.integers(12, size=rows)
    X = np.c_[cell % 2, cell // 2 % 2, cell // 4].astype(float)
    chances = (X[:, 0] != X[:, 1]) * 1.0
    return X, (rng.random(rows) < (chances if determined else 0.1 + 0.8 * chances)).astype(int)


@pytest.mark.parametrize("determined", [False, True])
def test_a_survey_with_a_dozen_distinct_rows_is_split_as_usual(determined):
    X, y = survey(600, determined)
    last = LinearClassifier().fit_and_assess(X, y).probe.rows
    assert len(np.unique(X[last], axis=0)) == len(np.unique(np.delete(X, last, 0), axis=0)) == 12
    assert len(last) == 120


def test_a_blend_learns_a_survey_and_says_so():
    X, y = survey(400, determined=False)
    loss = losses(AutoClassifier(cv=3).fit_and_assess(X, y), y)[0]
    assert loss == pytest.approx(-0.1 * np.log(0.1) - 0.9 * np.log(0.9), abs=0.07)


def test_groups_do_not_pass_for_skill(classifier):
    X, y = noise(40, columns=20)
    groups = np.repeat(np.arange(40), 5)
    X, y = X[groups] + noise(200, 20, seed=1)[0] / 20, y[groups]
    names = [f"patient {group}" for group in groups]
    leaky = losses(classifier(cv=3).fit_and_assess(X, y), y)[0]
    honest = losses(classifier(cv=3).fit_and_assess(X, y, groups=names), y)[0]
    assert honest > 0.55 > leaky


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)], ids=repr)
def test_a_group_stays_on_one_side(cv):
    (X, y), groups = noise(120), np.arange(120) % 17
    held_out = LinearClassifier(cv=cv).fit_and_assess(X, y, groups=groups)
    last = held_out.probe.rows
    assert not set(groups[last]) & set(np.delete(groups, last))
    assert_array_equal(np.sort(held_out.rows), np.arange(120))


def test_groups_of_another_length_are_refused():
    with pytest.raises(ValueError, match="groups has shape"):
        NetClassifier((4,)).fit(*noise(20), groups=[1, 2, 3])


def test_one_group_still_gives_a_model(classifier):
    X = noise(80, 2)[0]
    assert classifier().fit(X, X[:, 0] > 0, groups=np.zeros(80)).score(X, X[:, 0] > 0) > 0.9


def test_the_future_does_not_reach_a_prediction_of_the_past(regressor):
    rng = np.random.default_rng(0)
    X, days = noise(150, 2)[0], rng.permutation(150)
    y, times = X[:, 0] + rng.normal(size=150) / 4, np.datetime64("2020-01-01") + days
    held_out = regressor(cv=3).fit_and_assess(X, np.where(days < 100, y, -3 * y), times=times)
    early = days[held_out.rows] < 100
    assert days[held_out.rows].min() >= 50
    assert days[held_out.probe.rows].max() == 149
    assert np.corrcoef(held_out.predictive.mean[early], y[held_out.rows[early]])[0, 1] > 0.8


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3), list(KFold(3).split(range(100)))])
def test_the_users_own_splits_are_followed(cv):
    X, y = noise(100)
    held_out = LinearClassifier(cv=cv).fit_and_assess(X, y)
    splits = cv if isinstance(cv, list) else list(cv.split(X))
    by_hand = [LinearClassifier().fit(X[a], y[a]).predict_proba(X[b]) for a, b in splits]
    assert_array_equal(held_out.rows, np.concatenate([test for _, test in splits]))
    np.testing.assert_allclose(held_out.predictive.probabilities, np.vstack(by_hand), atol=5e-3)


def test_the_newest_rows_train_the_final_model():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=200), np.arange(200) >= 160]
    y = X[:, 0] + 6 * X[:, 1] + rng.normal(size=200) / 4
    model = AutoRegressor(cv=list(TimeSeriesSplit(2).split(X[:160]))).fit(X, y)
    assert np.diff(model.predict([[0, 0], [0, 1]])) > 1


def test_a_network_is_refitted_on_the_rows_that_were_held_out():
    X = noise(200, 2)[0]
    X[:, 1] = np.arange(200) >= 160
    y = (X[:, 0] > 0) | (X[:, 1] > 0)
    model = NetClassifier((16,), cv=[(np.r_[:120], np.r_[120:160])]).fit(X, y)
    assert model.score(X[160:], y[160:]) > 0.9


def test_assessing_leaves_the_model_that_fit_would(classifier):
    X = noise(90, 2)[0]
    y, model = X[:, 0] + X[:, 1] ** 2 > 0.5, classifier(cv=3)
    model.fit_and_assess(X, y)
    wanted = classifier(cv=3).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), wanted, atol=5e-3)


def test_splits_may_be_masks():
    early = np.arange(100) < 70
    held_out = LinearClassifier(cv=[(early, ~early)]).fit_and_assess(*noise(100))
    assert_array_equal(held_out.rows, np.arange(70, 100))
