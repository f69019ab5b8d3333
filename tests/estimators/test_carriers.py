"""A value means the same whatever carries it: fit on one carrier, and predict on another."""

import datetime
import decimal
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natfit
from natfit import LinearClassifier, LinearRegressor

TOKYO = zoneinfo.ZoneInfo("Asia/Tokyo")
START = datetime.datetime(2021, 3, 5, 7, 30)
WIDTHS = (8, 16, 32, 64)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in WIDTHS]
UNITS = ("ms", "us", "ns")

# For each kind of value: three of them, and the NumPy, pandas, Polars and Arrow types that hold it.
KINDS = {
    "integer": (
        [3, 100, 7],
        [*INTEGERS, "float32", "float64"],
        [*(name.title().replace("Ui", "UI") for name in INTEGERS), "Float64", "Sparse[int]"],
        [pl.Int8, pl.UInt16, pl.Int32, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(9, 0)],
        [*map(pa.type_for_alias, INTEGERS), pa.float64(), pa.decimal128(9, 0)],
    ),
    "float": (
        [0.5, -2.25, 8.0],
        ["float16", "float32", "float64"],
        ["Float32", "Float64"],
        [pl.Float32, pl.Float64],
        [pa.float32(), pa.float64()],
    ),
    "decimal": (
        [decimal.Decimal(text) for text in ("0.1", "-2.7", "8.0")],
        [],
        [],
        [pl.Decimal(9, 1)],
        [pa.decimal128(9, 1)],
    ),
    "boolean": ([True, False], ["bool"], ["boolean"], [pl.Boolean], [pa.bool_()]),
    "text": (
        ["north", "é", "South"],
        ["U5", np.dtypes.StringDType()],
        ["string[python]", "string[pyarrow]"],
        [pl.String, pl.Categorical, pl.Enum(["é", "north", "South"])],
        [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
    ),
    "date": (
        [START.date() + datetime.timedelta(days) for days in (0, 45, 400)],
        ["M8[D]", "M8[s]", "M8[ns]"],
        [],
        [pl.Date],
        [pa.date32(), pa.date64()],
    ),
    "timestamp": (
        [START + datetime.timedelta(hours=hours) for hours in (0, 1001, 9005)],
        [f"M8[{unit}]" for unit in UNITS],
        [],
        [pl.Datetime(unit) for unit in UNITS],
        [pa.timestamp(unit) for unit in UNITS],
    ),
    "zoned": (
        [START.replace(tzinfo=TOKYO) + datetime.timedelta(hours=h) for h in (0, 1001, 9005)],
        [],
        ["datetime64[ns, Asia/Tokyo]", "datetime64[ms, UTC]"],
        [pl.Datetime("us", "Asia/Tokyo"), pl.Datetime("ms", "America/Lima")],
        [pa.timestamp("us", "Asia/Tokyo"), pa.timestamp("ns", "+01:00")],
    ),
    "duration": (
        [datetime.timedelta(hours=hours) for hours in (1, 30, 4.5)],
        [f"m8[{unit}]" for unit in ("s", *UNITS)],
        [],
        [pl.Duration(unit) for unit in UNITS],
        [pa.duration(unit) for unit in ("s", *UNITS)],
    ),
    "time of day": (
        [datetime.time(1, 30), datetime.time(23, 0, 5), datetime.time(9)],
        [],
        [],
        [pl.Time],
        [pa.time32("s"), pa.time64("us")],
    ),
}
ROWS = 24


def carriers(kind):
    """The kind's values, repeated down a column, in every type of every library."""
    distinct, numpy, nullable, polars, arrow = KINDS[kind]
    values = [distinct[row % len(distinct)] for row in range(ROWS)]
    yield "objects", np.array(values, object)
    yield "pandas objects", pd.Series(values, dtype=object)
    for dtype in numpy:
        yield f"numpy {dtype}", np.array(values, dtype)
        if np.dtype(dtype).kind != "T":
            yield f"pandas {dtype}", pd.Series(np.array(values, dtype))
    for dtype in nullable:
        yield f"pandas {dtype}", pd.Series(values).astype(dtype)
    for dtype in polars:
        yield f"polars {dtype}", pl.Series(values).cast(dtype)
    for dtype in arrow:
        array = pa.array(values, dtype)
        yield f"arrow {dtype}", array
        yield f"pandas on arrow {dtype}", pd.Series(array, dtype=pd.ArrowDtype(dtype))


def with_categories(kind):
    yield from (all_of := list(carriers(kind)))
    yield "pandas categories", pd.Series(all_of[0][1].tolist()).astype("category")


def table_of(column):
    if isinstance(column, np.ndarray):
        return column[:, None]
    return pa.table({"c": column}) if isinstance(column, pa.Array) else column.to_frame("c")


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return natfit.load(tmp_path / "model")


def in_pairs(items):
    """Each, and two to compare it with: the first, and another drawn at random."""
    items = list(items)
    for item, other in zip(items, np.random.default_rng(0).permutation(len(items)), strict=True):
        yield item, (items[0], items[other])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("categorical", [None, [0]], ids=["feature", "code"])
def test_a_column(kind, categorical, tmp_path):
    y = np.resize(np.arange(len(KINDS[kind][0])) ** 2, ROWS) + np.linspace(0, 0.1, ROWS)
    columns = with_categories(kind) if categorical or kind == "text" else carriers(kind)
    for (name, column), others in in_pairs(columns):
        model = LinearRegressor(0.01, categorical=categorical).fit(table_of(column), y)
        own = model.predict(table_of(column))
        assert np.ptp(own) > 0.1, name
        model = reloaded(model, tmp_path)
        for other_name, other in others:
            found = model.predict(table_of(other))
            assert_allclose(found, own, atol=1e-6, err_msg=f"from {name} to {other_name}")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "float"])
def test_a_label(kind, tmp_path):
    X = np.eye(3)[np.resize(np.arange(len(KINDS[kind][0])), ROWS)]
    for (name, labels), others in in_pairs(with_categories(kind)):
        model = reloaded(LinearClassifier(0.01).fit(X, labels), tmp_path)
        for other_name, other in others:
            assert model.score(X, other) == 1, f"from {name} to {other_name}"
            assert model.score(X[::-1], other) < 0.5


def test_intervals_as_labels_are_scored_and_saved(tmp_path):
    X = np.arange(30.0)[:, None]
    y = pd.cut(X[:, 0], 3)
    assert reloaded(LinearClassifier().fit(X, y), tmp_path).score(X, y) > 0.8


NAMES = {
    "years": [2019, 2020],
    "numbers out of order": [1, 0],
    "floats": [0.5, 1.5],
    "dates": list(pd.to_datetime(["2020-01-01", "2020-02-01"])),
    "pairs": [("a", "x"), ("a", "y")],
    "mixed": ["a", 7],
    "methods": ["collect", "iloc"],
    "more methods": ["columns", "to_frame"],
    "patterns": ["*", "^a$"],
    "blank": ["", " "],
    "none": [0, 1],
}


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
@pytest.mark.parametrize("second", [[1.0, 5.0, 2.0], ["a", "b", "c"]], ids=["number", "text"])
def test_a_column_name(names, second, tmp_path):
    X = pd.DataFrame({0: np.linspace(0, 1, 12), 1: second * 4}).set_axis(names, axis=1)
    model = reloaded(LinearRegressor().fit(X, np.arange(12) + np.tile([0, 9, 1], 4)), tmp_path)
    wanted = model.predict(X)
    assert_allclose(model.predict(X.iloc[:, ::-1]), wanted)
    if names != [0, 1]:
        columns = {str(name): values.tolist() for name, values in reversed(list(X.items()))}
        assert_allclose(model.predict(pl.DataFrame(columns)), wanted)
        assert_allclose(model.predict(pa.table(columns)), wanted)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups"])
def test_the_same_index_in_another_order_is_refused(argument):
    X = pd.DataFrame({"a": np.arange(20.0)})
    given = dict.fromkeys(("y", "sample_weight", "groups"), X["a"] + 1)
    with pytest.raises(ValueError, match=f"X and {argument} have the same index"):
        LinearRegressor().fit(X, **given | {argument: given[argument][::-1]})


def test_scoring_checks_the_index_too_and_another_index_goes_by_position():
    X = pd.DataFrame({"a": np.arange(20.0)})
    model = LinearRegressor().fit(X, X["a"].set_axis(range(100, 120)))
    assert_array_equal(model.predict(X).round(), X["a"])
    for method in (model.score, model.log_density):
        with pytest.raises(ValueError, match="same index"):
            method(X, X["a"][::-1])
