"""How training starts, goes on and stops, and that it repeats exactly."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import log_loss

from natfit import AutoClassifier, LinearClassifier, NetClassifier, NetRegressor


def table(rows=400):
    X = np.random.default_rng(0).uniform(-1, 1, size=(rows, 2))
    return X, np.digitize(np.hypot(*X.T), [0.6, 0.9])


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X, return_std=True)


def test_the_same_input_gives_the_same_model_and_progress_only_rises(kind):
    (X, y), done = table(60), []
    watched = kind(verbose=lambda fraction, _: done.append(fraction)).fit(X, y)
    assert_array_equal(answers(watched, X), answers(kind().fit(X, y), X))
    assert done == sorted(done)
    assert 0 <= done[0] < done[-1] <= 1
    assert {"step", "seconds", "objective"} <= set(watched.history_[-1])
    assert watched.stop_reason_


@pytest.mark.parametrize("seed", range(3))
def test_one_epoch_learns_a_rare_class(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, 4))
    chances = 1 / (1 + np.exp(4 - 2 * X[:, 0]))
    y = rng.random(6000) < chances
    model = NetClassifier((128, 128), epochs=1).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < 1.1 * log_loss(y, chances)


def test_torch_fits_as_numpy_does(kind):
    X, y = table(60)
    wanted = answers(kind().fit(X, y), X)
    assert_allclose(answers(kind(device="torch").fit(X, y), X), wanted, atol=0.02)


def test_another_seed_gives_another_network():
    X, y = table(60)
    first, second = (NetClassifier((8,), epochs=3, random_state=s).fit(X, y) for s in (1, 2))
    assert not np.allclose(first.predict_proba(X), second.predict_proba(X))


def test_a_fit_that_runs_out_of_steps_says_so():
    model = LinearClassifier(max_iter=2).fit(table()[0], table()[0] @ [1, 2] > 0)
    assert model.n_iter_ == 2
    assert "max_iter" in model.stop_reason_


def test_a_given_number_of_epochs_is_run():
    model = NetClassifier((8,), epochs=7, batch_size=50).fit(*table())
    assert model.n_iter_ == model.history_[-1]["step"] == 7


def test_a_spent_time_budget_still_gives_a_model():
    X = table()[0]
    assert AutoClassifier(time_budget=0).fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.95


def test_validation_rows_stop_a_network_before_it_learns_the_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 20))
    y = X[:, 0] + rng.logistic(size=500) > 0
    options = {"hidden": (32,), "weight_decay": 1e-3, "epochs": 60}
    stopped = NetClassifier(**options).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    unstopped = NetClassifier(**options).fit(X[:200], y[:200])
    best = min(stopped.history_, key=lambda record: record["validation"])
    first, second = (log_loss(y[200:], m.predict_proba(X[200:])) for m in (stopped, unstopped))
    assert stopped.n_iter_ == best["step"] < 60
    assert first < second


def test_validation_rows_may_be_a_frame_in_another_order():
    X, y = table()
    X, y = pd.DataFrame(X, columns=["a", "b"]), np.array(["in", "on", "out"])[y]
    model = NetClassifier((32,)).fit(X[:300], y[:300], X_val=X[300:][["b", "a"]], y_val=y[300:])
    assert model.score(X[300:], y[300:]) > 0.8


@pytest.mark.parametrize("net", [NetClassifier, NetRegressor])
def test_a_warm_start_goes_on_from_the_last_fit(net, device):
    X, y = table()
    model = net((16,), epochs=8, warm_start=True, device=device)
    scores = [model.fit(X, y).score(X, y) for _ in range(5)]
    assert scores[-1] > scores[0]
    assert model.set_params(warm_start=False).fit(X, y).score(X, y) == scores[0]


def test_a_warm_start_cannot_change_the_shape():
    model = NetClassifier((8,), epochs=1, warm_start=True).fit(*table())
    with pytest.raises(ValueError, match="hidden"):
        model.set_params(hidden=(9,)).fit(*table())


@pytest.mark.parametrize("optimizer", ["momentum", "conjugate_gradient", "natural_gradient"])
@pytest.mark.parametrize("net", [NetClassifier, NetRegressor])
def test_a_stream_of_small_batches_is_learnt(net, optimizer):
    X = table(3200)[0]
    y = X[:, 0] * X[:, 1] > 0 if net is NetClassifier else X[:, 0] * X[:, 1]
    model = net((32,), optimizer=optimizer)
    for rows in np.split(np.arange(3000), 100):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[3000:], y[3000:]) > 0.8
    assert len(model.history_) == 100


def test_a_stream_may_begin_with_one_row():
    X = table(300)[0]
    y, model = 100 + 10 * X[:, 0], NetRegressor((16,))
    for rows in np.split(np.arange(300), range(1, 300, 5)):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.5


def test_a_streams_error_bars_do_not_depend_on_the_size_of_its_last_batch():
    X = table(2000)[0]
    y, model = X[:, 0] + np.random.default_rng(1).normal(size=2000), NetRegressor((16,))
    for rows in np.split(np.arange(2000), [*range(100, 2000, 100), 1997]):
        model.partial_fit(X[rows], y[rows])
    assert np.median(model.predict(X, return_std=True)[1]) == pytest.approx(1, abs=0.3)


def test_a_stream_may_declare_classes_and_fill_columns_that_come_later():
    X, model = sparse.csr_array(np.eye(6)[np.arange(60) % 6]), NetClassifier((16,))
    y = np.array(list("abcdef"))[np.arange(60) % 6]
    model.partial_fit(X[:2], y[:2], classes=list("fedcba"))
    for _ in range(20):
        model.partial_fit(X, y)
    assert model.score(X, y) == 1
    with pytest.raises(ValueError, match="'z'"):
        model.partial_fit(X[:1], ["z"])


def test_a_pickled_stream_goes_on_as_the_original_does():
    X, y = table()
    model = NetClassifier((8,)).partial_fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(answers(copy.partial_fit(X, y), X), answers(model.partial_fit(X, y), X))


def test_a_few_more_rows_do_not_undo_a_fit():
    X, y = table()
    model = NetClassifier((32,), cv=2).fit(X, y)
    before = model.score(X, y)
    for start in range(0, 50, 10):
        model.partial_fit(X[start : start + 10], y[start : start + 10])
    assert model.score(X, y) > before - 0.1


def test_a_warm_start_may_balance_its_classes():
    X, y = table()
    model = NetClassifier((16,), epochs=20, warm_start=True, class_weight="balanced")
    assert model.fit(X, y).fit(X, y).score(X, y) > 0.7
