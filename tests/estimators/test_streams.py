"""`partial_fit` remembers what came before."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from natfit import NetClassifier, NetRegressor

X = np.random.default_rng(0).normal(size=(2000, 2))
NOISE = np.random.default_rng(1).normal(size=(2000, 2))
Y = X[:, 0] + NOISE[:, 0] / 2


def test_a_few_more_rows_leave_a_fits_error_bars_and_history():
    model = NetRegressor((16,), cv=2).fit(X[5:], Y[5:])
    before, epochs = model.predict(X, return_std=True)[1], model.history_[-1]["step"]
    model.partial_fit(X[:5], Y[:5])
    assert_allclose(model.predict(X, return_std=True)[1], before, rtol=0.1)
    assert model.n_iter_ == epochs + 1
    assert (np.diff([record["seconds"] for record in model.history_]) > 0).all()


def test_the_error_bars_narrow_as_rows_come():
    model, doubts = NetRegressor((16,), weight_decay=1), []
    for rows in np.split(np.arange(2000), 100):
        predictor = model.partial_fit(X[rows], Y[rows]).predictor_
        doubts.append(predictor.only_member.covariance.input_variances()[-1].sum())
    assert doubts[-1] < doubts[20] < doubts[0]


def test_each_target_has_its_own_noise():
    y, model = X + NOISE * [0.2, 2], NetRegressor((16,))
    for rows in np.split(np.arange(2000), 50):
        model.partial_fit(X[rows], y[rows])
    mean, std = model.predict(X, return_std=True)
    errors = np.sqrt(np.mean((mean - y) ** 2, axis=0))
    assert errors[1] > 5 * errors[0]
    assert_allclose(np.median(std, axis=0), errors, rtol=0.3)


def test_single_rows_do_not_stretch_the_known_range_to_zero():
    years, model = X + 2020, NetRegressor((8,))
    for rows in np.split(np.arange(100), [98, 99]):
        model.partial_fit(years[rows], Y[rows])
    assert_allclose(model.predictor_.calibrator.novelty.ranges.edges[0], years[:100].min(axis=0))


def test_a_changed_setting_takes_effect():
    loose, firm = (NetRegressor((8,), weight_decay=0.1).partial_fit(X, Y) for _ in range(2))
    firm.set_params(weight_decay=1e4)
    for model in [loose, firm] * 5:
        model.partial_fit(X, Y)
    assert firm.predict(X).std() < 0.8 * loose.predict(X).std()


def test_later_calls_may_not_change_the_classes_or_the_columns():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = NetClassifier((8,)).partial_fit(frame, 1 * (Y > 0), [0, 1])
    with pytest.raises(ValueError, match="classes cannot change"):
        model.partial_fit(frame, 1 * (Y > 0), [0, 1, 2])
    with pytest.raises(ValueError, match="'c'"):
        model.partial_fit(frame.assign(c=0), 1 * (Y > 0))


def test_declared_categories_may_come_later():
    codes = np.arange(300) % 3
    frame = pd.DataFrame({"site": pd.Categorical.from_codes(codes, ["a", "b", "c"])})
    model = NetClassifier((8,)).partial_fit(frame[:1], codes[:1], [0, 1, 2])
    for _ in range(10):
        model.partial_fit(frame, codes)
    assert model.score(frame, codes) == 1
