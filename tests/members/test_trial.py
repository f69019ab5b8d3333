"""A blend stops training a member that adds nothing, and goes on with one that does."""

import numpy as np
import pytest

from natfit.training import run
from natfit.training.calibrating import trial
from natfit.training.fitting.crossfit import CANDIDATES, CrossFit
from natfit.training.members.linear import Linear
from natfit.training.models.blend import Blend
from natfit.training.progress import Progress
from natfit.training.settings import Settings


@pytest.mark.parametrize("bends", [False, True])
def test_networks_train_only_while_they_add_to_a_linear_model(bends, monkeypatch):
    for name in set(CANDIDATES) - {"linear", "networks"}:
        monkeypatch.delitem(CANDIDATES, name)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + bends * np.sin(3 * X[:, 1]) + rng.normal(0, 0.1, 400)
    settings = Settings("auto", "regress", cv=2)
    _, first, *_ = Blend.fit(
        run.prepare(settings, run.FitArguments(X, y)), settings, Progress()
    ).fitted
    assert len(first.log.history) >= 8 if bends else len(first.log.history) == 4


@pytest.mark.parametrize("device", ["cpu", "torch"])
@pytest.mark.parametrize("bends", [False, True])
def test_one_fold_turns_away_networks_that_add_nothing(bends, device, monkeypatch):
    for name in set(CANDIDATES) - {"linear", "networks"}:
        monkeypatch.delitem(CANDIDATES, name)
    monkeypatch.setattr(trial, "_AUDITION_ROWS", 100)
    monkeypatch.setattr(trial, "_FULL_BAR_ROWS", 100)
    monkeypatch.setattr(trial, "_AUDITION_GAIN", 0.1)  # Beyond what so few rows gain by chance.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(360, 2))
    y = X[:, 0] + 3 * bends * np.sin(3 * X[:, 1]) + rng.logistic(0, 0.3, 360) > 0
    settings = Settings("auto", "classify", cv=3, device=device)
    blend = Blend.fit(run.prepare(settings, run.FitArguments(X, y)), settings, Progress())
    assert len(blend.fitted) == (2 if bends else 1)  # One network is enough for one bend.


@pytest.mark.parametrize(
    ("rows", "cv", "folds"), [(9000, None, 5), (10_000, None, 3), (10_000, 5, 5)]
)
def test_a_large_table_has_three_folds_unless_more_are_asked_for(rows, cv, folds, monkeypatch):
    for name in set(CANDIDATES) - {"linear"}:
        monkeypatch.delitem(CANDIDATES, name)
    X, settings = (
        np.random.default_rng(0).normal(size=(rows, 2)),
        Settings("auto", "classify", cv=cv),
    )
    splitter = run.prepare(settings, run.FitArguments(X[:, :1], X.sum(axis=1) > 0))
    blend = Blend.fit(splitter, settings, Progress())
    assert [len(fold.test) for fold in blend.folds] == [rows // 5] * folds


def test_a_linear_members_fold_owes_nothing_to_the_folds_before_it():
    """Those trained on its test rows."""
    rng, settings = np.random.default_rng(0), Settings("auto", "classify")
    X = rng.normal(size=(600, 150))
    y = (X[:, :3] + rng.gumbel(0, 0.3, (600, 3))).argmax(axis=1)
    splitter = run.prepare(settings, run.FitArguments(X, y))
    folds = splitter.folds(3, rng)
    last, alone = (
        Linear().cross_fit(CrossFit(splitter, own, settings, rng), Progress(), np.inf).by_fold[-1]
        for own in (folds, folds[-1:])
    )
    np.testing.assert_array_equal(last.weights, alone.weights)
