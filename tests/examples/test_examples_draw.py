"""Each example runs, draws a picture, and shows what it says that it does."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example, and gives the numbers after the colon in each line that it prints."""

    def run(name):
        picture = tmp_path / "picture.png"
        monkeypatch.setattr(sys, "argv", [name, str(picture)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        assert plt.imread(picture).std() > 0.05
        lines = (line.split(":")[1] for line in capsys.readouterr().out.splitlines())
        return [[float(number) for number in re.findall(r"\d[\d.]*", line)] for line in lines]

    plt.switch_backend("agg")
    yield run
    plt.close("all")


def test_momentum_beats_descent_in_the_valley_and_curvature_beats_both(run):
    (descent,), (momentum,), (conjugate,), (natural,) = run("valley.py")
    assert descent > 2 * momentum > 4 * max(conjugate, natural)


def test_cross_entropy_recovers_long_before_squared_error(run):
    (cross_entropy,), (squared_error,) = run("confident_mistake.py")
    assert 0 < 20 * cross_entropy < squared_error


def test_every_optimiser_learns_the_digits(run):
    losses = [loss for loss, _ in run("loss_against_time.py")]
    assert len(losses) == 6
    assert max(losses) < 0.3


def test_error_bars_widen_away_from_the_data(run):
    linear, network = run("error_bars.py")
    assert linear[1] > 1.5 * linear[0]
    assert network[1] > 2 * network[0]


def test_the_learnt_shape_keeps_demand_above_zero(run):
    (negative, _), (none_negative, short) = run("demand.py")
    assert negative > 30 and none_negative == 0
    assert 2 < short < 7
