import base64
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics

import natfit
from natfit import report
from natfit.cli import main
from natfit.report.text import score_rows

HOSTILE = "<img src=x onerror=alert(1)>$\\frac$"
LABELS = np.array(["<b>低</b>", "$a_$", "_\x1b"])


def table(rows, seed):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame(
        {
            "x": rng.normal(size=rows),
            "noise": rng.normal(size=rows),
            "k": rng.choice(["u", "v"], rows),
        }
    )
    return X, 3 * X["x"].to_numpy() + 2 * (X["k"] == "v").to_numpy() + rng.normal(size=rows)


@pytest.fixture(scope="module")
def regression():
    model = natfit.LinearRegressor(uncertainty=True).fit(*table(2000, 0))
    return report.assess(model, *table(2000, 1))


@pytest.fixture(scope="module")
def classification():
    (X, y), (X_test, y_test) = table(2000, 0), table(500, 1)
    model = natfit.LinearClassifier().fit(X, np.digitize(y, [0, 3]))
    weights = np.random.default_rng(2).integers(0, 4, 500)
    return report.assess(model, X_test, np.digitize(y_test, [0, 3]), weights)


def test_regression_scores(regression):
    truth, mean = regression.truth, regression.predictive.mean
    scores = regression.scores["model"]
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, mean))
    assert scores["r2"] == pytest.approx(metrics.r2_score(truth, mean))
    assert scores["loss"] == pytest.approx(0.5 * np.log(2 * np.pi * np.e), abs=0.05)
    assert scores["coverage"] == pytest.approx(0.9, abs=0.02)


def test_a_rare_class_is_scored_and_explained():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 2))
    chance = 1 / (1 + np.exp(9 - 2 * X[:, 0]))
    y = rng.random(len(X)) < chance
    assessment = report.assess(natfit.LinearClassifier().fit(X, y), X, y)
    expected = metrics.average_precision_score(y, assessment.predictive.probabilities[:, 1])
    assert assessment.scores["model"]["average_precision"] == pytest.approx(expected)
    assert assessment.scores["baseline"]["average_precision"] == pytest.approx(y.mean())
    rise = metrics.log_loss(y, rng.permutation(chance)) - metrics.log_loss(y, chance)
    assert assessment.probe.importance["x0"] == pytest.approx(rise, rel=0.35)


def test_nearly_perfect_is_not_shown_as_perfect():
    scores = {"model": {"accuracy": 0.99996, "auc": 1.0}, "baseline": {"accuracy": 0.9, "auc": 0.5}}
    assert score_rows(scores) == [("Accuracy", "99.996%", "90.0%"), ("AUC", "1.000", "0.500")]


def test_weighted_class_scores(classification):
    truth, chances = classification.truth, classification.predictive.probabilities
    weighted = {"sample_weight": classification.weights}
    assert classification.scores["model"] == pytest.approx(
        {
            "loss": metrics.log_loss(truth, chances, **weighted),
            "accuracy": metrics.accuracy_score(truth, chances.argmax(1), **weighted),
            "auc": metrics.roc_auc_score(truth, chances, multi_class="ovr", **weighted),
        }
    )


def test_the_confusion_matrix_counts_rows(classification):
    predicted = classification.predictive.probabilities.argmax(1)
    expected = metrics.confusion_matrix(
        classification.truth, predicted, sample_weight=classification.weights
    )
    texts = report.plot_confusion(classification).texts
    shown = {text.get_position()[::-1]: int(text.get_text()) for text in texts}
    assert shown == {place: count for place, count in np.ndenumerate(expected) if count}


def test_a_true_model_lies_on_the_diagonal(regression):
    stated, happened = report.plot_calibration(regression).lines[-1].get_data()
    np.testing.assert_allclose(happened, stated, atol=0.04)


def test_importance_and_effects_recover_the_truth(regression):
    ax = report.plot_importance(regression)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "k", "noise"]
    # Shuffling adds twice a term's variance to the squared error, which the loss halves.
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [9, 1, 0], 0.2, 0.01)
    x, mean = report.plot_effect(regression, "x").lines[0].get_data()
    assert np.polyfit(x, mean, 1)[0] == pytest.approx(3, abs=0.1)
    assert np.ptp(report.plot_effect(regression, "k").lines[0].get_xdata()) == pytest.approx(2, 0.1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_column_that_matters_is_found_in_a_wide_array(form):
    X = np.random.default_rng(0).normal(size=(600, 150))
    model = natfit.LinearClassifier().fit(form(X[:400]), X[:400, 117] > 0)
    importance = report.assess(model, form(X[400:]), X[400:, 117] > 0).probe.importance
    assert next(iter(importance)) == model.predictor_.encoding.columns[117].name


def test_a_pandas_frame_with_gaps(tmp_path):
    X, y = table(300, 0)
    frame = X.to_pandas().astype({"k": "category"})
    frame.loc[::7, ["x", "k"]] = None
    assessment = report.assess(natfit.LinearRegressor(uncertainty=True).fit(frame, y), frame, y)
    report.write_report(assessment, tmp_path / "page.html")
    assert list(assessment.probe.importance) == ["x", "k", "noise"]
    assert 'alt="Residuals"' in (tmp_path / "page.html").read_text("utf-8")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    X, y = table(300, 0)
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2021, 1, 1), eager=True)[:300]
    X = X.rename({"x": HOSTILE}).with_columns(day=days, y=pl.Series(LABELS[np.digitize(y, [0, 3])]))
    X.write_csv(folder / "data.csv")
    paths = [f"--out={folder / 'model'}", f"--report={folder / 'page.html'}"]
    assert main(["fit", str(folder / "data.csv"), "--target=y", "--model=linear", *paths]) == 0
    return folder / "page.html"


def test_the_page_is_self_contained_and_text_stays_text(page):
    html = page.read_text("utf-8")
    addresses = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert len(addresses) == 8
    words = set()
    for address in addresses:
        content = base64.b64decode(
            address.removeprefix("data:image/svg+xml;base64,"), validate=True
        )
        words.update(ElementTree.fromstring(content).itertext())
    assert {HOSTILE, "<b>低</b>", "$a_$", r"_\x1b"} <= words
    assert "&lt;img src=x" in html
    assert not re.search("<script|<b>|<img src=x", html)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_every_picture(page, tmp_path):
    # The page allows no script, so a copy without that rule reports what the browser made of it.
    probe = """<script>onload = () => document.title = "drawn " + [...document.images]
        .filter(image => image.naturalWidth).length + " of " + document.images.length</script>"""
    html = page.read_text("utf-8").replace(
        "default-src 'none';", "default-src 'none'; script-src 'unsafe-inline';"
    )
    Path(tmp_path / "probe.html").write_text(html + probe, "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=120, check=True
    )
    assert b"<title>drawn 8 of 8</title>" in shown.stdout
    assert b"<td>&lt;img src=x onerror=alert(1)&gt;" in shown.stdout
