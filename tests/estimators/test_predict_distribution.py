"""`predict_distribution` agrees with the other methods, and its intervals hold what they state."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, softmax

import natfit
from natfit import LinearClassifier, LinearRegressor, NetClassifier

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 240, 3))
Y = X[:, 0] + RNG.normal(size=len(X))
LABELS = (X + RNG.gumbel(size=X.shape)).argmax(axis=1)


def test_a_regressors_other_methods_agree(regressor):
    model = regressor()
    held_out, found = model.fit_and_assess(X, Y).predictive, model.predict_distribution(NEW)
    assert_allclose(model.predict(NEW), found.mean)
    assert_allclose(model.predict(NEW, return_std=True)[1], found.std)
    assert_allclose(model.predict_interval(NEW, 0.8), found.quantile([0.1, 0.9]))
    assert_allclose(model.log_density(NEW, Y), found.log_density(Y))
    assert_allclose(found.cdf(found.quantile(0.3)), 0.3)
    assert held_out.sample(2).shape == (len(X), 2)


def test_a_classifiers_intervals_hold_the_true_probabilities(classifier, tmp_path):
    model = classifier()
    held_out, found = model.fit_and_assess(X, LABELS).predictive, model.predict_distribution(NEW)
    assert_allclose(found.probabilities, model.predict_proba(NEW))
    lower, upper = np.moveaxis(found.interval(0.9), -1, 0)
    assert np.mean((lower < softmax(NEW, 1)) & (softmax(NEW, 1) < upper)) > 0.8
    assert np.mean(upper - lower) < 0.4
    for own in (found, held_out):
        lower, upper = np.moveaxis(own.interval(0.01), -1, 0)
        assert ((lower <= own.probabilities) & (own.probabilities <= upper)).all()
    model.save(tmp_path / "model")
    loaded = natfit.load(tmp_path / "model").predict_distribution(NEW)
    assert_allclose(loaded.interval(), found.interval())


def test_without_a_prior_the_interval_is_walds():
    model = LinearClassifier(0, tol=1e-9, uncertainty=True).fit(X, Y > 0)
    old, new = (np.c_[own, np.ones(len(own))] for own in (X, NEW))
    weights = np.append(model.coef_, model.intercept_)
    fisher = old.T * expit(old @ weights) * expit(-old @ weights) @ old
    errors = np.sqrt(np.vecdot(new @ np.linalg.inv(fisher), new))
    expected = expit(np.transpose(stats.norm.interval(0.95, new @ weights, errors)))
    assert_allclose(model.predict_distribution(NEW).interval(0.95)[:, 1], expected, 1e-5)


def test_a_blend_of_one_member_has_intervals():
    ends = natfit.AutoClassifier(time_budget=0).fit(X, LABELS).predict_distribution(NEW).interval()
    assert np.mean((ends[..., 0] < softmax(NEW, 1)) & (softmax(NEW, 1) < ends[..., 1])) > 0.8


def test_each_of_several_labels_has_an_interval():
    ends = NetClassifier(hidden=(8,), cv=2).fit(X, X > 0).predict_distribution(NEW).interval()
    assert ends.shape == (len(NEW), 3, 2)
    assert (ends[..., 0] < ends[..., 1]).all()


def test_an_interval_needs_the_posterior():
    found = LinearClassifier(1, uncertainty=False).fit(X, LABELS).predict_distribution(NEW)
    assert found.probabilities.shape == (len(NEW), 3)
    with pytest.raises(ValueError, match="uncertainty=True"):
        found.interval()


def test_on_dask_the_answers_are_lazy_and_the_same():
    twice = da.from_array(np.vstack([NEW, NEW]), chunks=(len(NEW), 3))
    model, y = LinearRegressor().fit(X, Y), np.tile(Y, 2)
    lazy, eager = (model.predict_distribution(own) for own in (twice, twice.compute()))
    assert_allclose(lazy.std.compute(), eager.std)
    for name, argument in {"quantile": [0.2], "cdf": 1.0, "log_density": y, "crps": y}.items():
        assert_allclose(getattr(lazy, name)(argument).compute(), getattr(eager, name)(argument))
    draws = lazy.sample(1, random_state=0).compute()
    assert_array_equal(draws, lazy.sample(1, random_state=0).compute())
    assert len(np.unique(draws)) == len(y)
    assert stats.kstest(eager.cdf(draws), "uniform").pvalue > 0.01
    model = LinearClassifier().fit(X, LABELS)
    lazy, eager = (model.predict_distribution(own) for own in (twice, twice.compute()))
    assert_allclose(lazy.interval(0.5).compute(), eager.interval(0.5))
