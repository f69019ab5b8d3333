"""On many rows, a model takes a quicker route, which must give what few rows do."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import natfit
from natfit.kernels import engine_direct, engine_features
from natfit.posterior import term_priors
from natfit.predictor import Calibrator, NetworkMember

ROWS, PIECE = 10_001, 700

pytestmark = pytest.mark.filterwarnings("ignore::natfit.UnfamiliarRowsWarning")


@pytest.fixture
def kernels_used(monkeypatch):
    used = set()
    for name in ("squared_lengths", "contrast_variances", "are_plain", "add_moments"):
        own = getattr(engine_direct, name)
        spy = lambda *arguments, name=name, own=own: used.add(name) or own(*arguments)  # noqa: E731
        monkeypatch.setattr(engine_direct, name, spy)
    return used


def in_pieces(predict, X):
    return np.concatenate([predict(X[start : start + PIECE]) for start in range(0, ROWS, PIECE)])


def numbers(classes):
    """Correlated columns in their own units, and labels."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(ROWS, 6))
    scores = factors @ rng.normal(size=(6, classes)) + rng.gumbel(size=(ROWS, classes))
    return (factors @ rng.normal(size=(6, 6)) + 3) * np.geomspace(0.01, 100, 6), scores.argmax(1)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_dense_probabilities(classes, has_gaps, kernels_used):
    X, y = numbers(classes)
    X[::9, 1] = np.nan if has_gaps else X[::9, 1]
    model = natfit.LinearClassifier().fit(X[:300], y[:300])
    X[5] *= 1e6
    X[7, 2] = np.nan
    assert_allclose(model.predict_proba(X), in_pieces(model.predict_proba, X), rtol=0, atol=1e-6)
    assert kernels_used == {"squared_lengths" if classes == 2 else "contrast_variances"}


def test_a_regressions_intervals(kernels_used):
    X, y = numbers(5)
    model = natfit.LinearRegressor().fit(X[:30], np.c_[y, y % 2][:30])
    assert_allclose(model.predict_interval(X), in_pieces(model.predict_interval, X), atol=1e-6)
    assert kernels_used == {"squared_lengths"}


def test_columns_that_nearly_repeat_keep_their_digits():
    X, y = numbers(5)
    X[:, 1] = X[:, 0] + 1e-7 * np.random.default_rng(1).normal(size=ROWS)
    model = natfit.LinearRegressor(weight_decay=0).fit(X[:30], y[:30])
    assert_allclose(model.predict_interval(X), in_pieces(model.predict_interval, X), atol=1e-6)


def counts(classes, width):
    """Words by Zipf's law, of which the first few are in most rows, and labels."""
    rng = np.random.default_rng(0)
    words = (width ** rng.random((ROWS, 12))).astype(int).ravel()
    X = sparse.csr_array((np.ones(len(words)), (np.arange(len(words)) // 12, words)), (ROWS, width))
    scores = X[:, :20] @ rng.normal(size=(20, classes)) / 4 + rng.gumbel(size=(ROWS, classes))
    return X, scores.argmax(axis=1)


@pytest.mark.parametrize(("classes", "width"), [(2, 20_000), (3, 20_000), (2, 60)])
def test_sparse_probabilities(classes, width, kernels_used):
    X, y = counts(classes, width)
    model = natfit.LinearClassifier().fit(X[:2000], y[:2000])
    model.predictor_ = model.predictor_.calibrated(moderation=1.0)
    for given in (X, X.astype(np.int64)):
        expected = in_pieces(model.predict_proba, given)
        assert_allclose(model.predict_proba(given), expected, rtol=0, atol=1e-7)
        assert (model.predict(given) == expected.argmax(axis=1)).all()
    assert kernels_used == {"are_plain", "add_moments"}


def test_odd_sparse_entries_are_still_seen():
    X, y = counts(2, 60)
    model = natfit.LinearRegressor().fit(X[:2000], y[:2000])
    expected, first = model.predict(X, return_std=True), X.indptr[9000]

    def changed(part, value):
        own = X.copy()
        getattr(own, part)[first] = value
        return own

    halves = sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    assert_allclose(model.predict(halves, return_std=True), expected, atol=1e-9)
    assert X.indices[first] == 1  # A column that is mostly filled.
    for value, words in ((1e4, "far outside"), (np.nan, "a gap where")):
        with pytest.warns(natfit.UnfamiliarRowsWarning, match=f"1 row has .*{words}"):
            assert np.isfinite(model.predict(changed("data", value))).all()
    with pytest.raises(ValueError, match="infinite in column 1, row 9000"):
        model.predict(changed("data", np.inf))
    for column in (-1, 60):
        with pytest.raises(ValueError, match="indices"):
            model.predict(changed("indices", column))


@pytest.mark.parametrize("levels", [0, 40, 900])
def test_a_network_on_ramps(levels, monkeypatch):
    (X, y), rng = numbers(3), np.random.default_rng(1)
    X[::7, 0], X[:, 1], X[:, 2] = np.nan, X[:, 1] > X[0, 1], np.round(X[:, 2] / X[:, 2].std())
    X[::5, 1] = np.nan  # It has a flag for its gaps, and no ramps.
    X[:, 5] = rng.integers(levels, size=ROWS) if levels else X[:, 5]
    model = natfit.NetClassifier((16, 8), epochs=1, categorical=[5] * bool(levels))
    predictor = model.fit(X[:3000], y[:3000]).predictor_
    table = predictor.encoding.table(X)
    features = predictor.only_member.features.binned(np.sort(table.numbers[:3000], axis=0), 24)
    network = replace(predictor.only_member.network, inputs=features.width)
    member = NetworkMember(features, network, network.initial_weights(rng, 10))
    predictor = replace(predictor, members=[member], calibrator=Calibrator())
    expected, calls, hats = in_pieces(predictor.probabilities, X), [], engine_features.hats
    monkeypatch.setattr(engine_features, "hats", lambda *own: calls.append(hats(*own)))
    assert_allclose(predictor.probabilities(X), expected, rtol=0, atol=2e-6)
    assert calls
    X[9000, 4] = np.inf
    with pytest.raises(ValueError, match="infinite in column 4, row 9000"):
        predictor.probabilities(X)


def test_a_sample_gives_the_variance_of_levels_that_all_the_rows_do(monkeypatch):
    rng, rows = np.random.default_rng(0), 60_000
    shares = np.arange(1, 41) ** -2.2  # The last levels have a dozen rows each.
    X = np.c_[rng.normal(size=rows), rng.choice(40, rows, p=shares / shares.sum())]
    y = X[:, 0] + rng.normal(size=40)[X[:, 1].astype(int)] + rng.logistic(size=rows) > 2
    whole = natfit.LinearClassifier(categorical=[1]).fit(X, y)
    monkeypatch.setattr(term_priors, "_MANY_ROWS", 0)
    sampled = natfit.LinearClassifier(categorical=[1]).fit(X, y)
    assert 0 < abs(sampled.weight_decay_[1] / whole.weight_decay_[1] - 1) < 2e-3


def test_a_long_frame_is_read_as_its_pieces_are():
    rng, rows = np.random.default_rng(0), 100_000
    kinds = pl.Series(["a", "b", "c"]).gather(rng.integers(3, size=rows))
    X = pl.DataFrame({"x": rng.normal(size=rows), "kind": kinds, "z": rng.normal(size=rows)})
    y = X["x"].to_numpy() - 2 * X["z"].to_numpy() + (kinds == "b").to_numpy()
    model = natfit.LinearRegressor(weight_decay=0).fit(X, y + rng.normal(size=rows) / 100)
    assert_allclose(model.predict(X), y, atol=1e-3)
    with pytest.warns(natfit.UnfamiliarRowsWarning, match=r"a gap .* 'kind' \(1\)"):
        model.predict(X.with_columns(kind=kinds.clone().scatter(7, None)))


def test_an_infinity_is_still_named():
    X, y = numbers(2)
    model = natfit.LinearClassifier().fit(X[:300], y[:300])
    X[9000, 4] = np.inf
    with pytest.raises(ValueError, match="infinite in column 4, row 9000"):
        model.predict_proba(X)
