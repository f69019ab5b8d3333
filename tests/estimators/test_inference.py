"""The summary is that of the fit without a prior, and says when the data cannot support one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import fractional_matrix_power
from scipy.sparse import csr_array
from statsmodels.miscmodels.ordinal_model import OrderedModel

import natfit
from natfit import LinearClassifier, LinearRegressor

FORMULA, ORDER = "y ~ x + z + g", ["Intercept", "x", "z", "g[T.b]", "g[T.c]"]


def study(rows=200, classes=0, effect=0.4):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": 5 + 2 * rng.normal(size=rows), "z": rng.normal(size=rows)})
    X["g"] = rng.choice(list("abc"), rows)
    y = effect * (X["x"] - 5 + (X["g"] == "b")) + rng.logistic(size=rows)
    return X, np.digitize(y, np.linspace(-2, 2, classes + 1)[1:-1]) if classes else y


def reference(X, y, classes=0, **options):
    if classes == 0:
        return smf.ols(FORMULA, X.assign(y=y)).fit(**options)
    kind = smf.logit if classes == 2 else smf.mnlogit
    return kind(FORMULA, X.assign(y=y)).fit(disp=0, tol=1e-12, **options)


def ordered(values):
    return values.loc[ORDER].to_numpy().T.ravel()


def kind_for(classes):
    return LinearClassifier if classes else LinearRegressor


@pytest.mark.parametrize("decay", ["evidence", "relevance", 300.0])
@pytest.mark.parametrize("effect", [0, 0.4])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_any_prior_gives_the_classical_summary(classes, effect, decay, device):
    X, y = study(classes=classes, effect=effect)
    model, wanted = kind_for(classes)(decay, device=device).fit(X, y), reference(X, y, classes)
    table, tol = model.summary(), 0.03 if classes else 1e-7
    assert_allclose((table["estimate"] - ordered(wanted.params)) / table["std_error"], 0, atol=tol)
    assert_allclose(table["std_error"], ordered(wanted.bse), tol)
    assert_allclose(table["p_value"], ordered(wanted.pvalues), atol=tol)
    assert_allclose(np.diag(model.covariance_), table["std_error"] ** 2)
    if classes < 3:
        assert_allclose(table["shrunk"][1:3], model.coef_.ravel()[:2])
    assert "model's own" in repr(table)


def test_odds_ratios_are_the_summarys():
    model = LinearClassifier().fit(*study(classes=2))
    table, odds = model.summary(0.8), model.odds_ratios(0.8)
    for key in ("estimate", "lower", "upper", "shrunk"):
        assert_allclose(np.log(odds[key]), table[key])


def cr2(X, y, groups):
    """Bell and McCaffrey's standard errors and degrees of freedom, from their n × n matrices."""
    bread = np.linalg.inv(X.T @ X)
    maker, loadings = np.eye(len(X)) - X @ bread @ X.T, []
    for own in (groups == group for group in np.unique(groups)):
        adjust = fractional_matrix_power(maker[own][:, own], -0.5).real
        loadings.append(maker[:, own] @ adjust @ X[own] @ bread)
    omega = np.einsum("gnj,hnj->jgh", loadings, loadings)
    freedom = np.einsum("jgg->j", omega) ** 2 / (omega**2).sum(axis=(1, 2))
    return np.linalg.norm(y @ np.array(loadings), axis=0), freedom


def test_few_clusters_get_cr2_with_satterthwaites_freedom(device):
    X, y = study(120)
    X, groups = X[["x", "z"]], np.sqrt(np.arange(120)).astype(int)
    table = LinearRegressor(device=device).fit(X, y, groups=groups).summary()
    errors, freedom = cr2(sm.add_constant(X.to_numpy()), y.to_numpy(), groups)
    assert_allclose(table["std_error"], errors, 1e-6)
    reach = (table["upper"] - table["estimate"])[1:]
    assert_allclose(reach, (stats.t.ppf(0.975, freedom) * errors)[1:], 1e-6)
    assert "CR2, 11 groups" in repr(table)


@pytest.mark.parametrize("count", [50, 500])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_many_clusters_agree_with_statsmodels(classes, count, device):
    X, y = study(500, classes)
    X, y, groups = pd.concat([X] * 3), np.tile(y, 3), np.tile(np.arange(500) % count, 3)
    table = kind_for(classes)(device=device).fit(X, y, groups=groups).summary()
    wanted = reference(X, y, classes, cov_type="cluster", cov_kwds={"groups": groups})
    assert_allclose(table["std_error"], ordered(wanted.bse), 0.03)
    plain = kind_for(classes)(covariance="model").fit(X, y, groups=groups).summary()
    assert_allclose(plain["std_error"], ordered(reference(X, y, classes).bse), 0.02)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_robust_errors_agree_with_statsmodels_and_count_frequencies(classes, device):
    X, y = study(400, classes)
    counts, kind = np.arange(400) % 3, kind_for(classes)
    table = kind(covariance="robust", weight_kind="frequency", device=device).fit(X, y, counts)
    X, y = X.loc[X.index.repeat(counts)], np.repeat(np.asarray(y), counts)
    wanted = reference(X, y, classes, cov_type="HC0")
    assert_allclose(table.summary()["std_error"], ordered(wanted.bse), 0.03)
    repeated = kind(covariance="robust").fit(X, y).summary()
    assert_allclose(table.summary()["upper"], repeated["upper"], atol=1e-4)


@pytest.mark.parametrize("groups", [None, 40, 600])
def test_sparse_rows_and_several_targets_get_the_same_robust_errors(groups):
    rng = np.random.default_rng(0)
    X, y = (rng.random((1200, 60)) < 0.03) * 1.0, rng.normal(size=(1200, 2))
    beside = rng.uniform(1, 3, 1200), groups and np.arange(1200) % groups
    both = LinearRegressor().fit(csr_array(X), y, *beside).summary()["std_error"]
    assert_allclose(
        both[61:], LinearRegressor().fit(X, y[:, 1], *beside).summary()["std_error"], 0.03
    )


@pytest.mark.parametrize(
    ("settings", "weights", "method"),
    [
        ({}, [2, 2], "model's own"),
        ({}, [1, 2], "from robust"),
        ({"weight_kind": "frequency"}, [1, 2], "model's own"),
        ({"class_weight": {0: 3}}, [1, 1], "from robust"),
    ],
)
def test_unequal_relative_weights_make_the_errors_robust(settings, weights, method):
    model = LinearClassifier(**settings).fit(*study(classes=2), np.tile(weights, 100))
    assert method in repr(model.summary())


def notes(model):
    table = model.summary()
    withheld = np.isnan(table["lower"])
    assert (np.isnan(table["p_value"]) == withheld).all()
    assert [bool(own) for own in table["note"]] == withheld.tolist()
    return {name: own for name, own in zip(table["name"], table["note"], strict=True) if own}


@pytest.mark.parametrize("rows", [200, 30_000])
@pytest.mark.parametrize("level", ["a", "d"])
def test_a_level_with_no_events_loses_its_interval_and_spoils_no_other(level, rows):
    X, y = study(rows, 2)
    X.loc[:7, "g"], y[:8] = level + level, 0
    X["g"] = X["g"].replace({"aa": "0"})
    model = LinearClassifier().fit(X, y)
    lost = ["g=dd"] if level == "d" else ["intercept", "g=a", "g=b", "g=c"]
    assert notes(model) == dict.fromkeys(lost, "separation")
    wanted = reference(X[8:], y[8:], 2)
    assert_allclose(model.summary()["estimate"][1:3], wanted.params[["x", "z"]], atol=0.005)


@pytest.mark.parametrize(("rows", "classes"), [(200, 0), (200, 2), (20_000, 2)])
def test_aliased_columns_have_no_interval_but_their_sum_has(rows, classes):
    X, y = study(rows, classes)
    model = kind_for(classes)().fit(X.assign(again=X["x"], constant=1.0), y)
    assert notes(model) == {"x": "aliased", "again": "aliased"}
    assert "constant" not in model.summary()["name"]
    both, wanted = model.contrast({"x": 1, "again": 1}), reference(X, y, classes)
    assert_allclose([both["lower"][0], both["upper"][0]], wanted.conf_int().loc["x"], 0.02)


def test_whole_tables_that_cannot_be_supported_say_why():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 100)), rng.normal(size=80)
    wide = csr_array(rng.random((4000, 1100)) < 0.002) * 1.0
    cases = [
        ("wide data", LinearRegressor().fit(X, y)),
        ("wide data", LinearRegressor(0).fit(X[:, :79], y)),
        ("wide data", LinearRegressor(store_rows=True).fit(X, y)),
        ("separation", LinearClassifier().fit(X[:, :2], X[:, 0] > 0)),
        ("too few events", LinearClassifier().fit(X[:, :10], np.arange(80) < 4)),
        ("too few clusters", LinearRegressor().fit(X[:, :2], y, groups=np.arange(80) % 3)),
        ("approximate", LinearClassifier(9.0, uncertainty=True).fit(wide, np.arange(4000) % 4)),
        ("no likelihood", LinearClassifier(loss="squared_error").fit(X[:, :2], y > 0)),
    ]
    for reason, model in cases:
        assert all(reason in own for own in model.summary()["note"])
        assert np.isfinite(model.summary().get("shrunk", 0)).all()
        assert reason in model.summary()._repr_html_()


@pytest.mark.parametrize("count", [12, 400])
def test_an_effect_that_rests_on_one_group_has_no_interval(count):
    X, y = study(2400)
    groups = np.arange(2400) % count
    X["treated"] = np.where(groups == 0, "yes", "no")
    assert notes(LinearRegressor().fit(X, y, groups=groups)) == {"treated=yes": "too few clusters"}


@pytest.mark.parametrize("classes", [0, 2])
def test_a_contrast_matches_statsmodels(classes):
    X, y = study(classes=classes)
    model = kind_for(classes)(0).fit(X, y)
    table = model.contrast({"g=b": 1, "g=c": -1, "g=a": 5, "intercept": 0.5}, level=0.9)
    wanted = reference(X, y, classes).t_test("g[T.b] - g[T.c] + 0.5 * Intercept")
    assert table["name"] == ["g=b - g=c + 5 * g=a + 0.5 * intercept"]
    assert_allclose(np.c_[table["lower"], table["upper"]], wanted.conf_int(0.1), 1e-6)
    with pytest.raises(ValueError, match="'g' is not a row of the summary"):
        model.contrast({"g": 1})


@pytest.mark.parametrize("classes", [2, 3])
def test_marginal_effects_of_numbers_match_statsmodels(classes):
    X, y = study(classes=classes)
    table, wanted = (
        LinearClassifier(0).fit(X, y).marginal_effects(X),
        reference(X, y, classes).get_margeff(),
    )
    for key, values in {"estimate": wanted.margeff, "std_error": wanted.margeff_se}.items():
        assert_allclose(table[key].reshape(-1, 4)[:, :2].ravel(), values[2:].T.ravel(), 1e-4)


def test_the_marginal_effect_of_a_level_is_the_change_from_the_reference():
    X, y = study(classes=2)
    table, wanted = LinearClassifier(0).fit(X, y).marginal_effects(X), reference(X, y, 2)
    high, low = (wanted.predict(X.assign(g=level)).mean() for level in "ca")
    assert table["name"] == ["x", "z", "g=b", "g=c"]
    assert table["estimate"][3] == pytest.approx(high - low)
    X, y = study()
    line = LinearRegressor().fit(X, np.c_[y, y**2], groups=np.arange(200) % 20)
    slopes = np.arange(10) % 5 > 0
    for key in ("estimate", "upper"):
        assert_allclose(line.marginal_effects(X)[key], line.summary()[key][slopes], 1e-5)


@pytest.mark.parametrize("groups", [None, np.arange(200) % 20])
@pytest.mark.parametrize("classes", [0, 2])
def test_a_saved_model_has_the_same_summary(classes, groups, tmp_path):
    X, y = study(classes=classes)
    X.loc[0, "g"] = "rare"
    model = kind_for(classes)().fit(X, y, groups=groups)
    model.save(tmp_path / "model")
    assert repr(natfit.load(tmp_path / "model").summary()) == repr(model.summary())
    assert list(notes(model)) == ["g=rare"]


def test_names_stay_text_in_a_notebook_and_a_terminal():
    X, y = study()
    table = LinearRegressor().fit(X.rename(columns={"x": "<b>\x1b[2J"}), y).summary()
    assert "<b>" not in table._repr_html_()
    assert "\x1b" not in repr(table)


@pytest.mark.parametrize("settings", [{}, {"standardize": False}, {"weight_decay": "relevance"}])
@pytest.mark.parametrize("classes", [0, 2])
def test_the_weight_decay_alone_undoes_a_slight_shrinkage(classes, settings):
    """That is all that an earlier release saved."""
    X, y = study(3000, classes)
    model = kind_for(classes)(**settings).fit(X[["x", "g"]], y)
    wanted, member = model.summary(), replace(model.predictor_.only_member, inference=None)
    model.predictor_ = replace(model.predictor_, members=[member])
    for key in ("lower", "upper"):
        assert_allclose(model.summary()[key], wanted[key], atol=0.003)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_counts_and_amounts_get_robust_errors_of_the_unshrunk_fit(loss):
    X, y = study(400)
    y, family = np.ceil(np.exp(y / 3)), getattr(sm.families, loss.title())(sm.families.links.Log())
    table = LinearRegressor(100.0, loss=loss).fit(X, y).summary()
    wanted = smf.glm(FORMULA, X.assign(y=y), family=family).fit(cov_type="HC0")
    assert_allclose((table["estimate"] - ordered(wanted.params)) / table["std_error"], 0, atol=0.1)
    assert_allclose(table["std_error"], ordered(wanted.bse), 0.12)
    assert "from robust" in repr(table)


@pytest.mark.parametrize("covariance", ["model", "robust"])
def test_an_ordinal_models_cut_points_are_refitted_with_its_weights(covariance, device):
    X, y = study(400, 4)
    model = LinearClassifier(50.0, loss="ordinal", covariance=covariance, device=device).fit(X, y)
    design = pd.get_dummies(X, drop_first=True, dtype=float)
    options = {"cov_type": "HC0"} if covariance == "robust" else {}
    wanted = OrderedModel(y, design, distr="logit").fit(method="newton", disp=0, **options)
    table = model.summary()
    assert table["name"] == ["x", "z", "g=b", "g=c", "0|1", "1|2", "2|3"]
    # statsmodels fits the later cut points as the logarithms of their gaps.
    assert_allclose(table["estimate"][:5], wanted.params[:5], atol=0.005)
    assert_allclose(table["std_error"][:5], wanted.bse[:5], 0.025)
    assert_allclose(model.marginal_effects(X)["estimate"].reshape(4, 4).sum(axis=0), 0, atol=1e-8)
