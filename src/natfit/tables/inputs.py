"""Whatever the user passes as X, reduced to three kinds: an array, a sparse matrix or columns."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.arrays import to_numpy

_STORED = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))
_FEW_CELLS = 5000  # Python sorts out fewer than this before Polars has planned its query.


@dataclass(frozen=True)
class Coded:
    """A column of any objects: its distinct values, and an index into them, or −1 for a gap.

    `categories` are those that the column's own type declares, in the user's order.
    """

    values: list[Any]
    codes: np.ndarray
    categories: Any = None


Cells = np.ndarray | Coded  # The array holds floats or datetime64.


def is_sparse(X: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(X)


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "shape")


def is_series(values: Any) -> bool:
    """Whether it is a column of pandas or of Polars."""
    return hasattr(values, "to_frame") and hasattr(values, "sample")


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def holds_objects(values: Any) -> bool:
    """Whether an array or a series holds text or categories that NumPy would make objects of."""
    dtype = values.dtype
    return dtype.kind == "O" if hasattr(dtype, "kind") else dtype.to_python() is str


def normalise(X: Any) -> Any:
    """X as a 2-D array, a canonical CSR matrix, or a pandas or Polars frame."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _STORED:
        return X
    if is_sparse(X):
        return _csr(X)
    if hasattr(X, "collect"):
        return X.collect()
    if hasattr(X, "column_names") and hasattr(X, "__arrow_c_stream__"):
        import polars as pl

        return pl.DataFrame(X)
    return X if is_frame(X) else _array(X)


def _array(X: Any) -> np.ndarray:
    array = to_numpy(X)
    if array.dtype.kind in "US" and isinstance(X, list | tuple):
        array = np.asarray(X, dtype=object)  # NumPy would turn the numbers beside text into text.
    _check_form(array)
    if np.ma.isMaskedArray(X) and array.dtype.kind in "biuf":
        return np.ma.filled(X.astype(np.float64), np.nan)
    if array.dtype.kind not in "biuf" or array.dtype in _STORED:
        return array
    return array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)


def _csr(X: Any) -> Any:
    from scipy.sparse import csr_array

    _check_form(X)
    matrix = csr_array(X, dtype=np.float32 if X.dtype == np.float32 else np.float64)
    matrix.check_format(full_check=True)  # The kernels trust its indices.
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _check_form(X: Any) -> None:
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if X.ndim == 2:
        return
    advice = "Reshape your data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) one row"
    first = X.flat[0] if X.dtype.kind in "OU" and X.size else None
    if isinstance(first, dict):
        advice = "Make a pandas or Polars frame of it"
    elif isinstance(first, str):
        advice += ". Free text needs turning into word counts or embeddings first"
    raise ValueError(f"X must have two dimensions, but has shape {X.shape}. {advice}")


def column_names(X: Any) -> list[str] | None:
    """A frame's column names, if it has any that are text."""
    if not is_frame(X) or not any(isinstance(name, str) for name in X.columns):
        return None
    names = [str(name) for name in X.columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has two columns named {repeated!r}")
    return names


def matrix(X: Any) -> np.ndarray | None:
    """All of an array or a frame at once, if it holds only numbers. Floats are not copied."""
    if isinstance(X, np.ndarray):
        return X if X.dtype in _STORED else None
    dtypes = set(X.dtypes)
    single = all(str(dtype).lower() == "float32" for dtype in dtypes)
    if hasattr(X, "iloc"):
        numeric = all(dtype.kind in "biuf" for dtype in dtypes)
        return (
            X.to_numpy(np.float32 if single else np.float64, na_value=np.nan) if numeric else None
        )
    if not all(dtype.is_numeric() for dtype in dtypes):
        return None
    return (X if single else X.cast(float)).to_numpy()


def column(X: Any, position: int) -> Cells:
    if isinstance(X, np.ndarray):
        return cells(X[:, position])
    return cells(X.iloc[:, position] if hasattr(X, "iloc") else X.to_series(position))


def cells(series: Any) -> Cells:
    """One column of a pandas frame, a Polars frame or an array."""
    if hasattr(series, "iloc"):
        return _pandas_cells(series)
    if is_series(series):
        return _polars_cells(series)
    if series.dtype.kind in "biuf":
        return series.astype(np.float64, copy=False)
    if series.dtype.kind == "m":
        return series / np.timedelta64(1, "s")
    return series if series.dtype.kind == "M" else factorise(series.tolist())


def factorise(values: list[Any]) -> Coded:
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


def _pandas_cells(series: Any) -> Cells:
    kind = series.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported")
    if kind in "biuf":
        return series.to_numpy(np.float64, na_value=np.nan)
    if kind == "M":
        return series.dt.tz_localize(None).to_numpy("M8[us]", na_value=np.datetime64("NaT"))
    if kind == "m":
        return series.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    try:
        codes, values = series.factorize()
    except TypeError as error:
        raise TypeError(
            f"column {series.name!r} must hold numbers, text or dates ({error})"
        ) from None
    return Coded(values.tolist(), codes, getattr(series.dtype, "categories", None))


def _polars_cells(series: Any) -> Cells:
    import polars as pl

    # Polars would read a name such as "*" as a pattern.
    name, series, dtype = series.name, series.alias(""), series.dtype
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64).to_numpy()
    if dtype in (pl.Date, pl.Datetime):
        return (series if dtype == pl.Date else series.dt.replace_time_zone(None)).to_numpy()
    if dtype in (pl.Duration, pl.Time):
        spans = series.cast(pl.Duration("ns")) if dtype == pl.Time else series
        return cells(spans.to_numpy())
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise ValueError(f"column {name!r} holds {dtype}, not numbers, text or dates")
    categories = dtype.categories if isinstance(dtype, pl.Enum) else None
    if len(series) < _FEW_CELLS:
        return replace(factorise(series.to_list()), categories=categories)
    text = series.cast(pl.String)
    values = text.unique().drop_nulls().sort()
    codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1)
    return Coded(values.to_list(), codes.to_numpy(), categories)


def level(value: Any) -> str:
    """A value as the name of a level. A gap turns integers into floats, so 3.0 is "3"."""
    if type(value) is str:
        return value
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else str(value)
