"""Minibatch steps: they do not wait for the host, and they can be replayed."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.overrides import TorchFunctionMode

from natfit import NetClassifier, NetRegressor
from natfit.optimize import learner, replay
from natfit.optimize.replay import Replay

LOOKS = {"item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__float__", "__int__"}


class Crossings(TorchFunctionMode):
    """Notes each call that would read a device's value, or send it an array."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function.__name__ in LOOKS or any(isinstance(it, np.ndarray) for it in arguments):
            self.found.append(function.__name__)
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("optimizer", ["natural_gradient", "momentum"])
def test_only_a_step_that_measures_the_curvature_meets_the_host(table, monkeypatch, optimizer):
    crossings, step, between = Crossings(), learner._step, []

    def watched(own, *arguments):
        due = own.curvature.due
        results = step(own, *arguments)
        # Since the last step: the choice of the batch, and this step.
        if own.curvature.due == due and own._losses:
            between.append(crossings.found.copy())
        crossings.found.clear()
        return results

    monkeypatch.setattr(learner, "_step", watched)
    model = NetClassifier((8,), optimizer=optimizer, epochs=1, batch_size=20, device="torch")
    with crossings:
        model.fit(*table[:2], sample_weight=1 + np.arange(len(table[0])) % 2)
    assert len(between) > 40
    assert not any(between)


@pytest.mark.parametrize(
    ("kind", "target", "optimizer"),
    [(NetClassifier, 1, "natural_gradient"), (NetRegressor, 2, "momentum")],
)
def test_replayed_steps_equal_plain_ones(
    table, device, recordings, monkeypatch, kind, target, optimizer
):
    X, y = table[0], table[target]
    model = kind((8,), optimizer=optimizer, epochs=3, batch_size=70, device=device)
    replayed = model.fit(X, y).predictor_.members[0].weights
    assert len(recordings) == 2  # Batches of 66 rows, and of 67.
    monkeypatch.setattr(replay, "RECORDERS", {})
    assert_allclose(replayed, model.fit(X, y).predictor_.members[0].weights, atol=1e-3)


def scaled_sum(pair, factor):
    return ((pair[0] + pair[1]) * factor,)


def test_a_replay_sees_new_tensors_and_numbers(recordings):
    play, one, two = Replay(), torch.ones(3), torch.full((3,), 2.0)
    calls = [([one, one], 1.0), ([one, two], 1.0), ([two, two], 0.25), ([one[:2], two[:2]], 2.0)]
    results = [play(scaled_sum, *call)[0] for call in calls]
    assert [result.tolist() for result in results] == [[2] * 3, [3] * 3, [1] * 3, [6] * 2]
    assert len(recordings) == 2
    assert pickle.loads(pickle.dumps(play))(scaled_sum, [one, one], 3.0)[0].tolist() == [6] * 3


def test_a_step_that_cannot_be_captured_runs_plainly(recordings):
    def looks(tensor):
        return (tensor * float(tensor.sum()),)

    with pytest.warns(UserWarning, match="without CUDA graphs"):
        assert Replay()(looks, torch.ones(2))[0].tolist() == [2, 2]
