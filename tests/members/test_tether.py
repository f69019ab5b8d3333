"""A member that helps on most rows, and strays on a few, is held near the leading one."""

from dataclasses import dataclass

import numpy as np
import pytest

import natfit
from natfit.predictor import Member
from natfit.training.fitting.crossfit import CANDIDATES, Candidate


@dataclass
class Reader(Member):
    """It predicts one column of X."""

    column: int
    shift: float
    scale: float

    def outputs(self, chunk):
        return (chunk.table.numbers[chunk.rows, self.column, None] - self.shift) / self.scale


class Readers(Candidate):
    def __init__(self, column):
        self.column = column

    @classmethod
    def proposals(cls, dataset):
        return [cls(0), cls(1)]

    def fit(self, dataset, settings):
        return Reader(self.column, dataset.target.shift, dataset.target.scale)


@pytest.mark.parametrize("strays", [False, True])
def test_a_blend_is_tethered_only_where_a_member_strays(strays, monkeypatch):
    for name in list(CANDIDATES):
        monkeypatch.delitem(CANDIDATES, name)
    monkeypatch.setitem(CANDIDATES, "readers", Readers)
    rng = np.random.default_rng(0)
    y = rng.normal(0, 10, 1000)
    X = y[:, None] + rng.normal(size=(1000, 2))
    X[::100, 1] += 15 * strays
    model = natfit.AutoRegressor(loss="squared_error").fit(X, y)
    pull = np.diff(model.predict([[0.0, 0.0], [0.0, 15.0]])).item()
    # Least squares gives the second column a share of 1/2, or of about 1/4 when it strays.
    assert pull < 0.6 if strays else pull == pytest.approx(7.5, abs=0.7)
