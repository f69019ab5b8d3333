"""Linear classifiers with few rows for each weight, or with columns that are nearly always zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from natfit import AutoClassifier, LinearClassifier


def word_counts(rows, words=2500, topics=4):
    rng = np.random.default_rng(0)
    rates = softmax(rng.normal(size=(topics, words)) - 0.7 * np.log(np.arange(words) + 5), axis=1)
    y = rng.integers(topics, size=rows)
    return csr_array(rng.multinomial(15, rates[y]).astype(float)), y


@pytest.mark.parametrize("model", [LinearClassifier(), AutoClassifier(time_budget=0, cv=2)])
def test_word_counts_get_the_loss_of_the_best_decay(model):
    X, y = word_counts(4000)
    peers = (LogisticRegression(C=C).fit(X[:1000], y[:1000]) for C in (0.1, 0.3, 1, 3, 10))
    best = min(log_loss(y[1000:], peer.predict_proba(X[1000:])) for peer in peers)
    model.fit(X[:1000], y[:1000])
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < 1.03 * best


def test_a_decay_that_held_out_rows_chose_gives_the_same_fit_again():
    X, y = word_counts(600)
    model = LinearClassifier().fit(X, y)
    again = LinearClassifier(model.weight_decay_).fit(X, y)
    assert_allclose(model.predict_proba(X), again.predict_proba(X), atol=2e-3)


def test_torch_chooses_the_same_decay():
    X, y = word_counts(150, words=600)
    host, device = (LinearClassifier(device=name).fit(X, y) for name in ("cpu", "torch"))
    assert device.weight_decay_ == pytest.approx(host.weight_decay_, rel=0.1)


def test_moderation_does_no_harm_to_many_classes_on_few_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=5000)
    X = 0.3 * rng.normal(size=(6, 60))[y] + rng.normal(size=(5000, 60))
    model = LinearClassifier().fit(X[:300], y[:300])
    plain = LinearClassifier(model.weight_decay_).fit(X[:300], y[:300])
    moderated, unmoderated = (log_loss(y[300:], m.predict_proba(X[300:])) for m in (model, plain))
    assert moderated < 1.01 * unmoderated


def test_rare_standardised_columns_converge_in_few_steps():
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=6000)
    X = rng.normal(size=(8, 420))[y] / 4 + rng.normal(size=(6000, 420))
    X[:, 60:] = rng.exponential(size=(6000, 360)) * (rng.random((6000, 360)) < 0.002)
    model = LinearClassifier(1.0, max_iter=150).fit(X, y)
    assert model.stop_reason_.startswith("converged")
