"""A blend stops training a member that adds nothing, and goes on with one that does."""

import numpy as np
import pytest

from natfit.training import run
from natfit.training.calibrating import trial
from natfit.training.fitting.crossfit import CANDIDATES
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
    monkeypatch.setattr(trial, "_AUDITION_GAIN", 0.1)  # Beyond what so few rows gain by chance.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(360, 2))
    y = X[:, 0] + 3 * bends * np.sin(3 * X[:, 1]) + rng.logistic(0, 0.3, 360) > 0
    settings = Settings("auto", "classify", cv=3, device=device)
    blend = Blend.fit(run.prepare(settings, run.FitArguments(X, y)), settings, Progress())
    assert len(blend.fitted) == (3 if bends else 1)
