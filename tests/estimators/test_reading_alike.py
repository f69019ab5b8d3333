"""A table means the same in one piece or many, in Python or on the command line."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import natfit
from natfit import LinearClassifier, LinearRegressor
from natfit.cli import main

ROWS = 120
RNG = np.random.default_rng(0)
AMOUNT, NOISE = RNG.normal(size=(2, ROWS))
WHICH = np.arange(ROWS) % 3


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def test_float32_codes_are_the_levels_that_float64_codes_are():
    X = pd.DataFrame({"dose": np.array([0.1, 0.2, 0.7])[WHICH]})
    for one, other in ((X, X.astype("float32")), (X.astype("float32"), X)):
        model = LinearRegressor(categorical=["dose"]).fit(one, WHICH + NOISE / 10)
        assert_allclose(model.predict(other), model.predict(one))


def test_each_row_alone_keeps_the_order_of_year_month_and_day():
    days = pd.date_range("2031-01-01", periods=ROWS, freq="5D")
    X = pd.DataFrame({"day": days.strftime("%y-%m-%d")})
    model = LinearRegressor().fit(X, np.arange(ROWS) + NOISE)
    assert_allclose(model.predict(X[1:2]), model.predict(pd.DataFrame({"day": days[1:2]})))


def test_a_time_among_numbers_that_are_no_seconds_is_refused():
    model = LinearRegressor().fit(pd.DataFrame({"dose": AMOUNT}), AMOUNT + NOISE)
    with pytest.raises(ValueError, match=r"'dose'.*'12:30'"):
        model.predict(pd.DataFrame({"dose": ["1.5", "12:30"]}))


@pytest.mark.parametrize("unit", ["min", "D"])
def test_durations_are_read_from_the_text_that_pandas_writes(unit, tmp_path):
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(-5, ROWS - 5) * 7, unit)})
    model = LinearRegressor().fit(X, np.arange(ROWS) + NOISE)
    X.to_csv(tmp_path / "t.csv", index=False)
    assert_allclose(model.predict(pd.read_csv(tmp_path / "t.csv")), model.predict(X))


def test_durations_are_not_taken_for_day_numbers():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=ROWS)})
    model = LinearRegressor().fit(X, AMOUNT)
    with pytest.raises(ValueError, match="'day' holds durations"):
        model.predict(pd.DataFrame({"day": pd.to_timedelta([5], "h")}))


def test_a_number_that_is_a_name_and_another_position_is_refused():
    X = pd.DataFrame({1: WHICH, 2: AMOUNT})
    with pytest.raises(ValueError, match="name and another's position"):
        LinearRegressor(categorical=[1]).fit(X, NOISE)
    assert "1=2" in LinearRegressor(categorical=["1"]).fit(X, NOISE).coef_names_


def test_a_model_of_an_array_takes_any_frame_by_position():
    X = pd.DataFrame({1: AMOUNT, 0: NOISE})
    model = LinearRegressor().fit(X.to_numpy(), AMOUNT)
    assert_allclose(model.predict(X), model.predict(X.to_numpy()))


def test_addresses_among_other_contacts_are_not_saved(tmp_path):
    contacts = [f"p{n}@example.org" if n < 4 else f"call desk {n}" for n in range(10)]
    X = pd.DataFrame({"contact": np.resize(contacts, ROWS), "amount": AMOUNT})
    with pytest.warns(UserWarning, match="e-mail"):
        LinearRegressor().fit(X, AMOUNT + NOISE).save(tmp_path / "model")
    assert b"example.org" not in (tmp_path / "model").read_bytes()


def test_partitions_share_one_reading_of_their_text():
    """Only the last partition shows which is the day, and which mark is the decimal one."""
    days = pd.to_datetime(
        [f"2021-{1 + n % 12}-{1 + n // 10}" for n in range(ROWS - 1)] + ["2021-5-30"]
    )
    mass = np.append(RNG.integers(1000, 9999, ROWS - 1) / 1000, 0.5)
    typed = pd.DataFrame({"day": days, "mass": mass})
    text = typed.assign(
        day=days.strftime("%d/%m/%Y"), mass=[f"{m:.3f}".replace(".", ",") for m in mass]
    )
    y, parts = mass + days.month.to_numpy() + NOISE, dd.from_pandas(text, npartitions=4)
    wanted = LinearRegressor(1.0).fit(typed, y).predict(typed)
    assert_allclose(LinearRegressor(1.0).fit(parts, y).predict(parts).compute(), wanted, 1e-4)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_dask_frame_whose_index_is_in_another_order_is_refused(lazy):
    table = pd.DataFrame({"amount": AMOUNT}).sample(frac=1, random_state=0)
    y = dd.from_pandas(table["amount"], npartitions=2, sort=False) if lazy else table["amount"]
    with pytest.raises(ValueError, match="same index in different orders"):
        LinearRegressor().fit(dd.from_pandas(table, npartitions=3), y)  # Dask sorts the rows.


def test_a_list_has_no_index_to_disagree_with():
    table = pd.DataFrame({"amount": AMOUNT}).sample(frac=1, random_state=0)
    X, y = dd.from_pandas(table, npartitions=1, sort=False), table["amount"].tolist()
    assert LinearRegressor().fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("carry", [pl.Series, pa.array, lambda y: pa.chunked_array([y])])
def test_a_dask_frame_takes_labels_from_any_carrier(carry):
    X = dd.from_pandas(pd.DataFrame({"amount": AMOUNT}), npartitions=3)
    y = carry(np.where(AMOUNT > 0, "up", "down"))
    assert LinearClassifier().fit(X, y).score(X, y) > 0.95


@pytest.fixture
def export(tmp_path):
    table = pd.DataFrame(
        {
            "id": [f"r{n}" for n in range(ROWS)],
            "owner": [f"p{n % 9}@example.org" for n in range(ROWS)],
            " net  price": [f"${1500 + 300 * amount:,.2f}" for amount in AMOUNT],
            "day": pd.date_range("2022-01-01", periods=ROWS).strftime("%d/%m/%Y"),
            "site": np.array(["north ", "south", "?"])[WHICH],
            "same": "one",
            "y": AMOUNT + WHICH + NOISE / 5,
        }
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("fitted_in_python", [False, True])
def test_python_and_the_command_line_read_each_others_input(export, fitted_in_python, tmp_path):
    X, path, out = pd.read_csv(export), tmp_path / "model", tmp_path / "out.csv"
    y = X.pop("y")
    if fitted_in_python:
        with pytest.warns(UserWarning, match="'id'.*'owner'"):
            LinearRegressor().fit(X, y).save(path)
    else:
        run("fit", export, "--target", "y", "--model", "linear", "--out", path)
    run("predict", path, export, "--out", out)
    model = natfit.load(path)
    assert model.left_out_.keys() == {"id", "owner"}
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict(X), pd.read_csv(out)["prediction"], atol=1e-6)
    assert b"example.org" not in path.read_bytes()
