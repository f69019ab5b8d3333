from itertools import combinations

import matplotlib.style
import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn import metrics

import natfit
from natfit import report
from natfit.report.advice import purpose


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({name: rng.normal(size=rows) for name in ("rate", "debt", "idle")})
    chance = 1 / (1 + np.exp(4 - X["rate"] - 0.8 * X["debt"]))
    return X, np.where(rng.random(rows) < chance.to_numpy(), "bad", "good")


@pytest.fixture(scope="module")
def rare():
    """Weighted, and with tied probabilities."""
    X, y = loans(4000, 1)
    weights = np.random.default_rng(2).integers(0, 4, 4000)
    model = natfit.LinearClassifier().fit(*loans(3000, 0))
    return report.assess(model, X.select(pl.all().round(0)), y, weights, "loan")


def test_the_curves_are_scikit_learns(rare):
    given = rare.truth == 0, rare.predictive.probabilities[:, 0]
    precision, recall, _ = metrics.precision_recall_curve(*given, sample_weight=rare.weights)
    x, y = report.plot_precision_recall(rare).lines[0].get_data()
    np.testing.assert_allclose([x[1:], y[1:]], [recall[-2::-1], precision[-2::-1]])
    assert np.diff(x) @ y[1:] == pytest.approx(rare.scores["model"]["average_precision"])
    alarms, caught, _ = metrics.roc_curve(
        *given, sample_weight=rare.weights, drop_intermediate=False
    )
    share = np.average(given[0], weights=rare.weights)
    expected = [share * caught + (1 - share) * alarms, caught]
    np.testing.assert_allclose(report.plot_gains(rare).lines[0].get_data(), expected)


@pytest.mark.parametrize(("positive", "index"), [("bad", 0), ("good", 1)])
def test_the_class_of_interest_leads_each_plot(rare, positive, index):
    threshold = [0.05, 0.95][index]
    own = rare.deciding(positive, threshold)
    is_flagged = rare.predictive.probabilities[:, index] >= threshold
    expected = metrics.confusion_matrix(
        rare.truth != index, ~is_flagged, sample_weight=rare.weights
    )
    ax = report.plot_confusion(own)
    assert ax.get_yticklabels()[0].get_text() == positive
    assert [text.get_text() for text in ax.texts] == [f"{count:,.0f}" for count in expected.ravel()]
    dot = report.plot_precision_recall(own).lines[-1].get_xydata()[0]
    np.testing.assert_allclose(
        dot, expected[0, 0] / np.array([expected[0].sum(), expected[:, 0].sum()])
    )
    for ax in (report.plot_calibration(own), report.plot_effect(own, "idle")):
        assert positive in ax.get_xlabel() + ax.get_ylabel()
        assert round(np.median(ax.lines[-1].get_ydata())) == index


def test_a_smooth_is_drawn_for_the_class_of_interest():
    X, y = loans(1500, 0)
    model = natfit.LinearClassifier(formula="s(rate) + debt").fit(X, y)
    assessment = report.assess(model, X, y)
    bad, good = (report.plot_effect(assessment.deciding(c), "rate") for c in ("bad", "good"))
    assert np.polyfit(*bad.lines[0].get_data(), 1)[0] == pytest.approx(1, abs=0.4)
    np.testing.assert_allclose(bad.lines[0].get_ydata(), -good.lines[0].get_ydata())


@pytest.mark.parametrize("seed", range(2))
def test_effects_agree_with_the_mean_over_all_rows(seed):
    X, y = loans(8000, seed)
    model = natfit.LinearClassifier()
    assessment = model.fit_and_assess(X, y)
    for name in X.columns:
        curve, mean = report.plot_effect(assessment, name).lines
        values, shown = (own[::6] for own in curve.get_data())
        each = (model.predict_proba(X.with_columns(pl.lit(v).alias(name))) for v in values)
        np.testing.assert_allclose(shown, [own[:, 0].mean() for own in each], rtol=0.01)
        assert mean.get_ydata()[0] == pytest.approx(model.predict_proba(X)[:, 0].mean())


def test_the_opening_says_what_the_model_is_good_for(rare):
    top = np.interp(0.1, *report.plot_gains(rare).lines[0].get_data())
    assert "good for ranking" in purpose(rare)
    assert f"hold {top:.0%} of the rows whose 'loan' is 'bad'" in purpose(rare)
    decided = rare.deciding(threshold=0.05)
    assert f"it catches {decided.scores['model']['recall']:.0%} of them" in purpose(decided)
    assert "though not in accuracy: a threshold trades" in decided.verdict()
    X, y = loans(500, 3)
    assert "not be relied on" in purpose(natfit.LinearClassifier().fit_and_assess(X[::-1], y))
    noise = np.random.default_rng(0).normal(size=500)
    for size, words in ((0.2, "estimating each row's"), (2, "averages and likely ranges")):
        amounts = X["rate"].to_numpy() + size * noise
        assert words in purpose(natfit.LinearRegressor().fit_and_assess(X, amounts))


def test_the_learning_curve_has_one_scale():
    X, y = loans(300, 0)
    model = natfit.NetClassifier((4,), epochs=6, early_stopping=True).fit(X, y)
    ax = report.plot_learning_curve(report.assess(model, X, y))
    assert ax.figure.axes == [ax]
    training, aside = (line.get_ydata() for line in ax.lines)
    np.testing.assert_allclose(training, model.loss_curve_)
    np.testing.assert_allclose(aside, [record["validation"] for record in model.history_])


def clashes(ax):
    """Labels that touch each other, or leave the picture."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    texts = [*ax.texts, *(ax.get_legend().texts if ax.get_legend() else [])]
    for axis in (ax.xaxis, ax.yaxis):
        low, high = sorted(axis.get_view_interval())
        ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
        texts += [tick.label1 for tick in ticks if low <= tick.get_loc() <= high]
        texts += [axis.label, axis.offsetText]
    boxes = [
        (t.get_text(), t.get_window_extent()) for t in texts if t.get_text() and t.get_visible()
    ]
    page = ax.figure.bbox.padded(1)
    outside = [text for text, box in boxes if page.count_contains(box.corners()) < 4]
    return outside + [(a, b) for (a, x), (b, y) in combinations(boxes, 2) if x.overlaps(y)]


@pytest.mark.parametrize("classes", [0, 2, 14])
def test_labels_never_overlap(classes):
    rng = np.random.default_rng(0)
    signal, level = rng.normal(size=700), rng.integers(0, 12, 700)
    X = pl.DataFrame(
        {
            "Household Income Before Tax, In Dollars A Year": 250_000 + 90_000 * signal,
            "rate": -0.00123 + 0.0002 * rng.normal(size=700),
            "The Name Of The Sales Region": [f"Northern Mountain Area {at}" for at in level],
            "day": np.datetime64("2020-01-01") + rng.integers(0, 300, 700),
        }
    )
    score = signal + level / 6 + rng.normal(size=700) / 2
    if classes:
        ranks = score.argsort().argsort() * classes // 700
        model, y = natfit.LinearClassifier(), [f"Customer Segment Number {at}" for at in ranks]
    else:
        model, y = natfit.LinearRegressor(uncertainty=True), 400_000 + 50_000 * score
    weights = np.full(700, 25_000)
    assessment = report.assess(
        model.fit(X, y), X, y, weights, "Amount Of The Yearly Insurance Claim"
    )
    plots = [report.plot_calibration, report.plot_importance, report.plot_learning_curve]
    plots += [report.plot_confusion if classes else report.plot_residuals]
    plots += [report.plot_gains, report.plot_precision_recall] * (classes == 2)
    with matplotlib.style.context({"font.size": 9 if classes else 10}):
        axes = [plot(assessment) for plot in plots]
        axes += [report.plot_effect(assessment, name) for name in X.columns]
        assert [clash for ax in axes for clash in clashes(ax)] == []
