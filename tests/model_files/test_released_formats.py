"""Files that each format was released with, and their predictions. Never write them again.

Every later release must open them, unchanged or through a migration, and predict the same.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import natfit

RECORDED = {
    f"{path.parent.name}/{name}": record
    for path in sorted(Path(__file__).parent.glob("format_*/predictions.json"))
    for name, record in json.loads(path.read_text("utf-8")).items()
}


def rows_of(record):
    if "frame" in record:
        return pl.DataFrame(record["frame"]).with_columns(pl.col("day").str.to_date())
    return csr_array(record["sparse"]) if "sparse" in record else np.array(record["array"])


@pytest.mark.parametrize("name", RECORDED)
def test_a_released_file_predicts_what_it_did(name):
    record, model = RECORDED[name], natfit.load(Path(__file__).parent / f"{name}.natfit")
    assert type(model).__name__ == record["estimator"]
    for method in set(record) & {"predict_proba", "predict", "predict_interval"}:
        np.testing.assert_allclose(
            getattr(model, method)(rows_of(record)), record[method], 1e-6, 1e-9
        )
    if "classes" in record:
        assert model.classes_.tolist() == record["classes"]


@pytest.mark.parametrize("name", [name for name in RECORDED if "linear" in name])
def test_a_released_linear_model_predicts_the_same_among_many_rows(name):
    record, model = RECORDED[name], natfit.load(Path(__file__).parent / f"{name}.natfit")
    rows = rows_of(record)
    repeats = np.arange(10_000) % rows.shape[0]
    for method in set(record) & {"predict_proba", "predict", "predict_interval"}:
        expected = np.array(record[method])[repeats]
        np.testing.assert_allclose(getattr(model, method)(rows[repeats]), expected, 1e-6, 1e-9)


def test_an_old_regressions_shrinkage_is_undone():
    record = RECORDED[name := "format_1/linear-regressor"]
    table = natfit.load(Path(__file__).parent / f"{name}.natfit").summary()
    shrunk_errors = np.array(record["std_error"], float)
    ratios = table["std_error"] / shrunk_errors[np.isfinite(shrunk_errors)]
    assert ((ratios > 1) & (ratios < 1.15)).all()


def test_an_old_classifier_that_is_far_from_its_unshrunk_fit_says_so():
    table = natfit.load(Path(__file__).parent / "format_1/linear-classifier.natfit").summary()
    assert np.isnan(table["lower"]).all()
    assert np.isfinite(table["shrunk"]).all()
    assert "from an earlier release" in repr(table)


def test_every_kind_of_model_has_a_file():
    kinds = {record["estimator"] for record in RECORDED.values()}
    assert kinds == {name for name in natfit.__all__ if name.endswith(("Classifier", "Regressor"))}
