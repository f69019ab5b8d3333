"""A default model holds nothing from which a training row can be rebuilt."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from scipy.sparse import csr_array

import natfit
from natfit import LinearClassifier, LinearRegressor, NetClassifier, NetRegressor

ROWS, COLUMNS = 40, 300


def markers(rows=ROWS, columns=COLUMNS, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(rows, columns)).astype(float)
    return X, X[:, :4].sum(axis=1) + rng.normal(size=rows)


def share_revealed(model, X, tmp_path):
    """The largest share of the rows' variance in a span of their own size that an array gives."""
    model.save(tmp_path / "model")
    rows, shares = (X - X.mean(axis=0)) / X.std(axis=0), [0]
    for array in load_file(tmp_path / "model").values():
        if array.ndim == 2 and len(array) % (COLUMNS + 1) == 0:
            for block in array.reshape(-1, COLUMNS + 1, array.shape[1]):
                left = np.linalg.svd(block[:COLUMNS], full_matrices=False)[0]
                shares += [np.sum((rows @ own) ** 2) for own in (left[:, :ROWS], left[:, -ROWS:])]
    return max(shares) / np.sum(rows**2)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor(),
        LinearRegressor("relevance"),
        LinearRegressor(0),
        LinearRegressor(1.0, uncertainty=True),
        LinearClassifier(),
        NetRegressor(),
        NetClassifier(),
        natfit.AutoRegressor(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("copies", [1, 10])
def test_a_wide_model_does_not_span_its_rows(model, copies, tmp_path):
    X, y = markers()
    y = np.digitize(y, [3, 5]) if hasattr(model, "predict_proba") else y
    model.fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert share_revealed(model, X, tmp_path) < 0.5  # A span at random would hold 0.13.


def test_rows_are_kept_only_when_asked(tmp_path):
    X, y = markers()
    kept, default = LinearRegressor(store_rows=True).fit(X, y), LinearRegressor().fit(X, y)
    assert share_revealed(kept, X, tmp_path) > 0.95
    assert kept.predictor_.holds_rows
    assert not default.predictor_.holds_rows
    from_half = LinearRegressor().fit(X[::2], y[::2])
    assert len(pickle.dumps(default)) - len(pickle.dumps(from_half)) < X[0].nbytes
    assert_allclose(default.predict(X), kept.predict(X))


def test_a_stream_of_few_rows_does_not_span_them(tmp_path):
    X, y = markers()
    assert share_revealed(NetRegressor().partial_fit(X, y), X, tmp_path) < 0.5


@pytest.mark.parametrize("factors", [0, 5], ids=["independent", "correlated"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_intervals_hold_on_wide_data(factors, form):
    rng, covered = np.random.default_rng(0), []
    for _ in range(10):
        X = rng.normal(size=(380, 200)) * (rng.random((380, 200)) < 0.3)
        X += (X != 0) * (rng.normal(size=(380, factors)) @ rng.normal(size=(factors, 200)))
        y = X @ rng.normal(size=200) / 5 + rng.normal(size=380)
        lower, upper = LinearRegressor().fit(form(X[:80]), y[:80]).predict_interval(form(X[80:])).T
        covered.append(np.mean((lower <= y[80:]) & (y[80:] <= upper)))
    assert 0.86 < np.mean(covered) < 0.95


def test_a_wide_classifier_loses_little_without_its_rows():
    X, y = markers(1080, 200)
    X[:, :50] += y[:, None] / 4
    y, losses = y > np.median(y), []
    for store_rows in (False, True):
        model = LinearClassifier(store_rows=store_rows).fit(X[:80], y[:80])
        losses.append(natfit.log_loss(y[80:], model.predict_proba(X[80:])))
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


@pytest.mark.parametrize("lone", ["level", "gap", "number"])
def test_a_feature_that_one_row_has_does_not_give_that_row_away(lone):
    rng = np.random.default_rng(0)
    numbers, first = rng.normal(size=(200, 8)), np.arange(200) == 0
    column = {
        "level": np.where(first, "z", np.tile(["a", "b"], 100)),
        "gap": np.where(first, np.nan, rng.normal(size=200)),
        "number": first * 1.0,
    }[lone]
    X, y = pl.DataFrame(numbers).with_columns(own=column), numbers.sum(1) + rng.normal(size=200)

    other = rng.normal(size=8)

    def likeness(model):
        member = model.predictor_.only_member
        gram = np.linalg.inv(member.covariance.root @ member.covariance.root.T)
        # The feature's own line, the constant's, and what the other features leave of that.
        lines = gram[-2, :8], gram[-1, :8], gram[-1, :8] - gram[8:-2, :8].sum(axis=0)
        return max(abs(np.corrcoef(own.round(6) + 1e-9 * other, numbers[0])[0, 1]) for own in lines)

    kept, default = LinearRegressor(store_rows=True).fit(X, y), LinearRegressor().fit(X, y)
    assert likeness(kept) > 0.99
    assert likeness(default) < 0.7
    errors = [own.summary()["std_error"] for own in (default, kept)]
    assert_allclose(errors[0][:-1], errors[1][:-1], rtol=0.03)
    assert default.summary()["note"][-1] == "one row"
    assert_allclose(*(own.predict_interval(X[1:]) for own in (default, kept)), atol=0.02)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_robust_covariance_keeps_no_trace_of_a_level_of_few_rows(rows):
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(200, 8)))
    X = X.with_columns(own=np.where(np.arange(200) < rows, "z", np.tile(["a", "b"], 100)))
    y, weights = rng.normal(size=200), rng.uniform(1, 5, 200)

    def line(**settings):
        model = LinearRegressor(**settings).fit(X, y, weights)
        return abs(model.predictor_.only_member.inference.covariance[0, -2]).max()

    assert line() < 1e-12 < 1e-4 < line(store_rows=True)


def test_a_few_clusters_covariance_does_not_span_the_row_that_is_a_cluster_alone():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 40)), rng.normal(size=400)
    groups = np.append(8, np.arange(399) % 8)
    features = np.c_[(X - X.mean(axis=0)) / X.std(axis=0), np.ones(400)]

    def share_in_span(**settings):
        model = LinearRegressor(**settings).fit(X, y, groups=groups)
        covariance = model.predictor_.only_member.inference.covariance[0]
        span = np.linalg.svd(features.T @ features @ covariance)[0][:, :9]
        return np.sum((features[0] @ span) ** 2) / np.sum(features[0] ** 2)

    assert share_in_span(store_rows=True) > 0.99
    assert share_in_span() < 0.5
