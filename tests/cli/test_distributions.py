"""Quantiles, and how the target is taken."""

import pytest
from numpy.testing import assert_allclose


def test_quantiles_are_added_as_columns(natfit, fitted, penguins):
    model, _ = fitted("body_mass_g")
    frame = natfit("predict", model, penguins, "--quantiles", "0.05, .5,0.5").frame()
    assert frame.columns == ["prediction", "std", "lower", "upper", "q_0.05", "q_0.5"]
    assert_allclose(frame["q_0.05"], frame["lower"])
    assert_allclose(frame["q_0.5"], frame["prediction"])


@pytest.mark.parametrize(
    ("target", "levels", "message"),
    [
        ("body_mass_g", "10,90", "shares between 0 and 1"),
        ("body_mass_g", "median", "shares between 0 and 1"),
        ("body_mass_g", "nan", "shares between 0 and 1"),
        ("species", "0.5", "predicts classes"),
    ],
)
def test_bad_quantiles_are_refused(natfit, fitted, penguins, target, levels, message):
    result = natfit("predict", fitted(target)[0], penguins, "--quantiles", levels)
    assert result.status and message in result.err and not result.out
