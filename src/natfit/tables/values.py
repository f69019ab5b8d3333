"""A column's values, in the same few forms whichever library and type carried them."""

import datetime
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Integral, Number
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from natfit.cells import zones
from natfit.tables.inputs import Vector

if TYPE_CHECKING:
    import narwhals as nw

_FEW_CELLS = 5000  # Python sorts out fewer than this before Polars has planned its query.
_SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True)
class Coded:
    """A column of any objects: its distinct values, and an index into them, or −1 for a gap.

    `categories` is None unless the column's type says that it holds levels. It lists them if the
    user gave them an order.
    """

    values: list[Any]
    codes: np.ndarray
    categories: list[Any] | None = None


@dataclass(frozen=True)
class Zoned:
    """Timestamps in UTC, and the zone that they came in."""

    instants: np.ndarray
    zone: str


Values: TypeAlias = np.ndarray | Zoned | Coded  # The array holds float64 or datetime64.


def values_of(vector: Vector) -> Values:
    """Numbers, booleans and durations as floats, dates as datetime64, and the rest as objects."""
    if not isinstance(vector, np.ndarray):
        import narwhals as nw

        dtype = vector.dtype
        if dtype in (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128):
            vector = vector.alias("").cast(nw.Float64)
        elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
            latest = vector.alias("").max()
            if isinstance(latest, datetime.datetime) and (zone := zones.name_of(latest.tzinfo)):
                return Zoned(vector.to_numpy().astype("M8[us]"), zone)
    if (array := typed_array(vector)) is None or array.dtype.kind not in "biufMm":
        return distinct(vector)
    if array.dtype.kind == "m":
        return array / _SECOND
    return array if array.dtype.kind == "M" else array.astype(np.float64, copy=False)


def typed_array(vector: Vector) -> np.ndarray | None:
    """The column in NumPy, if NumPy has a type of its own for it."""
    if not isinstance(vector, np.ndarray):
        import narwhals as nw

        dtype = vector.dtype
        if dtype in (nw.Int128, nw.UInt128):
            return None
        is_naive = dtype.is_temporal() and not getattr(dtype, "time_zone", None)
        if not (is_naive or dtype.is_integer() or dtype.is_float() or dtype.is_boolean()):
            return None
        vector = vector.to_numpy()
    return None if vector.dtype.kind in "OT" else vector


def distinct(vector: Vector) -> Coded:
    """The column as Python's objects, of which none has been rounded to a float."""
    if not isinstance(vector, np.ndarray):
        return _distinct_in_series(vector)
    if vector.dtype.kind not in "biufMm":
        return _factorised(vector.tolist())
    values, codes = np.unique(vector, return_inverse=True)
    return _recoded(list(values) if vector.dtype.kind in "Mm" else values.tolist(), codes)


def _distinct_in_series(series: "nw.Series[Any]") -> Coded:
    import narwhals as nw

    dtype, native = series.dtype, series.to_native()
    is_pandas = series.implementation.is_pandas()
    if dtype.is_nested():
        raise ValueError(f"column {series.name!r} holds {dtype}, not numbers, text or dates")
    if is_pandas and native.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    try:
        if is_pandas and dtype in (nw.Categorical, nw.Enum) and hasattr(native, "cat"):
            coded = _present(native.cat.categories.tolist(), native.array.codes)
        elif is_pandas:
            codes, values = native.factorize()
            is_text = dtype == nw.String and native.dtype != object
            coded = (Coded if is_text else _recoded)(values.tolist(), codes)
        elif len(series) < _FEW_CELLS or dtype in (nw.Object, nw.Unknown):
            coded = _factorised(series.to_list())
        else:
            coded = _distinct_in_polars(series.to_polars())
    except TypeError as error:
        raise TypeError(f"column {series.name!r}: {error}") from None
    if dtype not in (nw.Categorical, nw.Enum):
        return coded
    # The categories of Arrow, and of a Polars Categorical, are in no order that a user chose.
    ordered = getattr(native.dtype if is_pandas else dtype, "categories", ())
    return replace(coded, categories=list(ordered))


def _distinct_in_polars(series: Any) -> Coded:
    import polars as pl

    series = series.alias("")  # Polars would read a name such as "*" as a pattern.
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = series.cast(pl.String)
        values = text.unique().drop_nulls().sort()
        codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int64)
        return Coded(values.to_list(), codes.fill_null(-1).to_numpy())
    codes = series.rank("dense").cast(pl.Int64).fill_null(0) - 1
    return _recoded(series.unique().drop_nulls().sort().to_list(), codes.to_numpy())


def _present(categories: list[Any], codes: np.ndarray) -> Coded:
    """Without the categories that no row has."""
    codes, used = codes.astype(np.intp), np.zeros(len(categories) + 1, bool)
    used[codes] = True
    if used[:-1].all():
        return Coded(categories, codes)
    places = np.append(np.cumsum(used[:-1]) - 1, -1)
    return Coded(list(compress(categories, used)), places[codes])


def _recoded(values: list[Any], codes: np.ndarray) -> Coded:
    """From distinct values among which there may still be a NaN."""
    own = _factorised(values)
    return Coded(own.values, np.append(own.codes, -1)[codes])


def _factorised(values: list[Any]) -> Coded:
    try:
        index = dict.fromkeys(values, -1)
    except TypeError as error:
        raise TypeError(f"each cell argument must be a string or a number ({error})") from None
    present = [value for value in index if not _is_gap(value)]
    index.update(zip(present, range(len(present)), strict=True))
    return Coded(present, np.fromiter(map(index.__getitem__, values), np.intp, len(values)))


def _is_gap(value: Any) -> bool:
    differs = value != value  # True of NaN and NaT. pandas' NA answers with itself.
    return value is None or (differs is not False and differs is not np.False_)


def kind_of(type_: type) -> str:
    """Whether objects of this type are a "number", a "date" or "text"."""
    if issubclass(type_, Number | np.bool_ | datetime.timedelta | datetime.time):
        return "number"
    return "date" if issubclass(type_, datetime.date | np.datetime64) else "text"


def is_elapsed(vector: Vector, values: Values) -> bool:
    """Whether the column's numbers are seconds. `values` are its own."""
    if isinstance(values, Coded):
        spans = (datetime.timedelta, datetime.time, np.timedelta64)
        return any(issubclass(type_, spans) for type_ in set(map(type, values.values)))
    if isinstance(values, Zoned) or values.dtype.kind == "M":
        return False
    return (
        vector.dtype.kind == "m" if isinstance(vector, np.ndarray) else vector.dtype.is_temporal()
    )


def as_number(value: Any) -> float:
    """A duration, and a time of day, count in seconds."""
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, np.timedelta64):
        return float(value / _SECOND)
    return value.total_seconds() if isinstance(value, datetime.timedelta) else float(value)


def as_instants(dates: list[Any], zone: str | None) -> np.ndarray:
    """Dates and timestamps by the clock of `zone`, or each by its own if either has none."""
    offsets = [date.utcoffset() if isinstance(date, datetime.datetime) else None for date in dates]
    shown = (
        date if offset is None else date.replace(tzinfo=None)
        for date, offset in zip(dates, offsets, strict=True)
    )
    return zones.converted(np.array(list(shown), "M8[us]"), np.array(offsets, "m8[us]"), zone)


def level_names(values: list[Any], zone: str | None = None) -> list[str]:
    """The names of values as levels, which are the same whatever type carried them."""
    names = [value if type(value) is str else _level_name(value) for value in values]
    if undated := [at for at, name in enumerate(names) if name is None]:
        instants = as_instants([values[at] for at in undated], zone)
        for at, instant in zip(undated, instants.tolist(), strict=True):
            names[at] = str(instant).removesuffix(" 00:00:00")
    return names  # type: ignore[return-value]


def _level_name(value: Any) -> str | None:
    """None for a date. A gap turns integers into floats, so 3.0 is "3"."""
    kind = kind_of(type(value))
    if kind == "date":
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_exact = isinstance(value, Integral | np.bool_) and not isinstance(value, np.timedelta64)
    if kind == "text" or is_exact or isinstance(value, datetime.time):
        return str(value)
    number = as_number(value)
    return str(int(number)) if number.is_integer() else str(number)
