"""The evidence, and the weight decay that it chooses, against closed forms and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.special import betaln, expit, log_softmax, softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import BayesianRidge

from natfit import LinearClassifier, LinearRegressor, NetClassifier, NetRegressor


def line(rows=80, columns=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.5, 3, columns) + 0.5
    return X, X[:, :6] @ rng.normal(size=6) + 3 * rng.normal(size=rows)


def classes(count, rows=150, columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 0.5
    return X, (X[:, :4] @ rng.normal(size=(4, count)) + rng.gumbel(size=(rows, count))).argmax(1)


def noise_and_count(model, X, y):
    """MacKay's 1/β and γ for a regression on raw columns, by dense algebra."""
    centred = X - X.mean(axis=0) * model.fit_intercept
    spectrum = np.linalg.eigvalsh(centred.T @ centred)
    gamma = np.sum(spectrum / (spectrum + model.weight_decay_))
    return np.sum((y - model.predict(X)) ** 2) / (len(y) - gamma - model.fit_intercept), gamma


@pytest.mark.parametrize("shape", [(80, 6), (500, 30)])
@pytest.mark.parametrize("optimizer", ["auto", "momentum", "conjugate_gradient"])
def test_regression_matches_bayesian_ridge(shape, optimizer, device):
    X, y = line(*shape)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    wanted = BayesianRidge(**flat, fit_intercept=False, compute_score=True, tol=1e-12).fit(X, y)
    options = {"standardize": False, "fit_intercept": False, "optimizer": optimizer}
    model = LinearRegressor(**options, device=device).fit(X, y)
    errors = np.sqrt(np.diag(wanted.sigma_))
    assert_allclose((model.coef_ - wanted.coef_) / errors, 0, atol=0.01)
    assert_allclose(model.weight_decay_, wanted.lambda_ / wanted.alpha_, 1e-3)
    assert_allclose(model.log_evidence_, wanted.scores_[-1], atol=1e-3)
    assert_allclose(model.predict(X, return_std=True)[1], wanted.predict(X, True)[1], 1e-3)


@pytest.mark.parametrize("shape", [(80, 6), (40, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weight_decay", ["evidence", 200.0])
def test_regression_evidence_matches_the_closed_form(shape, intercept, weight_decay):
    X, y = line(*shape)
    options = {"standardize": False, "fit_intercept": intercept, "uncertainty": True}
    model = LinearRegressor(weight_decay, **options).fit(X, y)
    noise, gamma = noise_and_count(model, X, y)
    covariance = noise * (np.eye(len(y)) + X @ X.T / model.weight_decay_)
    # Integrating the intercept out leaves the density of y's contrasts, over √n.
    basis = null_space(np.ones((1, len(y)))) if intercept else np.eye(len(y))
    wanted = multivariate_normal(cov=basis.T @ covariance @ basis).logpdf(y @ basis)
    assert model.effective_parameters_ == pytest.approx(gamma, rel=1e-4)
    assert model.log_evidence_ == pytest.approx(wanted - intercept * np.log(len(y)) / 2, abs=2e-3)


def test_regression_stops_at_mackays_fixed_point():
    X, y = line()
    model = LinearRegressor(standardize=False).fit(X, y)
    noise, gamma = noise_and_count(model, X, y)
    assert model.weight_decay_ == pytest.approx(gamma * noise / np.sum(model.coef_**2), rel=1e-3)


@pytest.mark.parametrize("shape", [(150, 4), (30, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize("count", [2, 3])
def test_classification_evidence_is_laplaces_approximation(count, shape, device):
    X, y = classes(count, *shape)
    model = LinearClassifier(standardize=False, device=device).fit(X, y)
    inputs, decay = np.c_[X, np.ones(len(X))], model.weight_decay_
    logits = X @ model.coef_.T + model.intercept_
    if count == 2:
        logits, basis = np.c_[np.zeros(len(X)), logits], np.array([[0.0], [1.0]])
    else:
        basis = null_space(np.ones((1, count)))
    p = softmax(logits, axis=1)
    doubts = basis.T @ (p[:, :, None] * (np.eye(count) - p[:, None, :])) @ basis
    size = (count - 1) * inputs.shape[1]
    fisher = np.einsum("nab,ni,nj->aibj", doubts, inputs, inputs, optimize=True).reshape(size, -1)
    precision = np.tile(np.append(np.full(X.shape[1], decay), 0), count - 1)
    posterior, squares = fisher + np.diag(precision), np.sum(model.coef_**2)
    penalised = np.count_nonzero(precision)
    gamma = penalised - precision @ np.diag(np.linalg.inv(posterior))
    fit = log_softmax(logits, axis=1)[np.arange(len(y)), y].sum()
    occam = penalised * np.log(decay) - decay * squares - np.linalg.slogdet(posterior)[1]
    wanted = fit + (occam + (count - 1) * np.log(2 * np.pi)) / 2
    assert model.log_likelihood_ == pytest.approx(fit, rel=1e-5)
    assert model.effective_parameters_ == pytest.approx(gamma, rel=2e-3)
    assert model.log_evidence_ == pytest.approx(wanted, abs=0.01)
    if shape[0] > shape[1]:
        assert decay == pytest.approx(gamma / squares, rel=0.02)


def test_moderation_follows_the_posterior_of_the_logit():
    X, y = classes(2, rows=40)
    model, new = LinearClassifier().fit(X, y), 3 * X
    inputs = np.c_[np.ones(len(X)), new]
    weights, seen = model.summary()["shrunk"], np.c_[np.ones(len(X)), X]
    chances, logits = expit(seen @ weights), inputs @ weights
    prior = np.diag([0, *model.weight_decay_ * X.var(axis=0)])
    covariance = np.linalg.inv((seen.T * chances * (1 - chances)) @ seen + prior)
    variances = np.einsum("ni,ij,nj->n", inputs, covariance, inputs)
    wanted = logits / np.sqrt(1 + np.pi * variances / 8)
    assert_allclose(model.decision_function(new), wanted, 1e-6)
    assert_allclose(model.predict_proba(new)[:, 1], expit(wanted), 1e-6)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("count", [0, 2, 4], ids=["regression", "logistic", "softmax"])
def test_refitting_at_the_chosen_decay_gives_the_same_coefficients(count, standardize):
    kind, (X, y) = (LinearClassifier, classes(count)) if count else (LinearRegressor, line())
    first = kind(standardize=standardize).fit(X, y)
    again = kind(first.weight_decay_, standardize=standardize).fit(X, y).summary()
    assert_allclose(
        (again["shrunk"] - first.summary()["shrunk"]) / again["std_error"], 0, atol=0.02
    )


@pytest.mark.parametrize("kind", [LinearClassifier, LinearRegressor])
def test_the_chosen_decay_has_more_evidence_than_its_neighbours(kind):
    X, y = classes(3) if kind is LinearClassifier else line()
    best = kind().fit(X, y)
    others = [kind(best.weight_decay_ * factor).fit(X, y).log_evidence_ for factor in (0.3, 3)]
    assert best.log_evidence_ > max(others)


@pytest.mark.parametrize("kind", [LinearClassifier, LinearRegressor])
def test_the_decay_is_capped_where_the_data_hold_no_signal(kind):
    X = np.tile([[0.0], [0.0], [1.0], [1.0]], (40, 1))
    model = kind().fit(X, np.tile([0, 1], 80))
    assert 1e3 < model.weight_decay_ < np.inf
    assert_allclose(model.coef_, 0, atol=1e-6)


@pytest.mark.parametrize("kind", [LinearClassifier, LinearRegressor, NetClassifier, NetRegressor])
def test_irrelevant_columns_fade_under_relevance(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6))
    y = 2 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=400)
    options = {"hidden": (16,), "epochs": 60} if "Net" in kind.__name__ else {}
    model = kind(weight_decay="relevance", **options)
    decays = model.fit(X, y > 0 if "Classifier" in kind.__name__ else y).weight_decay_
    assert decays.shape == (6,)
    assert decays[2:].min() > 5 * decays[:2].max()


def test_a_networks_evidence_prefers_a_sensible_decay_to_extreme_ones():
    X, y = classes(3, rows=300)
    models = [NetClassifier((16,), weight_decay=d, epochs=40).fit(X, y) for d in (1e-3, 3, 1e4)]
    loose, sensible, tight = (model.log_evidence_ for model in models)
    counts = [model.effective_parameters_ for model in models]
    assert sensible > max(loose, tight)
    assert 5 * 16 + 17 * 3 > counts[0] > counts[1] > counts[2] >= 0


def test_the_posterior_of_softmax_on_wide_data_is_exact():
    X, y = classes(3, 30, 300)
    model = LinearClassifier(5.0, standardize=False, uncertainty=True, store_rows=True).fit(X, y)
    inputs, p = np.c_[np.ones(30), X], model.predict_proba(X)
    basis = null_space(np.ones((1, 3)))
    doubts = basis.T @ (p[:, :, None] * (np.eye(3) - p[:, None, :])) @ basis
    fisher = np.einsum("nab,ni,nj->aibj", doubts, inputs, inputs, optimize=True).reshape(602, -1)
    covariance = np.linalg.inv(fisher + np.diag(np.tile([0] + [5.0] * 300, 2)))
    predictor, odds = model.predictor_, np.array([-1.0, 1, 0])
    new = np.random.default_rng(1).normal(size=(20, 300))
    gradients = np.kron(odds @ basis, np.c_[np.ones(20), new])

    def variances(chunk):
        return predictor.only_member.posterior(chunk)[1](np.tile(odds, (len(chunk.rows), 1)))

    found = np.concatenate(predictor.chunks(predictor.encoding.table(new)).each(variances))
    assert_allclose(found, np.vecdot(gradients @ covariance, gradients), 1e-4)


def test_a_model_of_the_intercept_alone_has_an_evidence():
    y, ones = np.arange(200) % 4 == 0, np.ones((200, 1))
    # Under a flat prior on the log odds, the evidence is the beta function of the two counts.
    assert LinearClassifier().fit(ones, y).log_evidence_ == pytest.approx(betaln(50, 150), abs=0.01)
    assert not hasattr(LinearClassifier(0).fit(ones, y), "log_evidence_")
