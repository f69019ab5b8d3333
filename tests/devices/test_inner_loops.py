"""Minibatch steps do not wait for the host."""

import numpy as np
import pytest
from torch.overrides import TorchFunctionMode

from natfit import NetClassifier
from natfit.optimize import learner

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
