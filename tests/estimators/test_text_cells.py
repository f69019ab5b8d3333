"""Text cells mean the same in a frame as in a file."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natfit
from natfit import LinearRegressor
from natfit.cells import dates, numbers, words
from natfit.cells.batch import Cells
from natfit.cells.hints import Style
from natfit.cells.inference import infer
from natfit.cells.plain import are_plain
from natfit.cells.spelling import Spelling
from natfit.cli import main

ROWS = 90
AMOUNTS = np.random.default_rng(0).permutation(ROWS) * 37.25 + 10
MOMENTS = pd.Timestamp("2021-01-01") + pd.to_timedelta(AMOUNTS.round(), "h")
SPELLED = {
    "a word for a gap": ["?", *map(str, AMOUNTS[1:])],
    "whole numbers and a gap": ["NA", *(f"{x:.0f}" for x in AMOUNTS[1:])],
    "money": [f"${x:,.2f}" for x in AMOUNTS],
    "decimal commas": [f"{x:.2f}".replace(".", ",") for x in AMOUNTS],
    "percentages": [f"{x / 40:.1f}%" for x in AMOUNTS],
    "days": MOMENTS.strftime("%Y-%m-%d"),
    "day first": MOMENTS.strftime("%d/%m/%Y %H:%M"),
    "month names": MOMENTS.strftime("%b %d, %Y"),
    "offsets": MOMENTS.strftime("%Y-%m-%dT%H:%M:%S+09:00"),
    "elapsed": [str(pd.Timedelta(minutes=x)) for x in AMOUNTS],
    "hours past 24": [f"{x // 60:.0f}:{int(x % 60):02}:00" for x in AMOUNTS],
    "flags": np.where(AMOUNTS > 1600, "TRUE", "false"),
    "padded levels": [f" {'abcdefgh'[int(x // 500)]}{' ' * (int(x) % 2)}" for x in AMOUNTS],
}


def by_command(tmp_path, frame, *options):
    frame.to_csv(tmp_path / "t.csv", index=False)
    arguments = [tmp_path / "t.csv", "--target", "y", "--model", "linear", "--out", tmp_path / "m"]
    assert main(["fit", *map(str, arguments), *options]) == 0
    return natfit.load(tmp_path / "m")


@pytest.mark.parametrize("name", SPELLED)
def test_python_and_the_command_line_read_alike(name, tmp_path):
    X = pd.DataFrame({"c": list(SPELLED[name])})
    y = AMOUNTS + np.random.default_rng(1).normal(0, 50, ROWS)
    model, wanted = LinearRegressor().fit(X, y), by_command(tmp_path, X.assign(y=y)).predict(X)
    assert model.score(X, y) > 0.7
    assert_allclose(model.predict(X), wanted, atol=2)
    assert_allclose(model.predict(pl.DataFrame(X[5:6].to_dict("list"))), model.predict(X)[5])
    in_parts = LinearRegressor().fit(dd.from_pandas(X, npartitions=4), y)
    assert_allclose(in_parts.predict(X), model.predict(X), atol=0.5)
    model.save(tmp_path / "m")
    assert (
        main(
            [
                "predict",
                *(str(tmp_path / own) for own in ("m", "t.csv")),
                "--out",
                str(tmp_path / "p.csv"),
            ]
        )
        == 0
    )
    assert_allclose(pd.read_csv(tmp_path / "p.csv")["prediction"], model.predict(X), rtol=1e-6)


def test_text_in_another_zone_is_converted_to_the_training_zone():
    X = pd.DataFrame({"c": SPELLED["offsets"]})
    model = LinearRegressor().fit(X, np.sin(MOMENTS.hour * np.pi / 12))
    in_utc = (MOMENTS - pd.Timedelta(hours=9)).tz_localize("UTC")
    for same in (in_utc, in_utc.strftime("%Y-%m-%d %H:%M:%SZ"), MOMENTS):
        assert_allclose(model.predict(pd.DataFrame({"c": same})), model.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    "column",
    [["10", "2", "300"], pd.Categorical(["1.5", "2.5", "9.5"]), pd.Categorical([1.5, 2.5, 9.5])],
    ids=["whole numbers", "categories of text", "categories of numbers"],
)
def test_what_stays_levels(column):
    X = pd.DataFrame({"c": column}).iloc[[0, 1, 2] * 5]
    assert len(LinearRegressor().fit(X, np.arange(15)).coef_names_) == 3


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        ([f"0{day}/0{month}/2024" for day in range(1, 7) for month in range(1, 6)], "to_datetime"),
        (["high", *map(str, AMOUNTS[:29])], r"categorical=\['c'\]"),
        (["€5", *(f"${x}" for x in AMOUNTS[:29])], "convert the amounts$"),
    ],
)
def test_what_is_ambiguous_names_the_column_and_a_remedy(cells, remedy):
    with pytest.raises(ValueError, match=f"column 'c'.*{remedy}"):
        LinearRegressor().fit(pd.DataFrame({"c": cells}), np.arange(30))


def test_a_column_that_is_left_out_is_named_once_and_remembered(tmp_path):
    X = pd.DataFrame({"x": AMOUNTS, "id": [f"r{row}" for row in range(ROWS)]})
    model = LinearRegressor()
    with pytest.warns(UserWarning, match="'id'.*categorical=") as caught:
        model.fit_and_assess(X, AMOUNTS)
    assert len(caught) == 1
    model.save(tmp_path / "m")
    with warnings.catch_warnings(action="error"):
        assert natfit.load(tmp_path / "m").left_out_ == {"id": "its values hardly repeat"}


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("dtype", [str, "category"])
def test_addresses_are_saved_only_when_named(tmp_path, dtype):
    addresses = pd.Series([f"person{row % 9}@example.org" for row in range(ROWS)], dtype=dtype)
    X, path = pd.DataFrame({"x": AMOUNTS, "contact": addresses}), tmp_path / "m"
    LinearRegressor().fit(X, AMOUNTS).save(path)
    assert b"example.org" not in path.read_bytes()
    by_command(tmp_path, X.assign(y=AMOUNTS))
    assert b"example.org" not in path.read_bytes()
    LinearRegressor(categorical=["contact"]).fit(X, AMOUNTS).save(path)
    assert b"example.org" in path.read_bytes()
    by_command(tmp_path, X.assign(y=AMOUNTS), "--categorical", "contact")
    assert b"example.org" in path.read_bytes()


def test_labels_that_skip_the_reader_are_those_that_it_would_leave_alone():
    openings = [
        "level",
        "x",
        "T",
        "t",
        "may",
        "Sept",
        "Mon",
        "sat",
        "US$",
        "$",
        "EUR",
        "kr",
        "Rs.",
        "e",
        "inf",
        "NaN",
        "None",
        "true",
        "NA",
        "FR",
        "é",
    ]
    endings = ["", " ", "1", " 12", "-5", "12:30", " 2021", " 3, 2021", " 1.1.2021", "\u200b"]
    cells = [opening + ending for opening in openings for ending in endings]
    plain = [cell for cell in cells if are_plain([cell])]
    assert {"level 12", "may", "x1"} < set(plain)
    series = pl.Series(plain)
    assert not (numbers.is_number(series) | dates.is_date(series)).any()
    assert words.without_gaps(series, ()).to_list() == plain
    for cell in (own for own in plain if own.isalpha()):
        read, spelling = infer(Cells("c", pl.Series([cell]), pl.Series([0])), Style())
        assert (read.to_list(), spelling) == ([cell], Spelling("c", "text"))
