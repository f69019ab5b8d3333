"""What a notebook's user meets: a progress bar, tables, and a cap on threads."""

import sys
import threading
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import natfit
from natfit.data.blas import limited, serial_blas
from natfit.kernels.threads import thread_count
from natfit.predictor import Predictor

X = np.random.default_rng(0).normal(size=(40, 2))
ESTIMATORS = [name for name in natfit.__all__ if name.endswith(("Classifier", "Regressor"))]


def threads():
    return thread_count(), max(
        own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"
    )


def test_progress_is_plain_html_in_a_notebook(monkeypatch, capsys):
    frames = []

    def show(frame, raw):
        frames.append(frame)

    display = SimpleNamespace(DisplayHandle=lambda: SimpleNamespace(display=show, update=show))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    natfit.LinearRegressor(verbose=True).fit(X, X[:, 0])
    assert frames[-1]["text/html"] == '<progress value="1.000"></progress> 100% Fitted'
    assert capsys.readouterr() == ("", "")


def test_an_assessment_shows_its_scores_as_a_table():
    assessment = natfit.LinearRegressor().fit_and_assess(X, X[:, 0] + X[:, 1] ** 2)
    page = assessment._repr_html_()
    assert page.count("<tr>") == 1 + len(assessment.scores["model"])
    assert f">{assessment.loss:.4g}</td>" in page
    assert assessment.verdict() in page


@pytest.mark.parametrize("name", ESTIMATORS)
def test_n_jobs_holds_through_a_fit_and_a_prediction_and_no_longer(name, monkeypatch):
    before, seen, chunks = threads(), [], Predictor.chunks

    def watched(*arguments, **options):
        seen.append((thread_count(), threading.get_ident()))
        return chunks(*arguments, **options)

    monkeypatch.setattr(Predictor, "chunks", watched)
    short = {"Net": {"epochs": 1}, "Aut": {"time_budget": 0.05}, "Lin": {}}[name[:3]]
    model = getattr(natfit, name)(
        n_jobs=1, verbose=lambda *_: seen.append((thread_count(), threading.get_ident())), **short
    )
    model.fit(X, (X[:, 0] > 0).astype(int))
    model.predict(X), model.predict_distribution(X), model.explain(X[:1])
    assert set(seen) == {(1, threading.get_ident())}
    assert threads() == before
    assert "n_jobs" not in model.predictor_.parameters


def test_n_jobs_is_read_as_joblib_reads_it():
    every = threads()
    for n_jobs, most in ((None, 1), (1, 1), (2, 2), (-1, 10**6), (-2, joblib.effective_n_jobs(-2))):
        with limited(n_jobs):
            with serial_blas():
                assert threads()[1] == 1
            assert threads() == tuple(min(own, most) for own in every)
    with joblib.parallel_config("threading", n_jobs=2), limited(None):
        assert thread_count() == min(every[0], 2)
    with pytest.raises(ValueError, match="n_jobs must be a number of threads"):
        natfit.LinearRegressor(n_jobs=0).fit(X, X[:, 0])
