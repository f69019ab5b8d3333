"""The estimators keep scikit-learn's contract, and work inside its tools."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import natfit

# Relative weights are rescaled to mean 1, and minibatches differ once rows are repeated.
WEIGHTS_AGAINST_REPEATS = {
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
}


def signs(rows=120):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("estimator", "excused"),
    [
        (natfit.LinearClassifier(weight_kind="frequency"), set()),
        (natfit.LinearRegressor(weight_kind="frequency"), set()),
        (natfit.LinearClassifier(), WEIGHTS_AGAINST_REPEATS),
        (natfit.LinearRegressor(), WEIGHTS_AGAINST_REPEATS),
        (natfit.NetClassifier((16,), epochs=8, early_stopping=True, cv=2), WEIGHTS_AGAINST_REPEATS),
        (natfit.NetRegressor((16,), epochs=8, early_stopping=True, cv=2), WEIGHTS_AGAINST_REPEATS),
        # The checks make hundreds of fits. With no time, a blend holds its linear members only.
        (natfit.AutoClassifier(time_budget=0, cv=2), WEIGHTS_AGAINST_REPEATS),
        (natfit.AutoRegressor(time_budget=0, cv=2), WEIGHTS_AGAINST_REPEATS),
    ],
    ids=lambda value: "" if isinstance(value, set) else repr(value),
)
def test_check_estimator_passes(estimator, excused):
    results = check_estimator(estimator, on_fail=None)
    failures = [
        f"{result['check_name']}: {result['exception']!r}"
        for result in results
        if result["status"] == "failed" and result["check_name"] not in excused
    ]
    assert len(results) > 40
    assert not failures, "\n".join(failures)


def test_a_pipeline_scores_under_cross_validation():
    pipeline = make_pipeline(PolynomialFeatures(2), natfit.LinearClassifier())
    assert cross_val_score(pipeline, *signs(), cv=3).min() > 0.85


def test_a_grid_search_runs_in_two_processes():
    pipeline = make_pipeline(PolynomialFeatures(2), natfit.LinearClassifier())
    grid = {"linearclassifier__weight_decay": [1e4, 0.1]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, n_jobs=2).fit(*signs())
    assert search.best_params_ == {"linearclassifier__weight_decay": 0.1}


def test_a_pickled_model_predicts_the_same(kind):
    X, y = signs(60)
    model = kind().fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    method = "predict_proba" if is_classifier(model) else "predict"
    np.testing.assert_array_equal(getattr(copy, method)(X), getattr(model, method)(X))


def test_a_clone_keeps_its_optimiser_and_forgets_its_fit():
    rule = natfit.Momentum(momentum=0.5)
    twin = clone(natfit.LinearClassifier(1.0, optimizer=rule).fit(*signs()))
    assert twin.optimizer == rule
    assert not hasattr(twin, "coef_")
