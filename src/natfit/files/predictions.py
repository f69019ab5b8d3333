"""Writing batches of predictions as CSV or Parquet, whole or not at all."""

import gzip
import io
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from natfit.atomic import replacing
from natfit.cells import numbers
from natfit.cells.batch import by_distinct

_FORMATS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".parquet": None, ".pq": None}
# A spreadsheet runs what starts with one of these, unless only more such signs follow.
_FORMULA = r"(?s)^\s*[-+=@].*[^-+=@/\s]|^[\t\r]"


def check_format(path: Path) -> None:
    is_packed_parquet = path.suffix.lower() == ".gz" and not _FORMATS.get(_suffix(path))
    if _suffix(path) not in _FORMATS or is_packed_parquet:
        raise ValueError(f"{path}: predictions are written as .csv, .tsv, .csv.gz or .parquet")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def write_predictions(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write the frames, of which there is at least one, in the format that `path` ends in."""
    separator = _FORMATS[_suffix(path)]
    with replacing(path) as stream:
        if separator is None:
            _write_parquet(frames, stream)
        elif path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packed:
                packed.writelines(as_csv(frames, separator))
        else:
            stream.writelines(as_csv(frames, separator))


def as_csv(frames: Iterable[pl.DataFrame], separator: str = ",") -> Iterable[bytes]:
    for index, frame in enumerate(frames):
        text = io.BytesIO()
        if index == 0:
            names = pl.DataFrame([_inert(pl.Series(frame.columns)).to_list()], orient="row")
            names.write_csv(text, include_header=False, separator=separator)
        cells = {str(position): _inert(values.alias("")) for position, values in enumerate(frame)}
        try:
            pl.DataFrame(cells).write_csv(text, include_header=False, separator=separator)
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"a kept column needs --out FILE.parquet ({reason})") from None
        yield text.getvalue()


def _inert(values: pl.Series) -> pl.Series:
    """The values, with an apostrophe before any text that a spreadsheet would run."""
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values

    def quote(text: pl.Series) -> pl.Series:
        runs = text.str.contains(_FORMULA) & ~numbers.is_number(text.str.strip_chars(" "))
        return ("'" + text).zip_with(runs.fill_null(False), text)

    text = values.cast(pl.String)
    is_harmless = not text.unique().str.contains(_FORMULA).any()
    return text if is_harmless else by_distinct(text, quote)


def _write_parquet(frames: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    # Polars cannot append to a Parquet file, so the batches wait on disk, not in memory.
    with tempfile.TemporaryDirectory(prefix="natfit-") as folder:
        parts = []
        for index, frame in enumerate(frames):
            parts.append(Path(folder, f"{index}.parquet"))
            content = io.BytesIO()
            frame.write_parquet(content, compression="lz4", statistics=False)
            parts[-1].write_bytes(content.getbuffer())
        try:
            pl.scan_parquet(parts, glob=False).sink_parquet(stream)
        except pl.exceptions.ComputeError as error:  # This is how Polars reports a full disk.
            raise OSError(str(error).rpartition("IO error: ")[2]) from None
