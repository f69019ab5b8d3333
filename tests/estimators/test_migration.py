"""Habits from scikit-learn work, or are met with advice."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import RFE

from natfit import AutoClassifier, LinearClassifier, LinearRegressor, NetClassifier

X = np.random.default_rng(0).normal(size=(300, 3))
Y = np.digitize(X[:, 1] + np.random.default_rng(1).normal(size=300), [-1, 1])


@pytest.mark.parametrize(
    ("kind", "given", "advice"),
    [
        (LinearClassifier, {"C": 1, "solver": "saga"}, "weight_decay=1/C.*no solver"),
        (LinearRegressor, {"alpha": 1}, "weight_decay=alpha"),
        (NetClassifier, {"hidden_layer_sizes": (3,), "max_iter": 9}, "Use hidden.*epochs"),
        (AutoClassifier, {"C": 1}, "nothing to tune"),
    ],
)
def test_a_foreign_argument_is_met_with_advice(kind, given, advice):
    with pytest.raises(TypeError, match=advice):
        kind(**given)
    with pytest.raises(ValueError, match=advice):
        kind().set_params(**given)


def test_a_subclass_may_take_such_an_argument():
    class Familiar(LinearClassifier):
        def __init__(self, C=1.0):
            self.C = C

    assert Familiar(C=2).set_params(C=3).C == 3


def test_a_foreign_attribute_is_met_with_advice():
    with pytest.raises(AttributeError, match="weight_decay_"):
        _ = LinearClassifier().fit(X, Y).C_


def test_a_networks_loss_curve_is_per_row():
    model = NetClassifier((8,), weight_decay=0, epochs=12).fit(X, Y)
    loss = -model.predict_log_proba(X)[np.arange(300), Y].mean()
    assert model.loss_curve_[0] > model.loss_ == pytest.approx(loss, rel=0.03)


def test_relevance_selects_among_columns_with_gaps():
    gappy = np.where(np.arange(900).reshape(300, 3) % 7, X, np.nan)
    model = LinearClassifier("relevance")
    selector = RFE(model, n_features_to_select=1, importance_getter=lambda m: 1 / m.weight_decay_)
    assert selector.fit(gappy, Y).support_.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("rows", "advice"), [(["good film", "bad film"], "word counts"), ([{"a": 1}] * 2, "frame")]
)
def test_a_list_that_is_no_table_is_met_with_advice(rows, advice):
    with pytest.raises(ValueError, match=advice):
        LinearClassifier().fit(rows, [0, 1])


def test_an_arrow_column_may_be_the_target():
    labels = np.array(["a", "b", "c"])[Y]
    model = LinearClassifier().fit(X, pa.table({"y": labels})["y"])
    assert_array_equal(model.predict(X), LinearClassifier().fit(X, labels).predict(X))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_prediction_is_the_likeliest_class_far_from_the_data_too(classifier, classes):
    model, far = classifier().fit(X[:60], Y[:60] % classes), X * np.arange(300)[:, None] / 20
    assert_array_equal(model.predict(far), model.predict_proba(far).argmax(axis=1))


@pytest.mark.parametrize("rows", [5, 300])
def test_sparse_predictions_are_the_product_with_the_coefficients(rows):
    dense = np.c_[X[:, 0], np.zeros(300), X[:, 1:] * (X[:, 1:] > 1), X[:, 0] ** 2]
    model = LinearRegressor().fit(sparse.csr_array(dense), Y)
    dense[:, 1], dense[3, 2] = 7, np.nan  # A column that was empty, and a gap in a sparse one.
    wanted = np.nan_to_num(dense[:rows]) @ model.coef_ + model.intercept_
    assert_allclose(model.predict(sparse.csr_array(dense[:rows])), wanted)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_long_frame_is_read_as_its_pieces_are(library):
    codes = np.arange(6000) % 7
    text = [None if code == 3 else "abcdefg"[code] for code in codes]
    frame = library.DataFrame({"x": np.arange(6000), "text": text})
    model = LinearRegressor().fit(frame, codes**2)
    assert_allclose(model.predict(frame), codes**2, atol=1e-3)
    assert_allclose(model.predict(frame[:50]), codes[:50] ** 2, atol=1e-3)
