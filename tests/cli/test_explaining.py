"""`natfit predict --explain`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from natfit import load


@pytest.mark.filterwarnings("ignore::natfit.UnfamiliarRowsWarning")
@pytest.mark.parametrize("target", ["body_mass_g", "sex", "species"])
def test_each_row_gains_its_leading_columns(natfit, fitted, penguins, target):
    path, _ = fitted(target)
    written = natfit("predict", path, penguins, "--explain", 2).frame()
    explanation = load(path).explain(pl.read_csv(penguins, null_values="NA").drop(target))
    for row in (0, 200, 300):
        own = explanation if target == "body_mass_g" else explanation.of(written["prediction"][row])
        shares = own.contributions[row]
        for rank, place in enumerate(np.argsort(-abs(shares))[:2], 1):
            assert written[f"column_{rank}"][row] == own.columns[place]
            assert written[f"contribution_{rank}"][row] == pytest.approx(shares[place])
    assert "column_3" not in written.columns


def test_an_old_model_is_refused_before_any_output(natfit):
    folder = Path(__file__).parents[1] / "model_files" / "format_2"
    result = natfit(
        "predict", folder / "command-regressor.natfit", folder / "new.csv", "--explain=1"
    )
    assert (result.status != 0, result.out) == (True, "")
    assert "fit the model again" in result.err
