"""Whatever the user passes, reduced to a few carriers: arrays, sparse matrices, frames and series.

Narwhals recognises frames and series. It is imported only when one comes.
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from array_api_compat import is_torch_array

from natfit.arrays import to_numpy

if TYPE_CHECKING:
    import narwhals as nw

Vector: TypeAlias = "nw.Series[Any] | np.ndarray"  # One column, as the user typed it.

_STORED = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))
_SINGLE = ("float32", "Float32", "float[pyarrow]")  # pandas' names for one precision.


@dataclass(frozen=True)
class Frame:
    """A frame of any `library` that Narwhals knows, or a NumPy array with named fields.

    `labels` are its columns' names, which pandas lets be of any type.
    """

    native: Any
    library: str
    labels: list[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.native), len(self.labels)

    @property
    def names(self) -> list[str]:
        names = [str(label) for label in self.labels]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has two columns named {repeated!r}")
        return names

    @property
    def is_numbered(self) -> bool:
        """Whether its labels are 0, 1, 2 and so on, as pandas gives to columns with no names."""
        return all(label == position for position, label in enumerate(self.labels))


def is_sparse(X: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(X)


def is_dask(X: Any) -> bool:
    module = sys.modules.get("dask.base")
    return module is not None and type(X) is not np.ndarray and module.is_dask_collection(X)


def normalise(X: Any) -> Any:
    """X as a 2-D array, a canonical CSR matrix, or a `Frame`."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _STORED:
        return X
    if is_sparse(X):
        return _csr(X)
    return frame_of(X) or _array(X)


def frame_of(X: Any) -> Frame | None:
    if isinstance(X, Frame):
        return X
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return Frame(X, "numpy", list(X.dtype.names))
    if _is_plain(X):
        return None
    import narwhals as nw

    # Wrapping a frame takes longer than predicting a row of numbers, so it waits until it must.
    if nw.dependencies.is_pandas_dataframe(X):
        return Frame(X, "pandas", X.columns.tolist())
    if nw.dependencies.is_polars_dataframe(X):
        return Frame(X, "polars", X.columns)
    if nw.dependencies.is_pyarrow_table(X):
        return Frame(X, "pyarrow", X.column_names)
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        return frame_of(arrow.table(X))
    wrapped = nw.from_native(X, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        return frame_of(wrapped.collect().to_native())
    return frame_of(wrapped.to_polars()) if isinstance(wrapped, nw.DataFrame) else None


def companion(values: Any) -> Any:
    """What goes with the rows of X, such as y, as a Narwhals series, a `Frame` or an array."""
    if is_sparse(values):
        return values.toarray()
    if not _is_plain(values):
        import narwhals as nw

        if (arrow := nw.dependencies.get_pyarrow()) and isinstance(values, arrow.Array):
            values = arrow.chunked_array([values])
        if (pandas := nw.dependencies.get_pandas()) and isinstance(values, pandas.Categorical):
            values = pandas.Series(values) if values.ordered else values
        if nw.dependencies.is_into_series(values):
            return nw.from_native(values, series_only=True)
    return frame_of(values) or _as_numpy(values)


def _is_plain(values: Any) -> bool:
    return isinstance(values, np.ndarray | list | tuple | int | float) or is_torch_array(values)


def _as_numpy(values: Any) -> np.ndarray:
    array = to_numpy(values)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if np.ma.is_masked(values):
        if array.dtype.kind in "biuf":
            return np.ma.filled(values.astype(np.float64), np.nan)
        gap: Any = array.dtype.type("NaT") if array.dtype.kind in "Mm" else None
        return np.where(values.mask, gap, array)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        objects = np.asarray(values, object)  # NumPy makes text of a number or NaN beside text.
        return array if set(map(type, objects.flat)) == {str} else objects
    return array


def _array(X: Any) -> np.ndarray:
    array = _as_numpy(X)
    _check_form(array)
    return array


def _csr(X: Any) -> Any:
    from scipy.sparse import csr_array

    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    _check_form(X)
    matrix = csr_array(X, dtype=np.float32 if X.dtype == np.float32 else np.float64)
    matrix.check_format(full_check=True)  # The kernels trust its indices.
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _check_form(X: Any) -> None:
    if X.ndim == 2:
        return
    advice = "Reshape your data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) one row"
    first = X.flat[0] if X.dtype.kind in "OU" and X.size else None
    if isinstance(first, dict):
        advice = "Make a pandas or Polars frame of it"
    elif isinstance(first, str):
        advice += ". Free text needs turning into word counts or embeddings first"
    raise ValueError(f"X must have two dimensions, but has shape {X.shape}. {advice}")


def matrix(X: np.ndarray | Frame) -> np.ndarray | None:
    """All of an array or a frame at once, if it holds only numbers. Floats are not copied."""
    if isinstance(X, np.ndarray):
        if X.dtype in _STORED:
            return X
        narrow = X.dtype.itemsize <= 2
        return X.astype(np.float32 if narrow else np.float64) if X.dtype.kind in "biuf" else None
    if X.library == "numpy":
        return None
    if X.library == "pandas":
        dtypes = set(X.native.dtypes)
        if not all(dtype.kind in "biuf" for dtype in dtypes):
            return None
        single = all(dtype.name in _SINGLE for dtype in dtypes)
        return X.native.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    import polars as pl

    frame = X.native if X.library == "polars" else pl.DataFrame(X.native)
    dtypes = set(frame.dtypes)
    if not all(dtype.is_numeric() for dtype in dtypes):
        return None
    return (frame if dtypes in ({pl.Float32}, {pl.Float64}) else frame.cast(pl.Float64)).to_numpy()


def vectors(X: np.ndarray | Frame, positions: Iterable[int]) -> Iterator[Vector]:
    """The columns of an array or a frame that are at `positions`."""
    if isinstance(X, np.ndarray):
        return (X[:, position] for position in positions)
    if X.library == "numpy":
        return (X.native[X.labels[position]] for position in positions)
    import narwhals as nw

    frame = nw.from_native(X.native, eager_only=True)
    return (frame.get_column(X.labels[position]) for position in positions)


def take(X: Any, rows: np.ndarray) -> Any:
    """Those rows of a normalised X."""
    if not isinstance(X, Frame):
        return X[rows]
    if X.library == "numpy":
        return replace(X, native=X.native[rows])
    import narwhals as nw

    return replace(X, native=nw.from_native(X.native, eager_only=True)[rows].to_native())


def check_order(X: Any, **companions: Any) -> None:
    """Rows are paired by position, which is a mistake where pandas would pair them otherwise."""
    if (index := _index(X)) is None:
        return
    for name, values in companions.items():
        other = _index(values)
        if other is None or len(other) != len(index) or other.equals(index):
            continue
        if other.nlevels == index.nlevels and other.isin(index).all() and index.isin(other).all():
            raise misordered(name)


def misordered(name: str) -> ValueError:
    return ValueError(
        f"X and {name} have the same index in different orders. Pass {name}.loc[X.index] to pair "
        f"the rows by index, or {name}.to_numpy() to pair them by position"
    )


def _index(values: Any) -> Any:
    pandas = sys.modules.get("pandas")
    return values.index if pandas and isinstance(values, pandas.DataFrame | pandas.Series) else None
